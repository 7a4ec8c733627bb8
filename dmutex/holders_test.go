package dmutex_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
)

// A sighting is one thing that a watch has yielded.
type sighting struct {
	holders []dmutex.Claim
	err     error
	at      time.Time
}

// watch reads a Watch on another goroutine. It returns a function that takes what has been yielded since its last call.
func watch(ctx context.Context, node *dmutex.Node, name string) (news func() []sighting) {
	var mu sync.Mutex
	var seen []sighting
	go func() {
		for holders, err := range node.Watch(ctx, name) {
			mu.Lock()
			seen = append(seen, sighting{holders, err, time.Now()})
			mu.Unlock()
		}
	}()
	return func() (taken []sighting) {
		time.Sleep(20 * roundTrip)
		mu.Lock()
		defer mu.Unlock()
		taken, seen = seen, nil
		return taken
	}
}

func holdersOf(t *testing.T, node *dmutex.Node, name string) []dmutex.Claim {
	t.Helper()
	holders, err := node.Holders(t.Context(), name)
	require.NoError(t, err)
	return holders
}

// coordinatorFirst returns the nodes with the coordinator, if there is one, at the front.
func coordinatorFirst(t *testing.T, nodes []*dmutex.Node) []*dmutex.Node {
	t.Helper()
	status, err := nodes[0].Status(t.Context())
	require.NoError(t, err)
	at := max(slices.IndexFunc(nodes, func(n *dmutex.Node) bool { return n.Addr() == status.Coordinator }), 0)
	return slices.Concat(nodes[at:], nodes[:at])
}

func TestHoldersGivesTheValidHolds(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		cfg.Info = "http://here"
		nodes := local(t, 3, cfg)
		require.Empty(t, holdersOf(t, nodes[1], "x"))
		hold := acquire(t, nodes[0], "x", dmutex.Note("job 7"))
		time.Sleep(time.Minute)
		for _, node := range nodes {
			holders := holdersOf(t, node, "x")
			require.Len(t, holders, 1)
			require.InDelta(t, time.Minute, holders[0].Age, float64(time.Millisecond))
			holders[0].Age = 0
			require.Equal(t, dmutex.Claim{Addr: "local-1", Token: hold.Token(), Info: "http://here", Note: "job 7"}, holders[0])
		}
		require.NoError(t, hold.Release())
		require.Empty(t, holdersOf(t, nodes[1], "x"), "it is only cached")

		for _, node := range nodes {
			defer letGo(acquire(t, node, "x", dmutex.Shared()))
		}
		require.Len(t, holdersOf(t, nodes[1], "x"), 3)
	})
}

func TestAWatcherSeesEachLeaderWithinAFewRoundTrips(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := distant(t, 4, cfg)
		var watchers []func() []sighting
		for _, node := range nodes {
			watchers = append(watchers, watch(t.Context(), node, "leader"))
		}
		leader := acquire(t, nodes[3], "leader")
		for i := range 8 {
			next := begin(t, nodes[i%4], "leader")
			time.Sleep(time.Second)
			require.NoError(t, leader.Release())
			leader = next.granted(t)
			for _, news := range watchers {
				seen := news()
				last := seen[len(seen)-1]
				require.Len(t, last.holders, 1)
				require.Equal(t, leader.Token(), last.holders[0].Token)
				require.Equal(t, "at "+nodes[i%4].Addr(), last.holders[0].Info)
				require.LessOrEqual(t, last.at.Sub(next.at), 3*roundTrip)
			}
		}
		require.NoError(t, leader.Release())
	})
}

