package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Each test here is one way in which terms, the deputy or a stand-in could go wrong. Most arrange for a name to be held
// where the new coordinator cannot see it, and leave it to the judge to catch a second holder.

// strand leaves some members in their present view, with their leases. They reach each other, and nobody else.
func (g *group) strand(members ...*process) {
	for _, p := range members {
		g.store.blind[p.machine] = true
		for _, m := range g.machines {
			if !slices.Contains(members, m.process) {
				g.network.sever(p.machine, m)
			}
		}
	}
}

// rescue ends strand for all but the given members.
func (g *group) rescue(except ...*process) {
	g.heal()
	g.strand(except...)
}

// dropLockPackets loses the lock packets of one route. Heartbeats go on.
func (g *group) dropLockPackets(from, to *process) {
	g.network.intercept = func(p *packet) bool {
		return p.channel() != wire.Locks || p.from != from.machine || p.to != to.machine
	}
}

// awaitNewTerm waits until a member has read the view of another term than its present one.
func (g *group) awaitNewTerm(p *process, leases float64) {
	g.t.Helper()
	old := p.term().ID
	g.await(leases, func() bool { return p.term().ID != old && p.term().ID != 0 })
}

func TestADeposedCoordinatorThatLocksFromItsCacheKeepsOthersOutUntilItsLeaseIsOver(t *testing.T) {
	termsScript(t, outside(5), func(g *group) {
		old, other := g.coordinator(), g.ordinary()
		for range 10 {
			g.hold(old, "cached").release()
		}
		g.strand(old)
		var last *request
		for range 15 {
			last = g.hold(old, "cached")
			last.release()
			g.run(g.Lease / 50)
		}
		g.hold(other, "free")
		waiter := g.queue(other, "cached", exclusive)
		last = g.hold(old, "cached")

		g.store.fail(hanging, old.machine)
		g.await(2, waiter.held)
		g.True(last.lost())
		g.Greater(waiter.token, last.token)
	})
}

func TestATermDoesNotOpenWhileAMemberMayTakeGrantsFromTheDeposedCoordinator(t *testing.T) {
	termsScript(t, outside(5), func(g *group) {
		old, behind := g.coordinator(), g.ordinary()
		other := g.ordinary(behind)
		g.strand(old, behind)
		g.awaitNewTerm(other, 0.3)
		free := other.lock("free")
		g.run(g.Lease / 10)
		hold := g.hold(behind, "a")
		waiter := g.queue(other, "a", exclusive)
		g.True(free.waiting())

		g.rescue(old)
		g.await(0.3, free.held)
		g.handOn(hold, waiter)
	})
}

func TestTheCoordinatorDoesNotUseAGrantWhoseNoteWasLost(t *testing.T) {
	termsScript(t, outside(5), func(g *group) {
		old, other := g.coordinator(), g.ordinary()
		g.dropLockPackets(old, g.deputy())
		own := g.queue(old, "a", exclusive)
		g.strand(old)
		g.awaitNewTerm(other, 0.3)
		hold := other.lock("a")
		g.await(0.1, hold.held)

		g.network.intercept = nil
		g.rescue()
		g.settle(1)
		g.handOn(hold, own)
	})
}

func TestOfADeputyAndACoordinatorThatReplaceEachOtherTheFirstWriterWins(t *testing.T) {
	for name, deputyFirst := range map[string]bool{"the deputy": true, "the coordinator": false} {
		t.Run(name, func(t *testing.T) {
			termsScript(t, outside(5), func(g *group) {
				coordinator, deputy, other := g.coordinator(), g.deputy(), g.ordinary()
				holds := []*request{g.hold(coordinator, "a"), g.hold(deputy, "b")}
				before, decidedAt, writers := other.term(), g.now+g.Lease/4, map[*process]bool{}
				g.store.intercept = func(p *process, c storecall.Call, f *fate) {
					if isViewWrite(c) && g.now < decidedAt {
						writers[p], f.effectAt = true, decidedAt-g.now
						if (p == deputy) != deputyFirst {
							f.effectAt += time.Microsecond
						}
						f.answerAt = f.effectAt + g.latency
					}
				}
				g.network.sever(coordinator.machine, deputy.machine)
				g.run(decidedAt - g.now)
				g.Equal(map[*process]bool{coordinator: true, deputy: true}, writers)

				g.heal()
				g.run(g.Lease / 10)
				for _, p := range g.lockers() {
					g.Equal(deputyFirst, p.term().ID != before.ID, "%s is in a new term", p.addr)
					g.hold(p, "free").release()
				}
				for _, hold := range holds {
					g.handOn(hold, g.queue(other, hold.names[0], exclusive))
				}
			})
		})
	}
}

