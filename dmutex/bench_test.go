package dmutex_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

func benchEachAlgorithm(b *testing.B, bench func(b *testing.B, cfg dmutex.Config)) {
	for _, algorithm := range algorithms {
		b.Run(algorithm.String(), func(b *testing.B) { bench(b, dmutex.Config{Algorithm: algorithm}) })
	}
}

func BenchmarkCached(b *testing.B) {
	mu := local(b, 3, dmutex.Config{})[0].Mutex("x")
	b.ReportAllocs()
	for b.Loop() {
		mu.Lock()
		mu.Unlock() //nolint:staticcheck // the empty section is what is measured
	}
}

// holdAll takes the names from many goroutines, and fills in their holds.
func holdAll(b *testing.B, node *dmutex.Node, names []string, holds []*dmutex.Hold) {
	const goroutines = 256
	var all sync.WaitGroup
	for first := range goroutines {
		all.Go(func() {
			for i := first; i < len(names); i += goroutines {
				var err error
				if holds[i], err = node.Acquire(context.Background(), names[i]); err != nil {
					b.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func releaseAll(b *testing.B, holds []*dmutex.Hold) {
	for _, hold := range holds {
		require.NoError(b, hold.Release())
	}
	clear(holds)
}

const million = 1_000_000

// millionNames returns names of 16 bytes, and room for their holds.
func millionNames() ([]string, []*dmutex.Hold) {
	names := make([]string, million)
	for i := range names {
		names[i] = fmt.Sprintf("held-%011d", i)
	}
	return names, make([]*dmutex.Hold, million)
}

// BenchmarkMemory reports what a held name costs a member that plays every part alone, which is the most that it can
// cost any one member, and what it costs a whole group of three, with the other members' copies of the name.
func BenchmarkMemory(b *testing.B) {
	names, holds := millionNames()
	benchEachAlgorithm(b, func(b *testing.B, cfg dmutex.Config) {
		bytesPerName := func(members int) float64 {
			nodes := local(b, members, cfg)
			defer closeAll(nodes)
			heap := heapBytes()
			holdAll(b, nodes[0], names, holds)
			defer releaseAll(b, holds)
			return float64(heapBytes()-heap) / million
		}
		for b.Loop() {
			b.ReportMetric(bytesPerName(1), "B/member")
			b.ReportMetric(bytesPerName(3), "B/group")
		}
	})
}

// BenchmarkNamesHeld reports how much longer a lock of a new name takes with a million names held than with a thousand.
func BenchmarkNamesHeld(b *testing.B) {
	const few, timed = 1000, 200_000
	names, holds := millionNames()
	benchEachAlgorithm(b, func(b *testing.B, cfg dmutex.Config) {
		node := local(b, 3, cfg)[0]
		timeLocks := func(prefix string) time.Duration {
			start := time.Now()
			for i := range timed {
				cycle(node, prefix+strconv.Itoa(i))
			}
			return time.Since(start)
		}
		for b.Loop() {
			holdAll(b, node, names[:few], holds)
			withFew := timeLocks("few")
			holdAll(b, node, names[few:], holds[few:])
			b.ReportMetric(float64(timeLocks("many"))/float64(withFew), "million/thousand")
			releaseAll(b, holds)
		}
	})
}

// BenchmarkWaiters reports how much longer a lock takes to pass on with 10,000 waiters than with 10.
func BenchmarkWaiters(b *testing.B) {
	const timed = 200_000
	benchEachAlgorithm(b, func(b *testing.B, cfg dmutex.Config) {
		nodes := local(b, 3, cfg)
		timeLocks := func(waiters int) time.Duration {
			gate := nodes[0].Mutex("x")
			gate.Lock()
			var left atomic.Int64
			left.Store(timed)
			var all sync.WaitGroup
			for i := range waiters {
				all.Go(func() {
					for mu := nodes[i%3].Mutex("x"); left.Add(-1) >= 0; mu.Unlock() {
						mu.Lock()
					}
				})
			}
			for left.Load() > int64(timed-waiters) {
				time.Sleep(time.Millisecond)
			}
			start := time.Now()
			gate.Unlock()
			all.Wait()
			return time.Since(start)
		}
		for b.Loop() {
			withFew := timeLocks(10)
			b.ReportMetric(float64(timeLocks(10_000))/float64(withFew), "10000/10")
		}
	})
}

// BenchmarkTries reports how much longer a try takes to end when 100,000 wait for a holder at once than when 1,000 do.
// They all end in a few events, during which the lease is not renewed.
func BenchmarkTries(b *testing.B) {
	nodes := local(b, 3, dmutex.Config{})
	holder := nodes[1].Mutex("x")
	holder.Lock()
	defer holder.Unlock()
	timeTries := func(tries int) float64 {
		deadline := time.Now().Add(2 * time.Second)
		var all sync.WaitGroup
		for range tries {
			all.Go(func() {
				_, err := nodes[0].Acquire(context.Background(), "x", dmutex.MaxWait(max(time.Until(deadline), 0)))
				assert.ErrorIs(b, err, dmutex.ErrBusy)
			})
		}
		all.Wait()
		return float64(time.Since(deadline)) / float64(tries)
	}
	for b.Loop() {
		b.ReportMetric(timeTries(100_000)/timeTries(1000), "100000/1000")
	}
	require.Zero(b, nodes[0].Stats().Lapses)
}
