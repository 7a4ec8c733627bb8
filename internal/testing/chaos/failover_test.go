//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/godmutex/go-dmutex/dmutex"
)

// failOver kills or stops a holder for which another member waits, and returns the time to the next grant.
func failOver(g *Group, holder int, stop bool) time.Duration {
	const name = "lock"
	waiter := g.others(holder)[0]
	hold := g.Keep(holder, name)
	g.Do(waiter, Task{Names: []string{name}, For: Forever})
	time.Sleep(g.Lease/5 + rand.N(g.Lease/5)) // to any point between two renewals

	struck := Now()
	if stop {
		g.Pause(holder)
	} else {
		g.Kill(holder)
	}
	successor := g.AwaitHold("the next grant", func(h Hold) bool { return h.Member == waiter && h.Read != nil })
	if stop {
		woken := Now()
		g.Resume(holder)
		hold = g.Recheck(hold)
		assert.True(g.t, hold.Lost, "the stopped holder is told")
		assert.Less(g.t, hold.Checked, woken, "no check passes after waking")
	}
	return successor.Granted - struck
}

func TestStoppedHolderFailsItsFirstCheckOnWaking(t *testing.T) {
	t.Parallel()
	EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
		failOver(startEmbedded(t, algorithm, 3, Proxy), 0, true)
	})
}

// pickLeader makes the coordinator, member 0, lead Raft too. It pauses any other leader for an election timeout or two.
func pickLeader(g *Group) int {
	for deadline := Now() + patience; Now() < deadline; {
		leader := g.leader()
		if leader == 0 {
			return 0
		}
		g.Pause(leader)
		time.Sleep(g.Lease * 3 / 10)
		g.Resume(leader)
		time.Sleep(g.Lease / 2)
	}
	g.t.Fatal("member 0 was never elected")
	return -1
}

// pickFollower returns a voter that is neither coordinator nor leader.
func pickFollower(g *Group) int {
	if g.leader() == 1 {
		return 2
	}
	return 1
}

// BenchmarkFailover measures from the signal to the next grant, in a new group of three voters each time.
func BenchmarkFailover(b *testing.B) {
	roles := []struct {
		name string
		pick func(*Group) int
	}{{"follower", pickFollower}, {"coordinator+leader", pickLeader}}
	for _, algorithm := range algorithms {
		for _, signal := range []string{"SIGKILL", "SIGSTOP"} {
			for _, role := range roles {
				b.Run(fmt.Sprintf("%v/%s/%s", algorithm, signal, role.name), func(b *testing.B) {
					var leases []float64
					for b.Loop() {
						g := Start(b, Config{Members: 3, Voters: 3, Network: Proxy(b, 3), Algorithm: algorithm, Lease: time.Second})
						leases = append(leases, float64(failOver(g, role.pick(g), signal == "SIGSTOP"))/float64(g.Lease))
						g.KillAll()
					}
					slices.Sort(leases)
					median, worst := leases[len(leases)/2], leases[len(leases)-1]
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(median, "median-leases")
					b.ReportMetric(worst, "worst-leases")
					assert.Positive(b, leases[0], "the holder lost the lock before the signal")
					assert.LessOrEqual(b, median, 1.5)
					assert.LessOrEqual(b, worst, 2.0)
				})
			}
		}
	}
}