func TestADeputyWithHalfOfTheCoordinatorsNamesDoesNotStandIn(t *testing.T) {
	termsScript(t, outside(5), func(g *group) {
		old, other := g.coordinator(), g.ordinary()
		holds := g.holdMany(200, strings.Repeat("n", 300), old)
		largePackets := 0
		g.network.intercept = func(p *packet) bool {
			if p.from == old.machine && p.channel() == wire.Locks && len(p.bytes) > 300 {
				largePackets++
				return largePackets == 1
			}
			return true
		}
		g.deputy().shutDown(g.Lease)
		g.await(0.3, func() bool { return largePackets > 1 })
		g.run(g.judge.reach())
		old.crash()
		g.network.intercept = nil

		waiter := other.lock(holds[len(holds)-1].names[0])
		g.await(2, waiter.held)
	})
}

func TestASilentMembersNamesStayTakenThroughASecondHandOver(t *testing.T) {
	termsSweep(t, outside(6), 12, func(g *group, phase float64) {
		silent := g.ordinary()
		hold := g.hold(silent, "a")
		g.strand(silent)
		witness := g.ordinary(silent)
		g.coordinator().shutDown(g.Lease)
		g.awaitNewTerm(witness, 0.1)

		// The second hand-over starts before the first is complete, or well after.
		g.run(time.Duration(phase * phase * float64(g.Lease) / 10))
		second := g.processWithKey(witness, witness.term().Coordinator)
		second.shutDown(g.Lease)
		g.awaitNewTerm(witness, 0.3)
		other := g.running(silent)[0]
		waiter := other.lock("a")
		g.run(g.Lease / 5)
		g.True(waiter.waiting())

		g.rescue()
		g.settle(1)
		g.handOn(hold, waiter)
	})
}

func TestACoordinatorThatMissedAWholeTermIsNotBelieved(t *testing.T) {
	termsSweep(t, outside(6), 4, func(g *group, _ float64) {
		sleeper, observer := g.coordinator(), g.ordinary()
		g.strand(sleeper)
		g.awaitNewTerm(observer, 0.3)
		g.await(0.3, func() bool { return observer.term().Deputy != "" })
		second := g.processWithKey(observer, observer.term().Coordinator)
		deputy := g.processWithKey(observer, observer.term().Deputy)
		others := g.running(sleeper, second, deputy)
		holder, other := others[0], others[1]
		hold := g.hold(holder, "a")

		// Only the second coordinator knows of the hold. The first has an older table, in which the name is free.
		g.strand(second, holder)
		g.awaitNewTerm(other, 0.6)
		waiter := other.lock("a")
		g.rescue(second, holder)
		g.await(0.3, func() bool { return sleeper.term().ID == other.term().ID })
		g.run(g.Lease / 5)

		g.rescue()
		g.settle(1)
		g.handOn(hold, waiter)
	})
}

func TestADeputyThatMissedTheViewWhichDroppedItIsNotBelieved(t *testing.T) {
	termsSweep(t, outside(6), 4, func(g *group, _ float64) {
		old, dropped := g.coordinator(), g.deputy()
		first := old.term().Deputy
		g.strand(dropped)
		g.await(0.5, func() bool { return old.term().Deputy != "" && old.term().Deputy != first })
		deputy := g.processWithKey(old, old.term().Deputy)
		other := g.running(old, dropped, deputy)[0]
		hold := g.hold(old, "a")

		// The new deputy begins a term, and dies before it can stand in.
		g.strand(old)
		g.awaitNewTerm(deputy, 0.6)
		deputy.crash()
		g.rescue(old)
		waiter := other.lock("a")
		g.run(g.Lease / 2)
		g.True(hold.held())
		g.True(waiter.waiting())

		g.store.fail(hanging, old.machine)
		g.await(3, waiter.held)
	})
}

func TestTheCoordinatorWaitsForADeputyWhoseNamingItHasNotHeardOf(t *testing.T) {
	termsScript(t, outside(1), func(g *group) {
		coordinator := g.coordinator()
		g.store.intercept = func(p *process, c storecall.Call, f *fate) {
			if p == coordinator && len(p.member.View().Members) == 2 && (c.IsList() || isViewWrite(c)) {
				f.answerAt = never
			}
		}
		deputy := g.join()
		g.await(0.5, func() bool { return deputy.term().Deputy != "" })
		g.Empty(coordinator.term().Deputy)

		g.dropLockPackets(coordinator, deputy)
		own := coordinator.lock("a")
		g.run(g.Lease / 20)
		g.True(own.waiting())
		g.network.intercept = nil
		g.await(0.1, own.held)
	})
}

func TestTheOthersGoOnWhenAnOfficeHolderReachesOnlyTheStore(t *testing.T) {
	for name, role := range map[string]func(*group) *process{"coordinator": (*group).coordinator, "deputy": (*group).deputy} {
		t.Run(name, func(t *testing.T) {
			termsSweep(t, outside(4), 4, func(g *group, phase float64) {
				loner := role(g)
				waits := g.probe(g.running(loner), exclusive, try)
				g.run(g.leases(phase / 5))
				g.network.isolate(loner.machine)
				g.run(4 * g.Lease)
				g.LessOrEqual(waits.longestWait(), 0.3)
				g.Subset([]string{loner.addr}, g.resignations())
			})
		})
	}
}

