//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestBesideTheLastRelease(t *testing.T) {
	t.Parallel()
	released := Released(t)
	t.Run("a group rolls forward and back, and loses no hold", func(t *testing.T) {
		EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) { rollForwardAndBack(t, algorithm, released) })
	})
	t.Run("a released witness votes for current members", func(t *testing.T) { outliveAVoterBesideAWitness(t, released) })
	t.Run("the promises hold through faults", func(t *testing.T) {
		EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) { tormentMixed(t, algorithm, released) })
	})
}

// rollForwardAndBack restarts three voters and one other member in turn, in a random order. Beside the load, each member
// keeps a name of its own, so that every restart has holds to carry over.
func rollForwardAndBack(t *testing.T, algorithm dmutex.Algorithm, released Build) {
	const members = 4
	builds := slices.Repeat([]Build{released}, members)
	g := Start(t, Config{
		Members: members, Voters: 3, Network: Proxy(t, members), Algorithm: algorithm,
		Lease: 3 * time.Second, // no hold may be lost, even on a busy machine
		Build: func(member int) Build { return builds[member] },
	})
	g.Load(pause)
	keepOwnName := func(member int) Hold { return g.Keep(member, fmt.Sprint("kept by ", member)) }
	kept := make([]Hold, members)
	for member := range kept {
		kept[member] = keepOwnName(member)
	}
	g.AwaitProgress()

	for _, build := range []Build{Current, released} {
		for _, member := range rand.Perm(members) {
			builds[member] = build
			g.Close(member)
			g.Restart()
			g.AwaitJoined()
			kept[member] = keepOwnName(member)
			g.AwaitProgress()
			for _, hold := range kept {
				require.False(t, g.Recheck(hold).Released, "%v ended when member %d restarted", hold, member)
			}
		}
	}
	for _, hold := range g.History() {
		assert.False(t, hold.Lost, "%v was lost", hold)
	}
}

// outliveAVoterBesideAWitness kills the coordinator, after which the other member needs the witness's vote.
func outliveAVoterBesideAWitness(t *testing.T, released Build) {
	const coordinator, survivor, witness = 0, 1, 2
	g := Start(t, Config{
		Members: 3, Voters: 3, Network: Proxy(t, 3), Lease: 2 * time.Second,
		Build:    func(member int) Build { return map[int]Build{witness: released}[member] },
		Override: func(member int, _ []string) map[string]any { return map[string]any{"Witness": member == witness} },
	})
	kept := g.Keep(survivor, "kept")
	g.Keep(coordinator, "passed on")
	assert.Equal(t, 2, g.Usage(survivor).Stats.Members)
	g.Kill(coordinator)
	g.Keep(survivor, "passed on")
	assert.False(t, g.Recheck(kept).Released)
}

// tormentMixed starts with one released member, and gives each later process the released build a third of the time. So
// a long run sees the last released member go, and another come, in the middle of faults.
func tormentMixed(t *testing.T, algorithm dmutex.Algorithm, released Build) {
	const members = 4
	first, started := rand.N(members), 0
	g := Start(t, Config{
		Members: members, Voters: 3, Network: Proxy(t, members), Algorithm: algorithm, Lease: lease,
		Build: func(member int) Build {
			if started++; started <= members && member == first || started > members && rand.N(3) == 0 {
				return released
			}
			return Current
		},
	})
	g.Load(pause)
	g.Torment(tormentTime())
}
