package dmutex_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func requireBusy(t *testing.T, node *dmutex.Node, name string, opts ...dmutex.Option) {
	t.Helper()
	_, err := node.Acquire(t.Context(), name, append(opts, dmutex.MaxWait(0))...)
	require.ErrorIs(t, err, dmutex.ErrBusy)
}

func requireFree(t *testing.T, node *dmutex.Node, name string, opts ...dmutex.Option) {
	t.Helper()
	require.NoError(t, acquire(t, node, name, append(opts, dmutex.MaxWait(0))...).Release())
}

func TestOneOfFiveTriesAtAFreeLockWins(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 5, cfg)
		for round := range testflag.Brief(50, 1000) {
			winners := make(chan *dmutex.Mutex, len(nodes))
			var tries sync.WaitGroup
			for _, node := range nodes {
				tries.Go(func() {
					if mu := node.Mutex("x"); mu.TryLock() {
						winners <- mu
					}
				})
			}
			tries.Wait()
			require.Len(t, winners, 1, "round %d", round)
			(<-winners).Unlock()
		}
	})
}

func TestATrySucceedsOnALockThatIsMerelyCached(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		for i := range 9 {
			cycle(nodes[i%3], "x")
			requireFree(t, nodes[(i+1)%3], "x", dmutex.Shared())
			requireFree(t, nodes[(i+2)%3], "x")
		}
	})
}

func TestMaxWaitGivesUpOnlyIfTheLockIsStillInUse(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		hold := acquire(t, nodes[0], "x")
		for _, node := range nodes {
			start := time.Now()
			_, err := node.Acquire(t.Context(), "x", dmutex.MaxWait(time.Second))
			require.ErrorIs(t, err, dmutex.ErrBusy)
			require.Equal(t, time.Second, time.Since(start))
		}
		patient := begin(t, nodes[1], "x", dmutex.MaxWait(time.Second))
		time.Sleep(990 * time.Millisecond)
		require.NoError(t, hold.Release())
		won := patient.granted(t)
		time.Sleep(time.Second)
		require.NoError(t, won.Release())
		require.EqualValues(t, 1, nodes[1].Stats().Busy)
	})
}

func TestReadersOverlapAndExcludeWriters(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 5, cfg)
		cycle(nodes[0], "x") // a cached write lock must not keep the other members' readers out
		var readers []*dmutex.RWMutex
		for _, node := range nodes[:4] {
			rw := node.RWMutex("x")
			rw.RLock()
			require.True(t, rw.TryRLock())
			readers = append(readers, rw)
		}
		readToken := readers[3].Hold().Token()
		writer := begin(t, nodes[4], "x")
		for _, rw := range readers {
			require.False(t, rw.TryLock())
			require.False(t, rw.TryRLock(), "a writer waits")
		}
		for _, rw := range readers {
			rw.RUnlock()
			require.True(t, writer.waiting())
			rw.RLocker().Unlock()
		}
		hold := writer.granted(t)
		require.Greater(t, hold.Token(), readToken)
		require.False(t, readers[0].TryRLock())
		require.NoError(t, hold.Release())
	})
}

func TestAWriterWhoGaveUpKeepsOutNoReader(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 4, cfg)
		defer letGo(acquire(t, nodes[0], "x", dmutex.Shared()))
		for _, writer := range nodes {
			for _, reader := range nodes {
				requireBusy(t, writer, "x")
				requireFree(t, reader, "x", dmutex.Shared())
			}
		}
		writer := begin(t, nodes[1], "x")
		behind := []*attempt{begin(t, nodes[0], "x", dmutex.Shared()), begin(t, nodes[1], "x", dmutex.Shared())}
		require.True(t, behind[0].waiting() && behind[1].waiting())
		writer.cancel()
		for _, reader := range behind {
			require.NoError(t, reader.granted(t).Release())
		}
	})
}

func TestAWriterGetsInBehindReadersThatOverlapWithoutAGap(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		const reading = 30 * time.Millisecond
		nodes := local(t, 4, cfg)
		ctx, stop := context.WithCancel(t.Context())
		var inside atomic.Int32
		var readers sync.WaitGroup
		defer readers.Wait()
		defer stop()
		for i := range 6 {
			readers.Go(func() {
				for rw := nodes[i%3].RWMutex("x"); rw.RLockContext(ctx) == nil; rw.RUnlock() {
					inside.Add(1)
					time.Sleep(reading + time.Duration(i)*time.Millisecond)
					inside.Add(-1)
				}
			})
		}
		for _, node := range nodes {
			time.Sleep(211 * time.Millisecond)
			require.Greater(t, inside.Load(), int32(1))
			start := time.Now()
			hold := acquire(t, node, "x")
			assert.Zero(t, inside.Load())
			assert.Less(t, time.Since(start), 3*reading)
			require.NoError(t, hold.Release())
		}
	})
}

