package dmutex_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

// served releases a hold, then each waiter's as it is granted, and returns the order of the grants.
func served(t *testing.T, hold *dmutex.Hold, waiters map[int]*attempt) (order []int) {
	for len(waiters) > 0 {
		require.NoError(t, hold.Release())
		time.Sleep(100 * time.Millisecond)
		before := len(order)
		for id, waiter := range waiters {
			if !waiter.waiting() {
				hold, order = waiter.granted(t), append(order, id)
				delete(waiters, id)
			}
		}
		require.Len(t, order, before+1)
	}
	require.NoError(t, hold.Release())
	return order
}

func TestOneMembersWaitersAreServedFirstComeFirstServed(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		hold, waiters := acquire(t, nodes[1], "x"), map[int]*attempt{}
		for i := range 6 {
			waiters[i] = begin(t, nodes[0], "x")
		}
		require.Equal(t, []int{0, 1, 2, 3, 4, 5}, served(t, hold, waiters))
	})
}

func TestMembersAreServedInThePromisedOrder(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		// Any two of three voting sets of two share a voter, which shows the second request the first one's stamp.
		members, asking := 5, []int{3, 0, 4, 2}
		if cfg.Algorithm == dmutex.Maekawa {
			members, asking = 3, []int{0, 2}
		}
		nodes := local(t, members, cfg)
		hold, waiters := acquire(t, nodes[1], "x"), map[int]*attempt{}
		for _, i := range asking {
			waiters[i] = begin(t, nodes[i], "x")
			time.Sleep(10 * time.Millisecond)
		}
		want := asking
		if cfg.Algorithm == dmutex.TokenRing {
			want = []int{2, 3, 4, 0}
		}
		require.Equal(t, want, served(t, hold, waiters))
	})
}

func TestWaitersKeepTheirOrderThroughAViewChange(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := embedded(t, 3, cfg)
		hold, waiters := acquire(t, nodes[1], "x"), map[int]*attempt{}
		waiters[2] = begin(t, nodes[2], "x")
		time.Sleep(50 * time.Millisecond)
		waiters[0] = begin(t, nodes[0], "x")
		waiters[3] = begin(t, g.join("late")[0], "x")
		require.Equal(t, []int{2, 0, 3}, served(t, hold, waiters))
	})
}

func TestABusyMemberStarvesNobody(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		ctx, stop := context.WithCancel(t.Context())
		var busy sync.WaitGroup
		defer busy.Wait()
		defer stop()
		for range 6 {
			busy.Go(func() {
				for mu := nodes[0].Mutex("x"); mu.LockContext(ctx) == nil; mu.Unlock() {
					time.Sleep(time.Millisecond)
				}
			})
		}
		for round := range 20 {
			time.Sleep(10 * time.Millisecond)
			before := nodes[0].Stats().Acquired
			hold := acquire(t, nodes[1+round%2], "x")
			assert.LessOrEqual(t, nodes[0].Stats().Acquired-before, uint64(2), "holds that overtook the waiter")
			require.NoError(t, hold.Release())
		}
		require.Greater(t, nodes[0].Stats().Acquired, uint64(100))
	})
}
