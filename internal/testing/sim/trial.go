package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/wire"
)

var algorithms = []catalog.Algorithm{catalog.Centralized, catalog.TokenRing, catalog.RicartAgrawala, catalog.Maekawa}

// A trial is the run of one seed: faults, recovery, a calm with members coming and going, under terms the failure of one
// member, and rest.
type trial struct {
	*world
	load    *workload
	rollout rollout
	healed  bool
}

// A rollout says at which level processes start.
type rollout int

const (
	noneUpgraded rollout = iota
	someUpgraded
	allButWitnessesUpgraded
	allUpgraded
)

func (t *trial) pickLevel(m *machine) int {
	switch {
	case m.client:
		return membership.TermsLevel
	case t.rollout == noneUpgraded, t.rollout == someUpgraded && t.chance(0.3),
		t.rollout == allButWitnessesUpgraded && m.witness:
		return membership.BaseLevel
	default:
		return membership.TermsLevel
	}
}

// runSeed returns how often the seed took each rare path, and what went wrong.
func runSeed(seed uint64, trace io.Writer) (paths map[string]uint64, err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("seed %d %s", seed, v)
		default:
			err = fmt.Errorf("seed %d: panic: %v\n%s", seed, v, debug.Stack())
		}
	}()
	t := &trial{world: newWorld(setupOf(seed), seed, trace)}
	t.load = t.randomWorkload()
	t.rollout = pick(t.rand, noneUpgraded, someUpgraded, someUpgraded, allButWitnessesUpgraded, allButWitnessesUpgraded,
		allUpgraded, allUpgraded, allUpgraded)
	if t.clients > 0 && (t.rollout == noneUpgraded || t.rollout == someUpgraded && t.chance(0.5)) {
		t.rollout = allUpgraded
	}
	t.logf("seed %d: %+v", seed, t.setup)
	t.logf("workload: %+v", *t.load)
	t.injectFaults()
	t.regroup()
	t.maybeOperate(nil)
	t.joinLeaveOrDie()
	t.failOne()
	t.rest()
	t.checkLogs()
	return t.rarePaths(), nil
}

func setupOf(seed uint64) setup {
	r := rand.New(rand.NewPCG(seed, 0))
	s := setup{
		Settings: member.Settings{
			Algorithm: pick(r, catalog.Centralized, pick(r, algorithms...), pick(r, algorithms...)), Election: pick(r, election.Bully, election.Ring),
			Lease: pick(r, time.Second, 2*time.Second, 5*time.Second), NoCache: r.IntN(3) == 0,
		},
		voters: pick(r, 0, 0, 0, 0, 0, 0, 1, 2, 3, 3, 3, 3, 5), drift: r.IntN(4) > 0,
		flushDelay: pick(r, 0, 0, 200*time.Microsecond), topPriority: pick(r, 0, 2),
	}
	s.size = max(s.voters, pick(r, 2, 3, 3, 4, 4, 5, 5, 6, 7))
	if s.voters > 0 && r.IntN(3) == 0 {
		s.witnesses = min(1+r.IntN(s.voters), s.size-2)
	}
	s.latency = pick(r, 50*time.Microsecond, 300*time.Microsecond, s.Lease/1000)
	s.jitter = pick(r, 0, s.latency, 2*s.latency)
	if r.IntN(3) == 0 {
		s.lowerLimits(r)
	}
	if s.Algorithm == catalog.Centralized && r.IntN(5) < 2 {
		s.size = max(s.voters, min(s.size, 4), s.witnesses+2)
		s.clients, s.clientsTakeLease = pick(r, 1, 2, 2, 3), r.IntN(2) == 0
		s.access = pick(r, throughBalancer, throughBalancer, throughBlindBalancer, direct)
	}
	return s
}

