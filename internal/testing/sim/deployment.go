package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// A deployment is the settings that an operator may change while the group runs.
type deployment struct {
	voters, formerVoters []*machine    // each in the order of the machines
	lease                time.Duration // zero for the world's
}

func (d *deployment) configure(config *member.Config) {
	config.Voters, config.FormerVoters = addrsOf(d.voters), addrsOf(d.formerVoters)
	if d.lease != 0 {
		config.Settings.Lease = d.lease
	}
}

func addrsOf(machines []*machine) (addrs []string) {
	for _, m := range machines {
		addrs = append(addrs, m.addr)
	}
	return addrs
}

// deploy has every machine start its next process with d. It restarts none.
func (w *world) deploy(d deployment) {
	for _, p := range w.live() {
		p.laterLists = append(p.laterLists, strings.Join(addrsOf(d.voters), ", "))
	}
	w.logf("the deployment has voters %v, former voters %v and lease %v", addrsOf(d.voters), addrsOf(d.formerVoters), d.lease)
	w.deployment, w.voters = &d, len(d.voters)
	for _, m := range w.machines {
		m.deployment = w.deployment
	}
}

func (w *world) isVoter(m *machine) bool { return slices.Contains(w.deployment.voters, m) }

// hasMovedTo reports whether the Raft leader tells an operator that the given voters are in force, and will stay so.
func (w *world) hasMovedTo(voters []*machine) bool {
	return slices.ContainsFunc(w.live(), func(p *process) bool {
		if !p.member.LeadsRaft() || !p.member.Joined() || !p.serving() {
			return false
		}
		status := p.member.Voters()
		return slices.Equal(status.InForce, addrsOf(voters)) && status.ChangingTo == nil
	})
}
