package sim

import (
	"bufio"
	"bytes"
	"flag"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

var (
	seedsFlag   = flag.Uint64("seeds", 0, "how many seeds to run (default 400, or 12 with -short)")
	firstFlag   = flag.Uint64("first", 1, "the first of those seeds")
	seedFlag    = flag.Uint64("seed", 0, "replay this seed alone, and print its trace")
	clientsFlag = flag.Bool("clients", false, "skip those of the seeds that have no client")
	traceFlag   = flag.Bool("trace", false, "print the traces of scripted tests")
)

// longRun is the number of seeds from which a run must reach every rare path.
const longRun = 400

func TestMain(m *testing.M) {
	flag.Parse()
	if run := flag.Lookup("test.run").Value; run.String() == "" && (*seedFlag != 0 || *seedsFlag != 0) {
		_ = run.Set("TestSeeds")
	}
	debug.SetGCPercent(testflag.Size(400, 100)) // a world makes much garbage, but one of full size takes gigabytes
	goleak.VerifyTestMain(m)
}

func TestSeedsKeepEveryPromise(t *testing.T) {
	if *seedFlag != 0 {
		trace := bufio.NewWriter(os.Stdout)
		_, err := runSeed(*seedFlag, trace)
		require.NoError(t, trace.Flush())
		require.NoError(t, err)
		return
	}
	seeds := *seedsFlag
	if seeds == 0 {
		if seeds = longRun; testing.Short() {
			seeds = 12
		}
	}

	maxFailures := uint64(10)
	if flag.Lookup("test.failfast").Value.String() == "true" {
		maxFailures = 1
	}

	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // a seed's world is tiny, so this is a heap of about 64 MB

	var (
		next, failures atomic.Uint64
		workers        sync.WaitGroup
		mu             sync.Mutex
		taken          = map[string]uint64{}
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < seeds && failures.Load() < maxFailures; i = next.Add(1) - 1 {
				if *clientsFlag && setupOf(*firstFlag+i).clients == 0 {
					continue
				}
				paths, err := runSeed(*firstFlag+i, nil)
				if err != nil {
					failures.Add(1)
					t.Errorf("%v\nreplay it with: go test ./internal/testing/sim -seed=%d", err, *firstFlag+i)
				}
				mu.Lock()
				for path, count := range paths {
					taken[path] += count
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()

	for _, path := range slices.Sorted(maps.Keys(taken)) {
		t.Logf("%10d × %s", taken[path], path)
		if seeds >= longRun && failures.Load() == 0 && !*clientsFlag {
			assert.NotZero(t, taken[path], "%d seeds never reached %s", seeds, path)
		}
	}
}

func TestTheSameSeedGivesTheSameTrace(t *testing.T) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 2
	}
	var previous []byte
	for seed := range seeds {
		var first, second bytes.Buffer
		traced, _ := runSeed(seed, &first)
		_, _ = runSeed(seed, &second)
		untraced, _ := runSeed(seed, nil)
		require.True(t, bytes.Equal(first.Bytes(), second.Bytes()), "seed %d gave two traces", seed)
		require.False(t, bytes.Equal(first.Bytes(), previous), "seed %d gave the trace of the one before", seed)
		require.Equal(t, traced, untraced, "tracing changed the run of seed %d", seed)
		previous = first.Bytes()
	}
}