// randomWorkload leaves out each option in half the seeds, because an option that is always used can hide the bugs of
// another.
func (t *trial) randomWorkload() *workload {
	r := t.rand
	some := func() float64 { return pick(r, 0, 0, 0.15, 0.5) }
	return &workload{
		names: []string{"a", "b", "c", "d"}[:pick(r, 1, 1, 2, 3, 4)], callers: pick(r, 1, 1, 2, 3),
		hold: t.Lease / pick[time.Duration](r, 4, 10, 40), think: t.Lease / pick[time.Duration](r, 1, 3, 6),
		shared: pick(r, 0, 0.3, 0.8), also: some(), try: some(), maxWait: some(), minHold: some(), cancel: some(),
		longHold: pick(r, 0, 0.02, 0.1), forgetful: some(),
		semaphore: some(), slots: pick(r, []int{1}, []int{2}, []int{3}, []int{1, 2, 4}), maxHold: some(), note: some(),
		watch: pick(r, 0, 0.5), revoke: pick(r, 0, 0.5),
	}
}

// injectFaults starts the group, and strikes it with a few kinds of fault.
func (t *trial) injectFaults() {
	for _, m := range t.machines {
		m.wallOffset = t.upTo(t.Lease/2) - t.Lease/4
		t.after(t.upTo(pick(t.rand, 0, t.Lease/10, t.Lease/2)), func() { t.revive(m) })
	}
	if t.chance(0.85) {
		t.poll(2*t.Lease, func() bool { return t.judge.grants > 1 })
	}
	all := append(slices.Clone(commonFaults), pick(t.rand, clockFaults...))
	if t.voters == 0 {
		all = slices.Concat(all, storeFaults, storeFaults)
	}
	kinds := make([]fault, 2+t.rand.IntN(5))
	for i := range kinds {
		kinds[i] = pick(t.rand, all...)
	}
	if t.Algorithm == catalog.Centralized && t.rollout != noneUpgraded {
		kinds = append(kinds, pick(t.rand, termFaults...))
	}
	if t.clients > 0 {
		kinds = append(kinds, pick(t.rand, clientFaults...), pick(t.rand, clientFaults...))
	}
	if t.rollout == someUpgraded {
		kinds = append(kinds, (*trial).roll)
	}
	length := t.leases(2) + t.upTo(t.leases(4))
	strike := func() { t.during(0, func() { pick(t.rand, kinds...)(t) }) }
	for range 2 + t.rand.IntN(12) {
		t.after(t.upTo(length), strike)
	}
	t.maybeOperate(strike)
	t.run(length + t.upTo(t.Lease))
}

// regroup ends the faults. The group must then settle by itself, and stay settled until every delayed packet and call
// has arrived. Then a calm begins.
func (t *trial) regroup() {
	t.healed, t.network.intercept = true, nil
	t.heal()
	t.maybeDismissClients()
	for _, p := range t.live() {
		p.wake()
		p.unblockSend()
		p.readLag = 0
	}
	calmAt := max(t.now+t.Lease, t.network.delayedUntil)
	together := func() bool {
		for _, m := range t.machines {
			t.revive(m)
		}
		if !t.settled() {
			calmAt = max(calmAt, t.now+t.Lease/4)
		}
		return t.now >= calmAt
	}
	if !t.poll(12*t.Lease, together) { // a member that has often resigned stays away for eight leases
		t.failf("Liveness: the group has not come together: %s", t.obstacles())
	}
	t.judge.beCalm()
}

func (w *world) obstacles() (text string) {
	for _, p := range w.live() {
		if !p.serving() || !p.member.Joined() {
			text += fmt.Sprintf("%s: %v; ", p.addr, p.member.Obstacle())
		}
	}
	return text
}

// joinLeaveOrDie runs the workload in the calm, while one member may join, leave or die.
func (t *trial) joinLeaveOrDie() {
	t.watch(t.Lease/2+t.upTo(t.Lease/2), func() bool { return false })
	p := pick(t.rand, t.live()...)
	switch change := t.rand.IntN(4); {
	case change == 0 && len(t.liveClients()) > 0 && t.chance(0.5):
		t.revive(t.addClient())
	case change == 0:
		t.revive(t.addMachine())
	case p.isVoter() && t.voters < 3: // the store would stop
	case p.isLastServerOfClients(): // the operator has retired the others, and clients cannot lock through witnesses
	case change == 1:
		t.judge.disturb(3 * t.Lease)
		p.shutDown(t.Lease)
	case change == 2:
		p.crash()
	}
	t.watch(t.Lease/2, func() bool { return false })
	if !t.watch(3*t.Lease, t.settled) {
		t.failf("Liveness: the group has not come together again: %s", t.obstacles())
	}
}

