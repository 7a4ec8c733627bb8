package dmutex_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

// medianTime returns the median time of a call, taken over batches so that the clock's own cost does not count.
func medianTime(batch int, call func()) float64 {
	times := make([]time.Duration, 101)
	for i := range times {
		began := time.Now()
		for range batch {
			call()
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(batch)
}

// BenchmarkHolders reports the time of Holders while 1,000,000 other names are held, as a ratio to its time with none.
func BenchmarkHolders(b *testing.B) {
	nodes := local(b, 3, dmutex.Config{Lease: time.Minute})
	hold, err := nodes[0].Acquire(b.Context(), "x")
	require.NoError(b, err)
	defer letGo(hold)
	ask := func() {
		if holders, err := nodes[1].Holders(context.Background(), "x"); len(holders) != 1 {
			b.Fatal(holders, err)
		}
	}
	names, holds := millionNames()
	for b.Loop() {
		alone := medianTime(20, ask)
		holdAll(b, nodes[0], names, holds)
		b.ReportMetric(medianTime(20, ask)/alone, "ratio")
		b.ReportMetric(alone, "ns/Holders")
		releaseAll(b, holds)
	}
}

// BenchmarkWatchedNeighbour reports the time of a cached Lock and Unlock while every member watches another name, as a
// ratio to its time with no watch.
func BenchmarkWatchedNeighbour(b *testing.B) {
	benchEachAlgorithm(b, func(b *testing.B, cfg dmutex.Config) {
		nodes := local(b, 3, cfg)
		hold, err := nodes[0].Acquire(b.Context(), "watched")
		require.NoError(b, err)
		defer letGo(hold)
		mu := nodes[0].Mutex("x")
		cycle := func() {
			mu.Lock()
			mu.Unlock() //nolint:staticcheck // the empty section is what is measured
		}
		var unwatched, watched float64
		for b.Loop() {
			unwatched += medianTime(200, cycle)
			ctx, cancel := context.WithCancel(b.Context())
			for _, node := range nodes {
				for news := watch(ctx, node, "watched"); len(news()) == 0; { //nolint:revive // the condition waits for the answer
				}
			}
			watched += medianTime(200, cycle)
			cancel()
			time.Sleep(20 * roundTrip)
		}
		b.ReportMetric(watched/unwatched, "ratio")
	})
}

// BenchmarkSemaphore reports, for 24 goroutines on three members over TCP that each hold one of four slots for about
// 20 ms, how busy the slots are and how many more turns the luckiest has than the unluckiest.
func BenchmarkSemaphore(b *testing.B) {
	const size, callers, work, period = 4, 24, 20 * time.Millisecond, 4 * time.Second
	benchEachAlgorithm(b, func(b *testing.B, cfg dmutex.Config) {
		nodes := overTCP(b, 3, cfg)
		for b.Loop() {
			busy, turns := shareSlots(b, nodes, size, callers, work, period)
			b.ReportMetric(100*busy, "%busy")
			b.ReportMetric(float64(slices.Max(turns))/float64(slices.Min(turns)), "most/fewest-turns")
		}
	})
}
