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

// holdAll takes the names from many goroutines, and returns the holds.
func holdAll(b *testing.B, node *dmutex.Node, names []string) []*dmutex.Hold {
	const goroutines = 256
	holds := make([]*dmutex.Hold, len(names))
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
	return holds
}

func releaseAll(b *testing.B, holds []*dmutex.Hold) {
	for _, hold := range holds {
		require.NoError(b, hold.Release())
	}
}

// BenchmarkNamesHeld reports what a held name costs the whole group of three, and how much longer a lock of a new name
// takes with a million names held than with a thousand.
func BenchmarkNamesHeld(b *testing.B) {
	const few, many, timed = 1000, 1_000_000, 200_000
	names := make([]string, many)
	for i := range names {
		names[i] = fmt.Sprintf("held-%011d", i)
	}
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
			heap := heapBytes()
			first := holdAll(b, node, names[:few])
			withFew := timeLocks("few")
			rest := holdAll(b, node, names[few:])
			b.ReportMetric(float64(heapBytes()-heap)/many, "B/name")
			b.ReportMetric(float64(timeLocks("many"))/float64(withFew), "million/thousand")
			releaseAll(b, append(rest, first...))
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
