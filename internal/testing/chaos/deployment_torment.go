//go:build unix && !released

package chaos

import (
	cryptorand "crypto/rand"
	"math/rand/v2"
	"time"
)

// leasesBetweenChanges is for how long a group that has been changed is struck by faults alone, up to two at a time.
const leasesBetweenChanges = 10

// TormentWhileChanging makes changes over and over for about the given time, and at least once: of the lease, of the
// voters if there are any, and in [Namespaces] of the secret. A fault strikes before each restart. Holds may be lost, but
// the group must end each change and then make progress.
func (d *Deployment) TormentWhileChanging(duration time.Duration) {
	d.t.Helper()
	var voterChanges, leaseChanges, struck int
	secrets := d.secretChanger()
	roll := func(members []int) {
		d.rollThroughFaults(members)
		struck += len(members)
	}
	for end := Now() + duration; leaseChanges == 0 || Now() < end; leaseChanges++ {
		if d.Store == "" {
			voters := rand.Perm(d.Members)[:3+rand.N(d.Members-2)]
			d.Settings.Voters, d.Settings.FormerVoters = voters, d.Settings.Voters
			secrets.nextStep(&d.Settings)
			roll(rand.Perm(len(d.processes)))
			for member := range d.processes {
				d.awaitVoters(member, voters, nil)
			}
			d.Settings.FormerVoters = nil
			voterChanges++
		}

		d.Settings.Lease = d.Lease + rand.N(d.Lease)
		secrets.nextStep(&d.Settings)
		if d.Store == "" {
			// The members that do not vote get the lease first, so that no group starts afresh with a shorter one than theirs.
			for _, member := range d.nonVoters() {
				d.restart(member)
			}
			roll(shuffled(d.Settings.Voters))
		} else {
			roll(rand.Perm(len(d.processes)))
		}

		if left := end - Now(); left > 0 {
			struck += d.strikeFor(min(left, leasesBetweenChanges*d.Lease), nobody)
		}
	}
	d.t.Logf("%d faults; %d changes of the voters, %d of the lease and %d of the secret; %s",
		struck, voterChanges, leaseChanges, secrets.steps/stepsOfASecretChange, d.tally())
}

// rollThroughFaults restarts the members in turn, each during a fault and without waiting for it to join.
func (d *Deployment) rollThroughFaults(members []int) {
	for _, member := range members {
		faults[rand.N(len(faults))].strike(d.Group, d.pickVictim())
		time.Sleep(rand.N(d.Lease / 2))
		d.restart(member)
		time.Sleep(rand.N(d.Lease))
		d.Heal()
		switch {
		case rand.N(2) == 0: // the next fault comes during the recovery
		case d.Store == "":
			// The lists of voters differ until the roll is over, so a founding may need a vote that a member does not have.
			// If the group has lost its majority, only the rest of the roll brings it back.
			time.Sleep(2 * d.Lease)
		default:
			d.AwaitJoined()
		}
	}
	d.AwaitProgress()
}

const stepsOfASecretChange = 3

// A secretChanger takes one step of a change of the secret with each roll.
type secretChanger struct {
	current string // empty if the group has none
	steps   int
}

func (d *Deployment) secretChanger() *secretChanger {
	if n, ok := d.Network.(*namespaces); ok { // a Proxy could not tell whose connection to cut under TLS
		return &secretChanger{current: string(n.secret)}
	}
	return new(secretChanger)
}

func (c *secretChanger) nextStep(s *Settings) {
	if c.current == "" {
		return
	}
	switch c.steps % stepsOfASecretChange {
	case 0:
		s.Secret, s.OtherSecret = c.current, cryptorand.Text()
	case 1:
		s.Secret, s.OtherSecret = s.OtherSecret, s.Secret
	case 2:
		c.current, s.OtherSecret = s.Secret, ""
	}
	c.steps++
}