func TestAHandOverWaitsForTheLeasesOfACoordinatorAndAMemberThatFailTogether(t *testing.T) {
	termsScript(t, outside(5), func(g *group) {
		old, holder := g.coordinator(), g.ordinary()
		other := g.ordinary(holder)
		g.hold(holder, "a")
		old.crash()
		holder.crash()
		free, waiter := other.lock("free"), other.lock("a")
		g.Greater(g.await(2, free.held), 0.75)
		g.await(1, waiter.held)
	})
}

func TestNamesKeptForAMemberThatDoesNotHoldThemAreFreedWhenItReports(t *testing.T) {
	termsScript(t, outside(5), func(g *group) {
		silent := g.ordinary()
		other := g.ordinary(silent)
		released, blocker := g.hold(silent, "released"), g.hold(other, "awaited")
		abandoned := g.queue(silent, "awaited", exclusive)
		g.strand(silent)
		released.release()
		abandoned.release()
		blocker.release()
		g.run(g.judge.reach())
		g.coordinator().shutDown(g.Lease)
		g.awaitNewTerm(other, 0.1)
		g.await(0.1, other.lock("free").held)
		first, second := g.queue(other, "released", exclusive), g.queue(other, "awaited", exclusive)

		g.rescue()
		g.await(0.3, func() bool { return first.held() && second.held() })
		g.Zero(silent.member.Counters().Membership.Lapses)
	})
}

// The number of terms in one run is a matter of chance. On average it is 3.4 with the back-off, and 4.5 without.
func TestTermsGetLongerAndLocksAreGrantedWhileEveryMemberIsSlow(t *testing.T) {
	const runs = 60
	terms := 0
	termsSweep(t, outside(5), runs, func(g *group, _ float64) {
		members, end := g.lockers(), g.now+30*g.Lease
		waits := g.probe(members, exclusive)
		for _, p := range members {
			g.run(g.upTo(g.Lease / 10))
			p.stutter(g.leases(0.14), g.leases(0.02), func() bool { return g.now >= end })
		}
		g.run(g.leases(10))
		seen := map[uint64]bool{}
		g.poll(g.leases(19), func() bool {
			seen[members[0].term().ID] = true
			return false
		})
		terms += len(seen)
		g.Less(waits.longestWait(), 3.0)
	})
	if !testing.Short() && terms >= 4*runs {
		t.Errorf("%d runs had %d terms, where fewer than four in each are expected", runs, terms)
	}
}

func TestNoHoldIsForgottenWhenAReleasedMemberJoinsAndLeavesInTheMiddleOfATerm(t *testing.T) {
	for name, s := range map[string]setup{"outside": outside(4), "embedded": embedded(4, 3)} {
		t.Run(name, func(t *testing.T) {
			termsScript(t, s, func(g *group) {
				g.judge.beCalm()
				holds := g.holdMany(4, "name ", g.lockers()...)
				g.busy()
				m := g.addMachine()
				m.level = membership.BaseLevel
				released := g.start(m)
				g.settle(0.5)
				g.Equal(membership.BaseLevel, released.member.View().Level())
				g.handOn(holds[0], g.queue(released, holds[0].names[0], exclusive))

				released.shutDown(g.Lease / 10)
				g.settle(2)
				g.NotZero(g.at(0).term().ID)
				for _, hold := range holds[1:] {
					g.handOn(hold, g.queue(g.besides(hold.process), hold.names[0], exclusive))
				}
			})
		})
	}
}

func TestNoHoldIsForgottenWhenAReleasedWitnessWritesAViewInTheMiddleOfATerm(t *testing.T) {
	sawViewWithoutTerm := false
	for run := range uint64(12) {
		play(t, setup{size: 5, voters: 3, witnesses: 1, level: membership.TermsLevel}, run, func(g *group) {
			g.machines[2].level = membership.BaseLevel
			g.assemble()
			g.judge.beCalm()
			g.run(g.upTo(g.Lease)) // so that the victim does not renew just before the members list
			victim := g.join()
			g.settle(0.2)
			holds := g.holdMany(4, "name ", g.running(victim)...)
			g.run(g.upTo(g.Lease))
			victim.crash()
			g.await(2, func() bool {
				sawViewWithoutTerm = sawViewWithoutTerm || holds[0].process.term().ID == 0
				return g.settled()
			})
			g.run(g.judge.reach())
			for _, hold := range holds {
				g.handOn(hold, g.queue(g.besides(hold.process), hold.names[0], exclusive))
			}
		})
	}
	assert.True(t, sawViewWithoutTerm, "the witness never wrote the view")
}

func TestTokensRiseAfterAnEvictionWithinATerm(t *testing.T) {
	termsScript(t, outside(4), func(g *group) {
		victim := g.ordinary()
		other, before := g.ordinary(victim), victim.term().ID
		var last *request
		for range 1000 { // from the cache, so that the coordinator does not see the victim's clock advance
			last = g.hold(victim, "a")
			last.release()
		}
		victim.crash()
		successor := other.lock("a")
		g.await(2, successor.held)
		g.Equal(before, other.term().ID)
		g.Greater(successor.token, last.token)
	})
}