func TestAWatcherSeesNoGapWhenMembersChange(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := distant(t, 5, withStore(cfg))
		nodes = coordinatorFirst(t, nodes)
		leader := acquire(t, nodes[1], "leader")
		defer letGo(leader)
		news := watch(t.Context(), nodes[2], "leader")
		require.Len(t, news(), 1)

		for _, dead := range []*dmutex.Node{nodes[3], nodes[0]} {
			g.isolate(dead, nodes)
			dmutextest.Isolate(dead)
			time.Sleep(3 * lease)
		}
		_, err := g.tryJoin("newcomer", func(cfg *dmutex.Config) { cfg.Priority = 1 })
		require.NoError(t, err)
		require.NoError(t, nodes[4].Close())
		time.Sleep(3 * lease)
		require.Empty(t, news())

		g.isolate(nodes[1], nodes)
		dmutextest.Isolate(nodes[1])
		time.Sleep(3 * lease)
		seen := news()
		require.Len(t, seen, 1)
		require.NoError(t, seen[0].err)
		require.Empty(t, seen[0].holders)
	})
}

func TestUnderCentralizedHoldersDoesNotWaitForADeadBystander(t *testing.T) {
	for bystander := 1; bystander < 4; bystander++ {
		synctest.Test(t, func(t *testing.T) {
			g, nodes := distant(t, 4, withStore(dmutex.Config{Logger: zap.NewNop()}))
			nodes = coordinatorFirst(t, nodes)
			defer letGo(acquire(t, nodes[1+bystander%3], "x"))
			g.isolate(nodes[bystander], nodes)
			dmutextest.Isolate(nodes[bystander])
			began := time.Now()
			require.Len(t, holdersOf(t, nodes[1+(bystander+1)%3], "x"), 1)
			require.LessOrEqual(t, time.Since(began), 3*roundTrip)
		})
	}
}

func TestAWatchSaysOnceThatThereIsNoLeaseAndEndsWithItsNode(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		defer letGo(acquire(t, nodes[1], "x"))
		next, stop := iter.Pull2(nodes[0].Watch(t.Context(), "x"))
		defer stop()
		requireNext := func(holders int, want error) {
			t.Helper()
			got, err, ok := next()
			require.True(t, ok)
			require.ErrorIs(t, err, want)
			require.Len(t, got, holders)
		}
		requireNext(1, nil)
		heal := dmutextest.Isolate(nodes[0])
		requireNext(0, dmutex.ErrNoQuorum)
		_, err := nodes[0].Holders(t.Context(), "x")
		require.ErrorIs(t, err, dmutex.ErrNoQuorum)
		require.ErrorIs(t, nodes[0].Revoke(t.Context(), "x", 1), dmutex.ErrNoQuorum)
		time.AfterFunc(3*lease, heal)
		requireNext(1, nil)

		require.NoError(t, nodes[0].Close())
		requireNext(0, dmutex.ErrClosed)
		_, _, ok := next()
		require.False(t, ok)
		_, err = nodes[0].Holders(t.Context(), "x")
		require.Equal(t, dmutex.ErrClosed, err)
	})
}

func TestASlowReaderMissesOnlyOlderStates(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		next, stop := iter.Pull2(nodes[0].Watch(t.Context(), "x"))
		defer stop()
		_, _, _ = next()
		for i := range 100 {
			require.NoError(t, acquire(t, nodes[i%3], "x").Release())
		}
		last := acquire(t, nodes[1], "x")
		defer letGo(last)
		time.Sleep(time.Second)
		holders, err, _ := next()
		require.NoError(t, err)
		require.Equal(t, last.Token(), holders[0].Token)
		require.InDelta(t, time.Second, holders[0].Age, float64(time.Millisecond))
	})
}

func TestEndedWatchesLeaveNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		hold := acquire(t, nodes[0], "x0")
		ctx, cancel := context.WithCancel(t.Context())
		var watchers []func() []sighting
		for i := range 300 {
			watchers = append(watchers, watch(ctx, nodes[i%3], fmt.Sprint("x", i%10)))
		}
		time.Sleep(time.Second)
		require.False(t, dmutex.Idle(nodes[1]))
		cancel()
		for _, news := range watchers {
			seen := news()
			require.Len(t, seen, 2)
			require.Equal(t, context.Canceled, seen[1].err)
		}
		assert.Panics(t, func() {
			for range nodes[1].Watch(t.Context(), "x0") {
				panic("in the loop's body")
			}
		})
		require.NoError(t, hold.Release())
		time.Sleep(lease) // for the caches to empty
		requireIdle(t, nodes)
	})
}
