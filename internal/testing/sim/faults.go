package sim

import (
	"slices"
	"time"
)

// A fault is one failure that a trial injects. Most end after a random time, and the rest when the world is healed.
type fault func(*trial)

var (
	commonFaults = []fault{
		(*trial).crashOne, (*trial).crashSeveral, (*trial).leave, (*trial).pauseOne, (*trial).expireOne,
		(*trial).degradeNetwork, (*trial).cutLink, (*trial).isolateOne, (*trial).partition, (*trial).useUpTokens,
		(*trial).blockOneSender, (*trial).misdeliver, (*trial).starve, (*trial).starveReaders, (*trial).resetSome,
	}
	termFaults  = []fault{(*trial).chainHandOvers, (*trial).slowCoordinator, (*trial).strandOfficer}
	storeFaults = []fault{(*trial).slowStore, (*trial).breakCalls, (*trial).loseStore}

	// A lease needs one clock that keeps running, so no trial has both of these.
	clockFaults = []fault{(*trial).suspendOne, (*trial).stepWallClock}
)

// victim picks the machine that a fault strikes. It favours the coordinator and the deputy of a term, and members that
// hold a lock. It usually prolongs such a hold, because one that ends before the fault takes effect tests little.
func (t *trial) victim() *machine {
	if officers := t.officers(); len(officers) > 0 && t.chance(0.3) {
		return pick(t.rand, officers...).machine
	}
	holders := slices.DeleteFunc(t.live(), func(p *process) bool { return !t.judge.hasHolds(p) })
	if len(holders) == 0 || t.chance(0.3) {
		return pick(t.rand, t.machines...)
	}
	p := pick(t.rand, holders...)
	if t.chance(0.7) {
		pick(t.rand, t.judge.holdsOf(p)...).keepUntil = t.now + t.upTo(3*t.Lease)
	}
	return p.machine
}

// span returns how long a fault lasts: a moment, about as long as a lease is trusted, or longer.
func (t *trial) span() time.Duration {
	return pick(t.rand, t.upTo(t.Lease/4), t.leases(0.4)+t.upTo(t.leases(0.8)), t.upTo(3*t.Lease))
}

func (t *trial) revive(m *machine) {
	if !m.switchedOff && (m.process == nil || m.process.dead) {
		m.level = t.pickLevel(m)
		t.load.serve(t.start(m))
	}
}

func (t *trial) crash(m *machine) {
	if p := m.process; p != nil && !p.dead {
		pick(t.rand, p.crash, p.crash, p.unplug)()
		t.after(t.span(), func() { t.revive(m) })
	}
}

func (t *trial) crashOne() { t.crash(t.victim()) }

func (t *trial) crashSeveral() {
	share, spread := pick(t.rand, 0.5, 1), pick(t.rand, 0, 20*t.latency, t.Lease/4)
	for _, m := range t.machines {
		if t.chance(share) {
			t.during(t.upTo(spread), func() { t.crash(m) })
		}
	}
}

// during runs f after d, unless the faults have ended by then.
func (t *trial) during(d time.Duration, f func()) {
	t.after(d, func() {
		if !t.healed {
			f()
		}
	})
}

// running returns a victim's process, if it runs.
func (t *trial) running() (*process, bool) {
	p := t.victim().process
	return p, p != nil && !p.dead && !p.paused && !p.closing
}

func (t *trial) leave() {
	if p, ok := t.running(); ok {
		p.shutDown(t.Lease)
		t.after(t.span(), func() { t.reviveWhenStopped(p.machine) })
	}
}

// roll restarts every machine in turn at one level, as an upgrade or a rollback does.
func (t *trial) roll() {
	t.rollout = pick(t.rand, noneUpgraded, allUpgraded, allUpgraded)
	pause := t.leases(pick(t.rand, 0.02, 0.2, 0.5))
	for i, m := range t.machines {
		t.during(time.Duration(i)*pause, func() {
			if p := m.process; p != nil && !p.dead && !p.paused && !p.closing && m.level != t.pickLevel(m) {
				p.shutDown(t.Lease)
				t.reviveWhenStopped(m)
			}
		})
	}
}

func (t *trial) reviveWhenStopped(m *machine) {
	t.during(t.Lease/50, func() {
		if m.process.closing && !m.process.dead {
			t.reviveWhenStopped(m)
		}
		t.revive(m)
	})
}

// resetSome resets the connections of a process that goes on running, as a firewall or a proxy may.
func (t *trial) resetSome() {
	if p, ok := t.running(); ok {
		t.logf("the connections of %s are reset", p.addr)
		p.resetConnections()
	}
}

func (t *trial) pauseOne() {
	if p, ok := t.running(); ok {
		p.pause()
		t.after(t.span(), p.wake)
	}
}

// starve makes one process, or all, wake late for everything.
func (t *trial) starve() {
	delay, end := t.leases(pick(t.rand, 0.02, 0.1, 0.2)), t.now+2*t.span()
	for _, m := range pick(t.rand, t.machines, []*machine{t.victim()}) {
		if p := m.process; p != nil && !p.paused {
			p.stutter(delay, pick(t.rand, starvedTurn, delay/3), func() bool { return t.healed || t.now >= end })
		}
	}
}

