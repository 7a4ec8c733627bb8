//go:build unix

package storetests

import (
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

var duration = flag.Duration("duration", 8*time.Second, "how long the chaos on each store lasts")

// A group for each algorithm suffers its own faults, while the store's leader is killed and restarted under them all. With
// -long the groups also change their leases and secrets all the while.
func TestChaosWhileTheStoreLosesItsLeader(t *testing.T) {
	const members = 3
	eachStore(t, 3, func(t *testing.T, d deployment) {
		var killer sync.WaitGroup
		defer killer.Wait()
		startKilling := sync.OnceFunc(func() { killer.Go(func() { d.killLeaders(t, *duration) }) })
		chaos.EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
			cfg := chaos.Config{
				Members: members, Clients: chaos.ClientsUnder(algorithm), Store: d.description, StoreAddrs: d.Addrs(),
				PoolGoroutines: d.poolGoroutines, Algorithm: algorithm, Revocations: true,
			}
			cfg.Network = testflag.Size(chaos.Proxy, chaos.NamespacesOrProxy)(t, cfg.Members+cfg.Clients)
			g := chaos.Deploy(t, cfg, chaos.Settings{Lease: shortLease})
			g.AwaitProgress()
			startKilling()
			testflag.Size(g.Torment, g.TormentWhileChanging)(*duration)
			killer.Wait()
			g.AwaitProgress()
		})
	})
}

// killLeaders kills and restarts the store's leader for about the given time, and at least once.
func (d deployment) killLeaders(t *testing.T, duration time.Duration) {
	for kills, end := 1, time.Now().Add(duration); ; kills++ {
		time.Sleep(shortLease/2 + rand.N(2*shortLease))
		leader, err := d.Leader(t.Context())
		if !assert.NoError(t, err) {
			return
		}
		d.Kill(leader)
		time.Sleep(rand.N(shortLease))
		if !assert.NoError(t, d.Restart(t.Context())) || time.Until(end) < 2*shortLease {
			t.Logf("killed the leader %d times", kills)
			return
		}
	}
}
