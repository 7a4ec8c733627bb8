package sim

import (
	"slices"
	"time"
)

// An operator changes a running group as docs/operations.md says, by restarting one member at a time. In a calm every step
// must succeed, and the judge sees to it that nobody else loses a hold. Among faults the operator goes on regardless, and
// keeps only the rules that safety needs.
type operator struct {
	*world
	revive  func(*machine)
	strike  func()        // injects a fault; nil in a calm
	slowest time.Duration // the longest lease that any process has had
}

// The operator's deeds that a long run of seeds must reach.
const (
	rolledWithVoterDead = "a roll with a voter dead"
	deadVoterReplaced   = "a dead voter replaced by another address"
	votersAdded         = "a move to more voters"
	votersRemoved       = "a move to fewer voters"
	noVoterKept         = "a move that keeps no voter"
	moveRolledBack      = "a move rolled back"
	leaseChanged        = "a change of the lease"
	leaseCapped         = "a lease longer than every voter's"
)

var operatorPaths = []string{
	rolledWithVoterDead, deadVoterReplaced, votersAdded, votersRemoved, noVoterKept, moveRolledBack, leaseChanged, leaseCapped,
}

// maybeOperate makes one change in some seeds. Afterwards every process has the world's lease and one list of voters.
func (t *trial) maybeOperate(strike func()) {
	o := &operator{world: t.world, revive: t.revive, strike: strike, slowest: t.Lease}
	upgraded := t.rollout == allUpgraded && !slices.ContainsFunc(t.live(), func(p *process) bool { return p.released })
	var changes []func()
	if upgraded && !t.clientsTakeLease { // such a client would keep the longer lease
		changes = append(changes, func() { o.changeLeaseAndBack(pick[time.Duration](t.rand, 2, 4, 6) * t.Lease) })
	}
	// A sole voter cannot be restarted without a new group, and released voters do not take their votes with them.
	if t.voters > 0 && (strike != nil || t.voters > 1 && upgraded) {
		changes = append(changes, o.rollWithVotersDead)
		if upgraded {
			changes = append(changes, o.changeVotersAtRandom, o.changeVotersAtRandom, o.changeVotersAtRandom, o.rollBackAtRandom)
		}
	}
	chance := 0.1
	if t.voters > 0 && upgraded {
		chance = 0.6
	}
	if len(changes) > 0 && (strike != nil || t.voters != 1) && t.chance(chance) {
		pick(t.rand, changes...)()
	}
}

func (o *operator) calm() bool { return o.strike == nil }

// await waits for at most so many of the longest leases. In a calm the condition must come to hold.
func (o *operator) await(leases time.Duration, what string, condition func() bool) bool {
	held := o.poll(leases*o.slowest, func() bool {
		if o.calm() && o.slowest == o.Lease {
			o.judge.checkProgress()
		}
		return condition()
	})
	if !held && o.calm() {
		o.failf("Liveness: the operator has waited in vain for %s: %s", what, o.obstacles())
	}
	return held
}

// stop has the application on a machine finish its work and close its member. Nothing starts there until start.
func (o *operator) stop(m *machine) {
	m.switchedOff = true
	p := m.process
	if p == nil || p.dead {
		return
	}
	if !o.calm() && o.chance(0.3) {
		o.after(o.upTo(pick(o.rand, 20*o.latency, o.Lease)), o.strike)
	}
	if o.calm() && p.isLastServerOfClients() {
		o.judge.unserved = absence{from: o.now, until: never}
	}
	o.judge.disturb(3 * o.slowest)
	p.shutDown(2 * o.slowest)
	stopped := o.await(2, m.addr+" to stop", func() bool {
		for _, r := range o.judge.unfinished() {
			if r.process == p && p.closing && !p.paused {
				r.release()
			}
		}
		return p.dead
	})
	if !stopped {
		p.crash()
	}
}

func (o *operator) start(m *machine) {
	m.switchedOff = false
	o.revive(m)
	if o.calm() || o.chance(0.8) {
		joined := func() bool { return m.process.member.Joined() }
		if m.client && o.balancerHasSilentTarget() {
			o.poll(silentPatience, func() bool { return joined() || len(m.process.relays()) > 0 })
		}
		o.await(2, m.addr+" to join", joined)
		if !m.client && !m.witness {
			o.judge.unserved.until = min(o.judge.unserved.until, o.now)
		}
	}
}

// roll restarts the given machines in turn, apart from those that are switched off.
func (o *operator) roll(machines []*machine) {
	for _, m := range machines {
		if !m.switchedOff {
			o.stop(m)
			o.start(m)
		}
	}
}

// shuffled returns the machines in use that pass test, in a random order.
func (o *operator) shuffled(test func(*machine) bool) []*machine {
	machines := slices.DeleteFunc(slices.Clone(o.machines), func(m *machine) bool { return m.switchedOff || !test(m) })
	o.rand.Shuffle(len(machines), func(i, j int) { machines[i], machines[j] = machines[j], machines[i] })
	return machines
}

func anyMachine(*machine) bool { return true }

// killVoters ends at most count voters for the time being. It spares a majority, and a member that locks.
func (o *operator) killVoters(count int) (dead []*machine) {
	for _, m := range o.shuffled(o.isVoter)[:min(count, (o.voters-1)/2)] {
		if len(o.shuffled(func(other *machine) bool { return other != m && !other.witness && !other.client })) == 0 {
			continue
		}
		if m.switchedOff, dead = true, append(dead, m); m.process != nil && !m.process.dead {
			pick(o.rand, m.process.crash, m.process.unplug)()
		}
		o.await(3, "the group to go on without "+m.addr, o.settled)
		o.run(4 * o.judge.reach()) // for the hand-over, as the judge allows a waiter the time for only one death
	}
	return dead
}