func TestOppositeOrdersOfAlsoNeverDeadlock(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		orders := [][]string{{"a", "b"}, {"b", "a"}, {"c", "b", "a"}, {"a", "c", "a"}, {"c", "b"}, {"b"}}
		last := map[string]*dmutex.Token{"a": new(dmutex.Token), "b": new(dmutex.Token), "c": new(dmutex.Token)}
		var workers sync.WaitGroup
		for i, names := range orders {
			workers.Go(func() {
				for range 50 {
					assert.NoError(t, nodes[i%3].Do(t.Context(), names[0], func(_ context.Context, token dmutex.Token) error {
						for _, name := range names {
							assert.Greater(t, token, *last[name])
						}
						time.Sleep(time.Millisecond)
						for _, name := range names {
							*last[name] = token
						}
						return nil
					}, dmutex.Also(names[1:]...)))
				}
			})
		}
		workers.Wait()
	})
}

func TestAFailedOrCancelledAlsoLeavesNothingHeld(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		defer letGo(acquire(t, nodes[0], "b"))
		requireBusy(t, nodes[1], "c", dmutex.Also("a", "b"))
		requireFree(t, nodes[2], "a", dmutex.Also("c"))

		waiter := begin(t, nodes[1], "c", dmutex.Also("a", "b"))
		requireBusy(t, nodes[2], "a")
		waiter.cancel()
		<-waiter.done
		require.ErrorIs(t, waiter.err, context.Canceled)
		requireFree(t, nodes[2], "a", dmutex.Also("c"))
	})
}

func TestAnAlsoStartsOverWhenItsLeaseEnds(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		b := acquire(t, nodes[0], "b")
		both := begin(t, nodes[1], "a", dmutex.Also("b"))
		a := begin(t, nodes[2], "a")
		dmutextest.Expire(nodes[1])
		first := a.granted(t)
		require.NoError(t, b.Release())
		time.Sleep(lease)
		require.True(t, both.waiting())
		require.NoError(t, first.Release())
		require.Greater(t, both.granted(t).Token(), first.Token())
		require.NoError(t, both.hold.Release())
	})
}

func TestAScheduledJobRunsOnceAmongSkewedReplicas(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		var runs [10]atomic.Int32
		var replicas sync.WaitGroup
		for i, node := range local(t, 3, cfg) {
			replicas.Go(func() {
				time.Sleep(time.Duration(i) * 150 * time.Millisecond)
				for tick := range runs {
					next := time.After(time.Second)
					start := time.Now()
					err := node.Do(t.Context(), "job", func(context.Context, dmutex.Token) error {
						runs[tick].Add(1)
						time.Sleep(10 * time.Millisecond)
						return nil
					}, dmutex.MaxWait(0), dmutex.MinHold(500*time.Millisecond))
					if err != nil {
						assert.ErrorIs(t, err, dmutex.ErrBusy)
					}
					assert.LessOrEqual(t, time.Since(start), 10*time.Millisecond, "Do does not wait out MinHold")
					<-next
				}
			})
		}
		replicas.Wait()
		for tick := range runs {
			assert.EqualValues(t, 1, runs[tick].Load(), "tick %d", tick)
		}
	})
}

func TestMinHoldKeepsOutEverybodyUntilItEndsOrTheNodeCloses(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		start := time.Now()
		require.NoError(t, acquire(t, nodes[0], "x", dmutex.MinHold(3*lease)).Release())
		requireBusy(t, nodes[0], "x")
		require.NoError(t, acquire(t, nodes[1], "x", dmutex.MinHold(time.Hour)).Release())
		require.Equal(t, 3*lease, time.Since(start))

		require.NoError(t, nodes[1].Close())
		requireFree(t, nodes[2], "x")
		require.Less(t, time.Since(start), 3*lease+lease/10)
	})
}

func TestHoldsWithEveryOptionSurviveViewChanges(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := embedded(t, 3, cfg)
		holds := []*dmutex.Hold{
			acquire(t, nodes[0], "read", dmutex.Shared()),
			acquire(t, nodes[1], "read", dmutex.Shared()),
			acquire(t, nodes[1], "a", dmutex.Also("b")),
		}
		require.NoError(t, acquire(t, nodes[0], "job", dmutex.MinHold(3*lease)).Release())
		late := g.join("z-late")[0]
		require.NoError(t, nodes[2].Close())

		for _, name := range []string{"read", "a", "b", "job"} {
			requireBusy(t, late, name)
		}
		requireFree(t, late, "read", dmutex.Shared())
		requireFree(t, nodes[0], "read", dmutex.Shared())
		for _, hold := range holds {
			require.NoError(t, hold.Release())
		}
		all := acquire(t, late, "read", dmutex.Also("a", "b", "job"))
		require.Greater(t, all.Token(), holds[2].Token())
		require.NoError(t, all.Release())
	})
}

func TestMoreTriesOfADeadHoldersLockThanTheLinkHasRoomForAllEnd(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := embedded(t, 3, cfg)
		name := strings.Repeat("n", 1000)
		acquire(t, nodes[2], name)
		unrelated := acquire(t, nodes[0], "unrelated")
		g.isolate(nodes[2], nodes)
		var won atomic.Int32
		var tries sync.WaitGroup
		for range testflag.Size(1000, 100_000) {
			tries.Go(func() {
				if _, err := nodes[0].Acquire(t.Context(), name, dmutex.MaxWait(lease/10)); err == nil {
					won.Add(1)
				} else {
					assert.ErrorIs(t, err, dmutex.ErrBusy)
				}
			})
		}
		tries.Wait()
		require.EqualValues(t, 1, won.Load())
		require.NoError(t, unrelated.Err())
	})
}
