package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// The judge sees to it that no two holds share a slot, and that each slot's tokens rise.

func oneOf(slots int) engine.Options    { return engine.Options{Slots: slots} }
func tryOneOf(slots int) engine.Options { return engine.Options{Slots: slots, Limited: true} }

func countHeld(requests []*request) (held int) {
	for _, r := range requests {
		if r.held() {
			held++
		}
	}
	return held
}

// fill takes every slot of the semaphore "api" at one member.
func (g *group) fill(p *process, slots int) []*request {
	g.t.Helper()
	holds := make([]*request, slots)
	for i := range holds {
		holds[i] = g.take(p, "api", oneOf(slots))
	}
	return holds
}

func TestTwentyFourCallersKeepFourSlotsBusyAndWaitAboutEqually(t *testing.T) {
	const callers, slots, work = 24, 4, 20 * time.Millisecond
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		members, span := g.lockers(), 2*g.Lease
		turns := make([]int, callers)
		var busy, longestWait time.Duration
		var call func(caller int)
		call = func(caller int) {
			p := members[caller%len(members)]
			r := p.acquire("api", oneOf(slots))
			r.onAnswer = func() {
				longestWait = max(longestWait, r.answeredAt-r.askedAt)
				p.after(work/2+g.upTo(work), func() {
					turns[caller]++
					busy += g.now - r.answeredAt
					r.release()
					call(caller)
				})
			}
		}
		for caller := range callers {
			call(caller)
		}
		g.run(span)

		used := float64(busy) / float64(slots*span)
		g.t.Logf("the slots are %.1f%% busy; %d to %d turns each; the longest wait is %v",
			100*used, slices.Min(turns), slices.Max(turns), longestWait)
		g.GreaterOrEqual(used, 0.9)
		g.InEpsilon(slices.Max(turns), slices.Min(turns), 0.15, "turns")
		g.Less(longestWait, 2*callers/slots*work, "twice the time in which everybody has a turn")
	})
}

func TestOfEightSimultaneousTriesOnThreeFreeSlotsExactlyThreeWin(t *testing.T) {
	sweep(t, outside(4), 10, func(g *group, phase float64) {
		g.judge.beCalm()
		members := g.lockers()[:1+int(phase*4)]
		tries := make([]*request, 8)
		for i := range tries {
			tries[i] = members[i%len(members)].acquire("api", tryOneOf(3))
		}
		g.await(promptly, func() bool { return !slices.ContainsFunc(tries, (*request).waiting) })
		g.Equal(3, countHeld(tries))
	})
}

func TestADeadMembersSlotsComeBack(t *testing.T) {
	script(t, outside(4), func(g *group) {
		g.judge.beCalm()
		victim := g.at(1)
		g.fill(victim, 3)
		var waiters []*request
		for _, p := range g.running(victim) {
			waiters = append(waiters, g.queue(p, "api", oneOf(3)))
		}
		victim.crash()
		g.await(2, func() bool { return countHeld(waiters) == 3 })
	})
}

func TestAFreeSlotIsTakenWhileADeadMemberHasTheOthers(t *testing.T) {
	termsScript(t, outside(4), func(g *group) {
		victim := g.ordinary()
		p := g.ordinary(victim)
		holds := g.fill(victim, 4)
		holds[3].release()
		g.run(time.Second) // until it is not cached
		victim.unplug()
		g.await(0.1, p.acquire("api", oneOf(4)).held)
	})
}

func TestAWaiterGetsWhicheverSlotComesFree(t *testing.T) {
	const slots = 5
	sweep(t, outside(3), slots, func(g *group, phase float64) {
		g.judge.beCalm()
		freed := g.fill(g.at(1), slots)[int(phase*slots)]
		waiter := g.queue(g.at(2), "api", oneOf(slots))
		g.run(g.Lease / 10)
		g.handOn(freed, waiter)
		g.Equal(freed.names, waiter.names)
	})
}

func TestMembersThatGiveDifferentSizesShareTheLowerSlots(t *testing.T) {
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		small, large := g.at(1), g.at(2)
		lower := g.fill(small, 2)
		upper := g.take(large, "api", oneOf(3))
		g.Equal(2, upper.inner.Slot())

		waiter := g.queue(small, "api", oneOf(2))
		upper.release()
		g.run(g.Lease / 10)
		g.handOn(lower[0], waiter)
	})
}

func TestASlotOfALargeSemaphoreWithRoomToSpareCostsAFewPackets(t *testing.T) {
	const slots, acquires = 1000, 90
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		members := g.lockers()
		packetsForEach := func(acquire func(p *process, i int)) float64 {
			before := g.network.sent[wire.Locks]
			for i := range acquires {
				acquire(members[i%len(members)], i)
				g.run(g.judge.reach())
			}
			return float64(g.network.sent[wire.Locks]-before) / acquires
		}
		ofALock := packetsForEach(func(p *process, i int) { g.hold(p, string(rune('a'+i))) })
		ofASlot := packetsForEach(func(p *process, _ int) { g.take(p, "api", oneOf(slots)) })
		g.t.Logf("%.1f packets for a slot, and %.1f for a free lock", ofASlot, ofALock)
		g.Less(ofASlot, 6*ofALock)
	})
}
