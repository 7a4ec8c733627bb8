package dmutex_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/transport"
)

// distantClients starts clients whose packets take time.
func distantClients(g *group, addrs ...string) (clients []*dmutex.Node) {
	g.wrap = func(t transport.Transport) transport.Transport { return delayed{t} }
	for _, addr := range addrs {
		clients = append(clients, g.client(addr))
	}
	time.Sleep(2 * lease)
	return clients
}

func TestClientsKeepASemaphoreBusyAndFair(t *testing.T) {
	eachCell(t, dmutex.Config{}, func(t *testing.T, g *group, servers []*dmutex.Node) {
		clients := distantClients(g, "a", "b", "c")
		busy, turns := shareSlots(t, clients, 4, 24, 50*roundTrip, 10*time.Second)
		require.Greater(t, busy, 0.9)
		require.Less(t, float64(slices.Max(turns))/float64(slices.Min(turns)), 1.25)
		time.Sleep(lease) // for the caches to empty
		requireIdle(t, append(clients, servers...))
	})
}

func TestAClientsWatchShowsNoGapWhenTheCoordinatorDies(t *testing.T) {
	eachCell(t, dmutex.Config{}, func(t *testing.T, g *group, servers []*dmutex.Node) {
		clients := distantClients(g, "a", "b")
		leader := acquire(t, clients[0], "leader")
		news := watch(t.Context(), clients[1], "leader")
		require.Len(t, news(), 1)

		coordinator := coordinatorFirst(t, servers)[0]
		g.isolate(coordinator, slices.Concat(servers, clients))
		dmutextest.Isolate(coordinator)
		time.Sleep(3 * lease)
		require.Empty(t, news())

		require.NoError(t, leader.Release())
		seen := news()
		require.Len(t, seen, 1)
		require.NoError(t, seen[0].err)
		require.Empty(t, seen[0].holders)
	})
}

func TestAClientsHoldIsRevokedAtOnceOrEndsWithItsLease(t *testing.T) {
	eachCell(t, dmutex.Config{}, func(t *testing.T, g *group, servers []*dmutex.Node) {
		clients, o := distantClients(g, "a", "b"), outsiderOf(g)
		for _, server := range servers {
			hold := acquire(t, clients[0], "x")
			require.NoError(t, revokeFromOutside(t, o, server.Addr(), hold.Token()))
			requireRevoked(t, hold.Release())
		}

		hold := acquire(t, clients[0], "x")
		defer letGo(hold)
		g.isolate(clients[0], servers)
		require.NoError(t, clients[1].Revoke(t.Context(), "x", hold.Token()))
		require.Equal(t, dmutex.ErrLost, hold.Err())
		requireFree(t, clients[1], "x")
	})
}
