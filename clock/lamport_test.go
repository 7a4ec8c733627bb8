package clock_test

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/clock"
)

func ExampleLamport() {
	var alice, bob clock.Lamport
	alice.Tick() // something happens at Alice
	stamp := alice.Tick()
	fmt.Println("Alice sends at", stamp)
	fmt.Println("Bob receives at", bob.Observe(stamp))
	// Output:
	// Alice sends at 2
	// Bob receives at 3
}

func TestObserveMovesPastBothTimes(t *testing.T) {
	var c clock.Lamport
	require.Zero(t, c.Now())
	require.EqualValues(t, 11, c.Observe(10))
	require.EqualValues(t, 12, c.Observe(3))
	require.EqualValues(t, 13, c.Observe(12))
	require.EqualValues(t, 13, c.Now())
}

func TestTimeDoesNotWrap(t *testing.T) {
	var c clock.Lamport
	require.Equal(t, uint64(math.MaxUint64), c.Observe(math.MaxUint64))
	require.Equal(t, uint64(math.MaxUint64), c.Tick())
}

func TestConcurrentEventsGetDistinctTimes(t *testing.T) {
	var c clock.Lamport
	var wg sync.WaitGroup
	times := make([]uint64, 80_000)
	for share := range slices.Chunk(times, 10_000) {
		wg.Go(func() {
			for i := range share {
				share[i] = c.Tick()
			}
		})
	}
	wg.Wait()
	slices.Sort(times)
	require.Equal(t, 80_000, len(slices.Compact(times)))
	require.EqualValues(t, 80_000, c.Now())
}
