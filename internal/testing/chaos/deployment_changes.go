//go:build unix && !released

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

// voterStatus is the part of a Status that is about the voters.
type voterStatus struct {
	InForce []string
	Change  *dmutex.VoterChange
}

var readVoters = NewCall(func(node *dmutex.Node, _ struct{}) (voters voterStatus, _ error) {
	status, _ := node.Status(context.Background()) // a silent member does not matter here
	for _, voter := range status.Voters {
		voters.InForce = append(voters.InForce, voter.Addr)
	}
	voters.Change = status.VoterChange
	return voters, nil
})

// awaitVoters waits until a member's Status says the given things about the voters.
func (d *Deployment) awaitVoters(member int, inForce []int, change *dmutex.VoterChange) {
	d.t.Helper()
	want := voterStatus{addresses(d.Network, inForce), change}
	for deadline := Now() + patience; ; time.Sleep(4 * pollInterval) {
		if got := readVoters.On(d.Group, member, struct{}{}); assert.ObjectsAreEqual(want, got) || Now() > deadline {
			require.Equal(d.t, want, got, "the status at member %d", member)
			return
		}
	}
}

// ChangeVoters moves the group to other voters, starts those that do not run, and stops those that no longer vote.
func (d *Deployment) ChangeVoters(voters ...int) {
	d.t.Helper()
	old, running := d.Settings.Voters, d.Running()
	order := shuffled(slices.Compact(slices.Sorted(slices.Values(slices.Concat(running, voters)))))
	lastOldVoter := 0 // as a position in order
	for i, member := range order {
		if slices.Contains(old, member) && slices.Contains(running, member) {
			lastOldVoter = i
		}
	}

	d.Settings.Voters, d.Settings.FormerVoters = voters, old
	d.Roll(order[:lastOldVoter]...)
	if lastOldVoter > 0 {
		d.requireChangeToWaitFor(order[lastOldVoter], order[0])
	}
	d.Roll(order[lastOldVoter:]...)
	for _, member := range order {
		d.awaitVoters(member, voters, nil)
	}

	for _, member := range order {
		if slices.Contains(old, member) && !slices.Contains(voters, member) {
			d.Close(member)
		}
	}
	d.Settings.FormerVoters = nil
	d.RollAll()
}

// requireChangeToWaitFor checks the Status at a member that has both lists, while a voter runs that has only the old one.
func (d *Deployment) requireChangeToWaitFor(voter, observer int) {
	d.t.Helper()
	status := readVoters.On(d.Group, observer, struct{}{})
	require.Equal(d.t, addresses(d.Network, d.Settings.FormerVoters), status.InForce)
	require.NotNil(d.t, status.Change)
	require.Equal(d.t, addresses(d.Network, d.Settings.Voters), status.Change.To)
	require.Contains(d.t, status.Change.WaitingFor, d.Network.addr(voter))
}

// ChangeLease gives every member another lease. Each but the last starts beside one with the old lease, and must say so.
func (d *Deployment) ChangeLease(lease time.Duration) {
	d.t.Helper()
	d.Settings.Lease = lease
	order := slices.Concat(shuffled(d.nonVoters()), shuffled(d.Settings.Voters))
	before := d.leaseWarnings()
	d.Roll(order...)
	after := d.leaseWarnings()
	for _, member := range order[:len(order)-1] {
		assert.Equal(d.t, 1, after[member]-before[member], "times that member %d logged that its lease differs", member)
	}
}

func (d *Deployment) nonVoters() []int {
	return slices.DeleteFunc(d.Running(), func(member int) bool { return slices.Contains(d.Settings.Voters, member) })
}

// leaseWarnings returns, for each member, how often it has logged that its lease differs.
func (d *Deployment) leaseWarnings() []int {
	counts := make([]int, len(d.processes))
	for _, entry := range d.entries() {
		for member := range counts {
			if strings.Contains(entry.Msg, "lease differs") && strings.Contains(entry.line, fmt.Sprintf(`"member-%d"`, member)) {
				counts[member]++
			}
		}
	}
	return counts
}

// LengthenAndShortenLease rolls out a long lease and then a short one, and checks after each that failover follows it.
func (d *Deployment) LengthenAndShortenLease(long, short time.Duration) {
	d.t.Helper()
	// A member renews every fifth of its lease, so its death takes at least four fifths to be noticed, less any delay.
	between := long * 7 / 10
	failOver := func(lease time.Duration) time.Duration {
		d.ChangeLease(lease)
		victim := rand.N(d.Members)
		took := d.Crash(victim)
		d.t.Logf("with a lease of %v, failover took %v", lease, took.Round(time.Millisecond))
		d.Roll(victim)
		return took
	}
	assert.Greater(d.t, failOver(long), between)
	assert.Less(d.t, failOver(short), between)
}
