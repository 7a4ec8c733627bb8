//go:build unix && !released

package chaos

import (
	"math/rand/v2"
	"time"
)

// TormentWhileChanging changes the voters and the lease over and over for about the given time, and at least once. A
// fault strikes before each restart. Holds may be lost, but the group must end each change and then make progress.
func (d *Deployment) TormentWhileChanging(duration time.Duration) {
	d.t.Helper()
	changes := 0
	for end := Now() + duration; changes == 0 || Now() < end; changes++ {
		voters := rand.Perm(d.Members)[:3+rand.N(d.Members-2)]
		d.Settings.Voters, d.Settings.FormerVoters = voters, d.Settings.Voters
		d.rollThroughFaults(rand.Perm(d.Members))
		for member := range d.Members {
			d.awaitVoters(member, voters, nil)
		}

		// The members that do not vote get the lease first, so that no group starts afresh with a shorter one than theirs.
		d.Settings.FormerVoters = nil
		d.Settings.Lease = d.Lease + rand.N(d.Lease)
		for _, member := range d.nonVoters() {
			d.restart(member)
		}
		d.rollThroughFaults(shuffled(voters))
	}
	d.t.Logf("%d changes of the voters and the lease; %d holds", changes, len(d.History()))
}

// rollThroughFaults restarts the members in turn, each during a fault and without waiting for it to join.
func (d *Deployment) rollThroughFaults(members []int) {
	for _, member := range members {
		faults[rand.N(len(faults))].strike(d.Group, d.pickVictim())
		time.Sleep(rand.N(d.Lease / 2))
		d.restart(member)
		time.Sleep(rand.N(d.Lease))
		d.Heal()
		if rand.N(2) == 0 { // or else the next fault comes during the recovery
			d.AwaitJoined()
		}
	}
	d.AwaitProgress()
}
