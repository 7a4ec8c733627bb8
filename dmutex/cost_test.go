package dmutex_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/transport"
)

func cycle(node *dmutex.Node, name string) {
	mu := node.Mutex(name)
	mu.Lock()
	defer mu.Unlock()
}

func TestUncontendedLockCostsTheTextbooksMessages(t *testing.T) {
	for n, votingSet := range map[uint64]uint64{7: 3, 13: 4} {
		t.Run(fmt.Sprint(n, " members"), func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
				cfg.NoCache = true
				nodes := local(t, int(n), cfg)
				for i, node := range nodes {
					before := lockMessages(nodes)
					cycle(node, "x")
					time.Sleep(time.Second)
					switch cost := lockMessages(nodes) - before; {
					case cfg.Algorithm == dmutex.Centralized && i == len(nodes)-1:
						assert.Zero(t, cost, "the coordinator")
					case cfg.Algorithm == dmutex.Centralized:
						assert.EqualValues(t, 3, cost)
					case cfg.Algorithm == dmutex.TokenRing:
						assert.LessOrEqual(t, cost, 2*n-1)
					case cfg.Algorithm == dmutex.RicartAgrawala:
						assert.Equal(t, 2*(n-1), cost)
					default:
						assert.Equal(t, 3*(votingSet-1), cost)
					}
				}
			})
		})
	}
}

func TestHighestPriorityCoordinatesUnderEitherElection(t *testing.T) {
	for _, kind := range []election.Algorithm{election.Bully, election.Ring} {
		synctest.Test(t, func(t *testing.T) {
			g := newGroup(t, dmutex.Config{Store: store.NewMemory(), Election: kind, NoCache: true})
			nodes := g.join("a", "z")
			favourite, err := g.tryJoin("m", func(cfg *dmutex.Config) { cfg.Priority = 1 })
			require.NoError(t, err)
			require.NotEqual(t, "m", statusOf(t, favourite).Coordinator, "a newcomer must first last for a lease")
			time.Sleep(2 * lease)
			require.Equal(t, "m", statusOf(t, favourite).Coordinator)
			before := favourite.Stats().LockMessages
			cycle(favourite, "x")
			require.Equal(t, before, favourite.Stats().LockMessages)
			cycle(nodes[1], "x")
			require.Equal(t, before+1, favourite.Stats().LockMessages, "its grant")
		})
	}
}

func TestLockingAgainCostsNothingUntilASecondOfIdleness(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		cycle(nodes[0], "x")
		time.Sleep(time.Millisecond)
		first := lockMessages(nodes)
		for range 100 {
			cycle(nodes[0], "x")
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(t, first, lockMessages(nodes))
		require.False(t, dmutex.Idle(nodes[0]))
		time.Sleep(time.Second)
		requireIdle(t, nodes)
	})
}

// A small cache is of use to the others only if they can go on past a dead member.
func TestNamesThatWereLockedOnceStayCachedIfEveryRequestNeedsEveryMember(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		messagesOfARound := func() uint64 {
			before := lockMessages(nodes)
			for i := range 100 {
				cycle(nodes[0], strconv.Itoa(i))
			}
			time.Sleep(time.Millisecond)
			return lockMessages(nodes) - before
		}
		require.Positive(t, messagesOfARound())
		cycle(nodes[1], "99") // a recall must not shrink the cache either
		cycle(nodes[0], "99")
		time.Sleep(time.Millisecond)

		if cfg.Algorithm == dmutex.TokenRing || cfg.Algorithm == dmutex.RicartAgrawala {
			assert.Zero(t, messagesOfARound())
		} else {
			assert.Positive(t, messagesOfARound())
		}
	})
}

func requireIdle(t *testing.T, nodes []*dmutex.Node) {
	t.Helper()
	for _, node := range nodes {
		require.True(t, dmutex.Idle(node), "%s still remembers a name", node.Addr())
	}
}