func (o *operator) rollWithVotersDead() {
	dead := o.killVoters(2)
	for range 2 {
		o.roll(o.shuffled(o.isVoter))
	}
	for _, m := range dead {
		o.start(m)
		o.judge.seen[rolledWithVoterDead]++
	}
}

// randomVoters returns another list than the present one, without the machines that are switched off. The machines that
// it adds to the world have no process yet.
func (o *operator) randomVoters() []*machine {
	size := pick(o.rand, 2, 3, 3, 3, 5, 5)
	if !o.calm() && o.chance(0.1) {
		size = 1
	}
	var voters []*machine
	if o.chance(0.8) {
		voters = o.shuffled(o.isVoter)
		voters = voters[:min(size, len(voters))]
	}
	if len(voters) == size && size == o.voters {
		voters = voters[1:]
	}
	others := o.shuffled(func(m *machine) bool { return !o.isVoter(m) && !m.client })
	for len(voters) < size {
		if len(others) == 0 || o.chance(0.3) {
			m := o.addMachine()
			m.switchedOff, others = true, append(others, m)
		}
		voters, others = append(voters, others[len(others)-1]), others[:len(others)-1]
	}
	slices.SortFunc(voters, func(a, b *machine) int { return a.index - b.index })
	return voters
}

func (o *operator) changeVotersAtRandom() {
	dead := o.killVoters(o.rand.IntN(2))
	from := o.deployment.voters
	to := o.randomVoters()
	o.changeVoters(to, dead)
	switch {
	case !slices.ContainsFunc(from, o.isVoter):
		o.judge.seen[noVoterKept]++
	case len(to) > len(from):
		o.judge.seen[votersAdded]++
	case len(to) < len(from):
		o.judge.seen[votersRemoved]++
	case len(dead) > 0:
		o.judge.seen[deadVoterReplaced]++
	}
}

// changeVoters makes both rolls. The dead are voters of the present list that are not in the next.
func (o *operator) changeVoters(to, dead []*machine) {
	o.rollUpTo(len(o.machines), to, o.deployment.voters)
	o.finishChange(dead)
}

// rollUpTo deploys both lists, and restarts at most count machines with them, of which some may be new.
func (o *operator) rollUpTo(count int, to, from []*machine) {
	o.deploy(deployment{voters: to, formerVoters: from})
	order := append(o.shuffled(anyMachine), slices.DeleteFunc(slices.Clone(to), func(m *machine) bool { return !m.switchedOff })...)
	o.rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	for _, m := range order[:min(count, len(order))] {
		o.stop(m)
		o.start(m)
	}
}

// finishChange waits for the group to move, and then drops the former list.
func (o *operator) finishChange(dead []*machine) {
	to := o.deployment.voters
	moved := func() bool { return o.hasMovedTo(to) }
	if !o.await(4, "the move", moved) {
		// The faults have cost the group its majority, so it needs every voter of both lists.
		for _, m := range dead {
			o.start(m)
		}
		if !o.await(20, "the move", moved) {
			o.failf("Liveness: the group does not move to %v: %s", addrsOf(to), o.obstacles())
		}
	}
	o.dropFormerVoters()
}

// dropFormerVoters restarts every machine with one list. Witnesses that do not vote any more are switched off.
func (o *operator) dropFormerVoters() {
	o.deploy(deployment{voters: o.deployment.voters})
	for _, m := range o.shuffled(anyMachine) {
		if o.stop(m); !m.witness || o.isVoter(m) {
			o.start(m)
		}
	}
}

// rollBackAtRandom gives up a change half way. The group may have moved by then, so going back is a change of its own.
func (o *operator) rollBackAtRandom() {
	from := o.deployment.voters
	to := o.randomVoters()
	o.rollUpTo(1+o.rand.IntN(len(o.machines)), to, from)
	o.deploy(deployment{voters: from, formerVoters: to})
	unstarted := slices.DeleteFunc(slices.Clone(to), func(m *machine) bool { return !m.switchedOff })
	o.roll(o.shuffled(anyMachine))
	o.finishChange(unstarted)
	o.judge.seen[moveRolledBack]++
}

// changeLeaseAndBack rolls some or all of the machines to a longer lease, and then all back to the world's.
func (o *operator) changeLeaseAndBack(longer time.Duration) {
	usual := o.deployment
	lengthened := &deployment{voters: usual.voters, lease: longer}
	o.slowest = longer
	order := o.shuffled(anyMachine)
	order = order[:pick(o.rand, len(order), 1+o.rand.IntN(len(order)))]
	for _, m := range order {
		m.deployment = lengthened
		o.roll([]*machine{m})
	}
	if o.voters > 0 && !slices.ContainsFunc(order, o.isVoter) {
		o.judge.seen[leaseCapped]++
	}
	if !o.calm() {
		o.after(o.upTo(o.Lease), o.strike)
	}
	o.run(o.upTo(longer))

	// A group must not start afresh with a shorter lease while a longer one is trusted. Faults could make it, so among
	// them the voters go last, and the last one stays off until no process that has stopped would trust its lease.
	order = o.shuffled(func(m *machine) bool { return m.deployment == lengthened })
	if !o.calm() {
		order = append(slices.DeleteFunc(slices.Clone(order), o.isVoter), slices.DeleteFunc(order, func(m *machine) bool { return !o.isVoter(m) })...)
	}
	for i, m := range order {
		o.stop(m)
		if !o.calm() && i == len(order)-1 {
			o.run(longer)
		}
		m.deployment = usual
		o.start(m)
	}
	o.judge.seen[leaseChanged]++
}
