//go:build linux

package stress

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/backdoor"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// roles is a set of the offices that a member holds.
type roles uint8

const (
	coordinator roles = 1 << iota
	deputy
	raftLeader

	noRole roles = 0
)

func (r roles) String() string {
	var names []string
	for i, name := range []string{"coordinator", "deputy", "leader"} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, "+")
}

// possibleRoles leaves out a coordinator that is its own deputy, which cannot be.
func possibleRoles(store string) []roles {
	if store == embedded {
		return []roles{noRole, coordinator, deputy, raftLeader, coordinator | raftLeader, deputy | raftLeader}
	}
	return []roles{noRole, coordinator, deputy}
}

// readRoles returns the roles that a member believes it has.
var readRoles = chaos.NewCall(func(node *dmutex.Node, _ none) (r roles, _ error) {
	backdoor.Driver(node).Inspect(func(m *member.Member, _ member.Time) {
		if m.Coordinator() == node.Addr() {
			r |= coordinator
		}
		if view := m.View(); view != nil && view.Term != nil {
			if at := view.Position(view.Term.Deputy); at >= 0 && view.Members[at].Addr == node.Addr() {
				r |= deputy
			}
		}
		if m.LeadsRaft() {
			r |= raftLeader
		}
	})
	return r, nil
})

// A cast has the roles of each running member. Those must be the group's first members, so that the index is the number.
type cast []roles

func (c cast) holderOf(role roles) int {
	return slices.IndexFunc(c, func(r roles) bool { return r&role != 0 })
}

// awaitCast waits until every office is filled.
func awaitCast(t testing.TB, g *chaos.Group) cast {
	for began := time.Now(); ; time.Sleep(leases(0.02)) {
		c := cast(readRoles.OnEach(g, g.Running(), none{}))
		if c.holderOf(coordinator) >= 0 && c.holderOf(deputy) >= 0 && (g.Store != embedded || c.holderOf(raftLeader) >= 0) {
			return c
		}
		require.Less(t, time.Since(began), leases(6), "an office stays empty: the members are %v", c)
	}
}

// arrange returns a member that has exactly the wanted roles, in a group that has been left alone for two leases. It
// cannot hand out offices, so it restarts their holders until they fall as wanted. With no role wanted on the embedded
// store, the member is still a voter.
func arrange(t testing.TB, g *chaos.Group, wanted roles) (chosen int) {
	for range 100 {
		c := awaitCast(t, g)
		if chosen = slices.Index(c, wanted); chosen >= 0 {
			time.Sleep(leases(2) + rand.N(leases(0.2))) // to any point between two renewals
			if slices.Equal(c, awaitCast(t, g)) {
				return chosen
			}
			continue
		}
		restart := []int{c.holderOf(raftLeader)}
		switch officer := c.holderOf(wanted &^ raftLeader); {
		case officer >= voters:
			// Ties between candidates go by address, so restarting only the holder could pass the office round the same
			// members for ever. It comes to a voter when all the others are on probation, and no voter is.
			time.Sleep(leases(1))
			restart = g.Running()[voters:]
		case officer >= 0 && rand.N(4) == 0:
			restart = []int{officer}
		}
		for _, member := range restart {
			g.Close(member)
			join(g, member)
		}
	}
	t.Fatalf("no member became %v", wanted)
	return -1
}