func TestCancelledRequestsLeaveNothingQueued(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 4, cfg)
		options := [][]dmutex.Option{nil, {dmutex.Shared()}, {dmutex.Also("y")}, {dmutex.MaxWait(time.Millisecond)}}
		var granted, cancelled atomic.Int32
		var attempts sync.WaitGroup
		for i := range 1000 {
			// Whole milliseconds, so that many a deadline falls on the very instant of a release.
			attempts.Go(func() {
				time.Sleep(time.Duration(rand.N(400)) * time.Millisecond)
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+rand.N(4))*time.Millisecond)
				defer cancel()
				hold, err := nodes[i%4].Acquire(ctx, "x", options[rand.N(len(options))]...)
				if err != nil {
					cancelled.Add(1)
					return
				}
				granted.Add(1)
				time.Sleep(time.Millisecond)
				assert.NoError(t, hold.Release())
			})
		}
		attempts.Wait()
		require.Greater(t, granted.Load(), int32(100))
		require.Greater(t, cancelled.Load(), int32(100))
		time.Sleep(time.Second)
		requireIdle(t, nodes)
	})
}

type counting struct {
	transport.Transport
	packets *atomic.Int64
}

func (c counting) Send(to string, msg []byte) {
	c.packets.Add(1)
	c.Transport.Send(to, msg)
}

func heapBytes() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestNamesUsedOnceLeaveNothingBehind(t *testing.T) {
	names := testflag.Size(testflag.Brief(1000, 20_000), 1_000_000)
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		var packets atomic.Int64
		cfg.Store = store.NewMemory()
		g := newGroup(t, cfg)
		g.wrap = func(inner transport.Transport) transport.Transport { return counting{inner, &packets} }
		nodes := g.join(addresses(3)...)
		atRest := func() (heap int64, goroutines int, traffic int64) {
			time.Sleep(2 * time.Second)
			before := packets.Load()
			time.Sleep(2 * lease)
			synctest.Wait()
			return heapBytes(), runtime.NumGoroutine(), packets.Load() - before
		}

		heap, goroutines, traffic := atRest()
		for i := range names {
			cycle(nodes[i%3], strconv.Itoa(i))
		}
		heapAfter, goroutinesAfter, trafficAfter := atRest()

		requireIdle(t, nodes)
		assert.Less(t, heapAfter-heap, int64(1<<20), "only buffers of a fixed size may stay")
		assert.LessOrEqual(t, goroutinesAfter, goroutines)
		assert.Equal(t, traffic, trafficAfter)
	})
}

func TestABurstOfRequestsAllSucceed(t *testing.T) {
	requests := testflag.Size(testflag.Brief(1500, 4000), 100_000)
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		padding := string(make([]byte, 500)) // so that even the smaller burst congests the links
		var all sync.WaitGroup
		for i := range requests {
			all.Go(func() { cycle(nodes[0], padding+strconv.Itoa(i)) })
		}
		all.Wait()
		time.Sleep(2 * time.Second)
		require.EqualValues(t, requests, nodes[0].Stats().Acquired)
		requireIdle(t, nodes)
	})
}

type countingStore struct {
	store.Store
	calls atomic.Int64
}

func (s *countingStore) List(ctx context.Context, group string) ([]store.Record, error) {
	s.calls.Add(1)
	return s.Store.List(ctx, group)
}

func (s *countingStore) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	s.calls.Add(1)
	return s.Store.Swap(ctx, group, key, old, value)
}

func TestLockingMakesNoCallToTheStore(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		counted := &countingStore{Store: store.NewMemory()}
		cfg.Store = counted
		nodes := local(t, 3, cfg)
		time.Sleep(lease / 10) // after the view that names the deputy, and well before the first renewal
		before := counted.calls.Load()
		require.Positive(t, before)
		for i := range 300 {
			cycle(nodes[i%3], strconv.Itoa(i%7))
		}
		require.Equal(t, before, counted.calls.Load())
	})
}

func TestACachedLockAllocatesOnce(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		mu := local(t, 3, cfg)[0].Mutex("x")
		require.LessOrEqual(t, testing.AllocsPerRun(1000, func() {
			mu.Lock()
			defer mu.Unlock()
		}), 1.0)
	})
}