// starveReaders has one process, or all, read packets late while most of their timers are on time. So it is in Go, which
// runs the goroutine of a timer ahead of those that are queued.
func (t *trial) starveReaders() {
	lag, span := t.leases(pick(t.rand, 0.02, 0.1, 0.2)), 2*t.span()
	for _, m := range pick(t.rand, t.machines, []*machine{t.victim()}) {
		if p := m.process; p != nil && !p.dead {
			t.logf("%s reads %v late", p.addr, lag)
			p.readLag = lag
			t.after(span, func() { p.readLag = 0 })
		}
	}
}

// lateTimers is the share of a busy process's timers whose goroutine loses its place to another, and has to queue.
const lateTimers = 0.3

// starvedTurn is how long a starved process runs between its waits. Go's scheduler has no priorities, so with G busy
// goroutines for each processor, the library's goroutines get a turn once in about G × 10 ms.
const starvedTurn = 100 * time.Microsecond

// stutter has a process stop and run in turn, until over says so. Each stop is within a tenth of the given length.
func (p *process) stutter(stopped, running time.Duration, over func() bool) {
	if p.dead || over() {
		return
	}
	w := p.world
	p.pause()
	w.after(stopped*9/10+w.upTo(stopped/5), func() {
		p.wake()
		w.after(running, func() { p.stutter(stopped, running, over) })
	})
}

func (t *trial) suspendOne() {
	if p, ok := t.running(); ok {
		p.suspend()
		t.after(t.span(), p.wake)
	}
}

func (t *trial) expireOne() {
	if p, ok := t.running(); ok {
		p.expire()
	}
}

// stepWallClock makes a machine's wall clock jump. With an embedded store the jump is small, because the store may be
// founded anew at any time, and tokens then rise only if the clocks agree within half a lease.
func (t *trial) stepWallClock() {
	m, limit := t.victim(), t.Lease/4
	if t.voters == 0 {
		limit = pick(t.rand, t.Lease, 1000*time.Hour)
	}
	m.wallOffset = t.upTo(2*limit) - limit
	t.logf("the wall clock of %s is now off by %v", m.addr, m.wallOffset)
}

func (t *trial) degradeNetwork() {
	t.network.packetFaults = packetFaults{
		loss: pick(t.rand, 0, 0.02, 0.1, 0.4), repeat: pick(t.rand, 0, 0.05, 0.3), delay: pick(t.rand, 0, 0.05, 0.3, 1),
		misdelivery: pick(t.rand, 0, 0, 0.02, 0.2), maxDelay: pick(t.rand, t.Lease/100, t.Lease/10, t.Lease/2, 2*t.Lease),
	}
	t.logf("the network's faults are %+v", t.network.packetFaults)
	t.after(2*t.span(), func() { t.network.packetFaults = packetFaults{} })
}

// misdeliver has one machine get the packets that one or all of the others address to a victim.
func (t *trial) misdeliver() {
	to, instead := t.victim(), pick(t.rand, t.machines...)
	span := pick(t.rand, t.upTo(20*t.latency), t.span())
	for _, from := range pick(t.rand, t.machines, []*machine{pick(t.rand, t.machines...)}) {
		t.network.divert(from, to, instead, span)
	}
}

// cutAll cuts the routes between two sets of machines for a while, in both directions or in one.
func (t *trial) cutAll(from, to []*machine) {
	ways, span := pick(t.rand, "both", "both", "out", "in"), t.span()+t.span()
	cut := func(a, b *machine) {
		t.network.cut(a, b)
		t.after(span, func() {
			t.logf("%s > %s is mended", a.addr, b.addr)
			delete(t.network.cuts, route{a, b})
		})
	}
	for _, a := range from {
		for _, b := range to {
			if a != b && ways != "in" {
				cut(a, b)
			}
			if a != b && ways != "out" {
				cut(b, a)
			}
		}
	}
}

func (t *trial) cutLink() {
	t.cutAll([]*machine{t.victim()}, []*machine{pick(t.rand, t.machines...)})
}

func (t *trial) isolateOne() { t.cutAll([]*machine{t.victim()}, t.machines) }

func (t *trial) partition() {
	var sides [2][]*machine
	for _, m := range t.machines {
		side := t.rand.IntN(2)
		sides[side] = append(sides[side], m)
	}
	t.cutAll(sides[0], sides[1])
}

// useUpTokens advances the Lamport time to just before a new view is needed, or to just before the tokens run out.
func (t *trial) useUpTokens() {
	t.network.advanceTime(pick[uint64](t.rand, 1<<25, 1<<26) - t.rand.Uint64N(40))
}

func (t *trial) slowStore() {
	t.store.slow, t.store.maxDelay = pick(t.rand, 0.1, 0.5, 1), t.leases(pick(t.rand, 0.1, 0.3, 0.5, 1))
	t.logf("the store's faults are %+v", t.store.callFaults)
	t.after(2*t.span(), func() { t.store.slow = 0 })
}

func (t *trial) breakCalls() {
	t.store.broken = pick(t.rand, 0.1, 0.4, 0.8)
	t.logf("the store's faults are %+v", t.store.callFaults)
	t.after(2*t.span(), func() { t.store.broken = 0 })
}

func (t *trial) loseStore() {
	machines := pick(t.rand, t.machines, []*machine{t.victim()}, []*machine{t.victim()})
	t.store.fail(pick(t.rand, refusing, hanging), machines...)
	t.after(t.span(), func() {
		for _, m := range machines {
			delete(t.store.outages, m)
		}
	})
}
