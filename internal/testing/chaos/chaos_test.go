//go:build unix

package chaos

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/election"
)

const (
	lease = time.Second
	pause = 100 * time.Millisecond
)

var duration = flag.Duration("duration", 0, "how long to torment each algorithm (default 5s, or 2s with -short)")

func TestMain(m *testing.M) {
	Main(nil)
	goleak.VerifyTestMain(m)
}

func tormentTime() time.Duration {
	if testing.Short() {
		return cmp.Or(*duration, 2*time.Second)
	}
	return cmp.Or(*duration, 5*time.Second)
}

// startEmbedded starts a group with three voters.
func startEmbedded(t testing.TB, algorithm dmutex.Algorithm, members int, network func(testing.TB, int) Network) *Group {
	return Start(t, Config{
		Members: members, Voters: 3, Network: network(t, members), Algorithm: algorithm, Lease: lease,
		Election: anyElection(),
	})
}

func anyElection() election.Algorithm {
	return []election.Algorithm{election.Bully, election.Ring}[rand.N(2)]
}

func TestClientsBehindABalancer(t *testing.T) {
	t.Parallel()
	ClientScenes(t, Config{})
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	t.Parallel()
	EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
		const members = 5
		clients := ClientsUnder(algorithm)
		g := Start(t, Config{
			Members: members, Clients: clients, Voters: 3, Network: Proxy(t, members+clients), Algorithm: algorithm,
			Election: anyElection(), Lease: lease, Revocations: true,
		})
		g.Load(pause)
		g.AwaitHold("a slot to be revoked", func(h Hold) bool { return h.Lost && h.isSlot() })
		g.Torment(tormentTime())
	})
}

func TestPromisesHoldThroughSilentDropsAndNewAddresses(t *testing.T) {
	t.Parallel()
	EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
		g := startEmbedded(t, algorithm, 3, Namespaces)
		g.Load(pause)
		g.Torment(tormentTime() / 4)

		g.KillAll()
		g.Restart()
		g.AwaitProgress()
	})
}

func TestVotersRestartInTurnUnderLoad(t *testing.T) {
	t.Parallel()
	EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
		g := startEmbedded(t, algorithm, 3, Proxy)
		g.Load(pause)
		g.AwaitProgress()
		for voter := range g.Voters {
			g.Close(voter)
			g.Restart()
			g.AwaitJoined()
		}
		g.AwaitProgress()
	})
}

// This also shows that a cut cuts: the holders are no voters, so they lose their leases whichever direction is missing.
func TestHoldersThatAreCutOffOneWayAreTold(t *testing.T) {
	t.Parallel()
	for name, network := range map[string]func(testing.TB, int) Network{"proxy": Proxy, "namespaces": Namespaces} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const voter, mute, deaf = 0, 1, 2
			g := Start(t, Config{Members: 3, Voters: 1, Network: network(t, 3), Lease: lease})
			holds := []Hold{g.Keep(mute, "mute"), g.Keep(deaf, "deaf")}
			g.Cut(mute, voter)
			g.Cut(voter, deaf)
			for _, hold := range holds {
				g.Keep(voter, hold.Names[0])
				assert.True(t, g.Recheck(hold).Lost)
			}
		})
	}
}