// watch is poll, with the check that waiters are served.
func (t *trial) watch(limit time.Duration, condition func() bool) bool {
	return t.poll(limit, func() bool {
		t.judge.checkProgress()
		t.judge.checkSlotWaiters()
		t.judge.checkInquiries()
		t.judge.checkIsolatedWaiters()
		return condition()
	})
}

// rest stops the workload. Every request must end, and then nothing may be left of any lock.
func (t *trial) rest() {
	t.load.stopped = true
	patience := 3*t.Lease + time.Duration(len(t.judge.unfinished()))*3*t.load.hold
	finished := func() bool {
		for _, r := range t.judge.unfinished() {
			if r.lost() {
				r.release()
			}
		}
		return t.judge.unfinished() == nil && len(t.judge.inquiries) == 0
	}
	if !t.watch(patience, finished) {
		t.failf("Liveness: %v never end", t.judge.unfinished())
	}
	t.awaitRest(3 * t.load.hold)
}

// awaitRest waits a second for the caches to empty, and checks that no member remembers a name or sends a lock packet.
// It does not stop as soon as the last name is forgotten, because an acknowledgement is still due then.
func (w *world) awaitRest(minHold time.Duration) {
	checkForgotten := func() {
		for _, p := range w.live() {
			if !p.member.Idle() {
				w.failf("Rest: %s still remembers a name", p.addr)
			}
		}
	}
	w.run(atMost(minHold + time.Second))
	checkForgotten()
	for newViews := 0; ; newViews++ {
		start, before := w.now, w.network.sent[wire.Locks]
		w.run(w.Lease / 10) // longer than the pause between repeats
		checkForgotten()
		sent := w.network.sent[wire.Locks] - before
		if sent == 0 {
			return
		}
		// A member with a higher Priority may take over at any time, and that hand-over sends a few packets.
		if w.judge.steadyAt < start || newViews == 2 {
			w.failf("Rest: %d lock packets are still sent", sent)
		}
	}
}

// checkLogs checks that no member has found fault with what another sent it, or with its settings. Only the embedded
// store may complain, and only where packets for another machine have arrived. A process of level 1 may also complain
// of the clients' traffic, which it does not know.
func (w *world) checkLogs() {
	shrunk := slices.ContainsFunc(w.processes, func(p *process) bool { return p.member.Counters().Raft.ShrinksProposed > 0 })
	for _, p := range w.processes {
		complaints := slices.DeleteFunc(slices.Clone(p.complaints), func(line string) bool {
			return p.getsStrays && strings.Contains(line, "refused a message") && strings.Contains(line, "embedded store: ") ||
				p.released && shrunk && isAboutShortRoster(line) ||
				p.released && w.clients > 0 && strings.Contains(line, "its Group, Lease or Voters differ")
		})
		// A client is rightly refused for as long as it finds only witnesses, or members of level 1.
		if len(complaints) > 0 || p.member.Refusal() != nil && (!p.client || !p.dead) && !p.wasRefusedAsOutdated() {
			w.failf("%s has logged %q, and its refusal is %v", p.addr, complaints, p.member.Refusal())
		}
	}
}

// wasRefusedAsOutdated reports whether the group moved to a list that the process could not know, before it had joined.
// Such a process is rightly refused, and the operator has restarted it since.
func (p *process) wasRefusedAsOutdated() bool {
	return p.dead && slices.ContainsFunc(p.laterLists, func(list string) bool {
		return strings.Contains(p.member.Refusal().Error(), fmt.Sprintf("and %q there", list))
	})
}

// isAboutShortRoster reports whether a released voter has refused a roster that has shrunk. It can be sent one if the
// leader has not heard it for a lease. It then starts afresh, and is admitted again. If the shrink needed its vote, that
// is never completed.
func isAboutShortRoster(line string) bool {
	return strings.Contains(line, "does not leave one voter at each address") || strings.Contains(line, "embedded store: ") &&
		strings.Contains(line, "its snapshot")
}
