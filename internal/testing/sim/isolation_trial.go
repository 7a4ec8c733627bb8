package sim

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/membership"
)

// failOne checks Isolation. After a few quiet leases one member crashes, pauses or is cut off, and another may join or
// leave. The others meanwhile contend for names of their own, besides those of the workload.
func (t *trial) failOne() {
	if !t.promisesIsolation() {
		return
	}
	quiet := quietLeases * t.Lease
	if t.oustings() > 2 {
		quiet = max(quiet, t.judge.calmSince+atMost(quietLeasesAfterOustings*t.Lease)-t.now)
	}
	t.watch(quiet, func() bool { return false })
	if !t.watch(3*t.Lease, t.settled) {
		t.failf("Liveness: the group does not stay together: %s", t.obstacles())
	}
	victim := t.victim().process
	if victim == nil || victim.dead || victim.isVoter() && t.runningVoters()-1 <= t.voters/2 {
		return
	}
	if slices.ContainsFunc(t.liveClients(), func(p *process) bool { return p.reachesOnly(victim) }) {
		return // that client would fail too
	}
	bystanders := &workload{names: []string{"x", "y", "z"}, callers: 1, hold: t.Lease / 50, think: t.Lease / 8, shared: 0.2, try: 0.3}
	for _, p := range t.live() {
		if p != victim {
			bystanders.serve(p)
		}
	}
	t.run(t.upTo(t.Lease / 5))

	t.judge.expectIsolation(victim)
	failures := []func(){victim.crash, victim.unplug, victim.pause}
	if len(t.servers()) > 2 || victim.client { // of two members, neither can tell which is the one that is cut off
		failures = append(failures, func() { t.network.isolate(victim.machine) })
	}
	pick(t.rand, failures...)()
	t.watch(t.upTo(t.Lease), func() bool { return false })
	switch p := pick(t.rand, t.live()...); t.rand.IntN(4) {
	case 0:
		m := t.addMachine()
		if len(t.network.cuts) > 0 {
			t.network.sever(m, victim.machine)
		}
		t.revive(m)
	case 1:
		if p != victim && !p.isVoter() && (p.client || len(t.servers()) > 3) {
			p.shutDown(t.Lease)
		}
	}
	t.watch(t.Lease/2+t.upTo(t.Lease), func() bool { return false })

	bystanders.stopped = true
	t.judge.endCalm()
	t.regroup()
}

// Isolation assumes that the last failure is some leases ago. After a run of members have lost their offices, the group
// stays more patient with a silent one for longer.
const (
	quietLeases              = 3
	quietLeasesAfterOustings = 8
)

// oustings returns how often a member has lost its office against its will, or somewhat more.
func (w *world) oustings() (count uint64) {
	for _, p := range w.processes {
		c := p.member.Counters().Membership
		count += c.TermsForSilence + c.TermsForReset + c.TermsForSlowness + c.DeputiesDropped
	}
	return count
}

func (w *world) promisesIsolation() bool {
	return w.Algorithm == catalog.Centralized && len(w.servers()) > 1 &&
		!slices.ContainsFunc(w.live(), func(p *process) bool { return p.level < membership.TermsLevel })
}

func (w *world) runningVoters() int {
	return len(slices.DeleteFunc(w.live(), func(p *process) bool { return !p.isVoter() }))
}
