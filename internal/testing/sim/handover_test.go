package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func (g *group) changeView() {
	g.t.Helper()
	g.join()
	g.settle(0.2)
}

func TestSharedHoldsAlsoAndMinHoldSurviveAViewChange(t *testing.T) {
	script(t, outside(4), func(g *group) {
		p, q, r := g.at(0), g.at(1), g.at(2)
		readers := []*request{g.take(p, "read", shared), g.take(q, "read", shared)}
		both := g.take(q, "x", engine.Options{Also: []string{"y"}})
		job := g.take(p, "job", engine.Options{MinHold: 3 * g.Lease})
		job.release()

		g.changeView()
		g.at(3).crash()
		g.settle(2)

		g.take(r, "read", shared).release()
		writer := g.queue(r, "read", exclusive)
		readers[0].release()
		g.run(g.Lease / 10)
		g.handOn(readers[1], writer)

		for _, name := range []string{"x", "y", "job"} {
			attempt := r.acquire(name, try)
			g.await(promptly, attempt.answered)
			g.Equal(engine.Busy, attempt.state, name)
		}
		g.handOn(both, g.queue(r, "y", exclusive))

		next := r.lock("job")
		g.await(3, next.held)
		g.InDelta(job.answeredAt+job.MinHold, next.answeredAt, float64(g.judge.reach()))
	})
}

func TestAGrantThatWaitedAtTheGateHasAGreaterTokenThanTheHoldCarriedOver(t *testing.T) {
	script(t, outside(3), func(g *group) {
		// P has its first name when the view changes, and draws its token only after Q has the algorithm's grant.
		p, q := g.at(1), g.at(2)
		blocker := g.hold(g.at(0), "b")
		both := g.queue(p, "a", engine.Options{Also: []string{"b"}})
		g.changeView()
		gated := g.queue(q, "a", exclusive)
		g.handOn(blocker, both)
		g.handOn(both, gated)
		g.Greater(gated.token, both.token)
	})
}

func TestWaitersAreServedInTheOrderOfAsking(t *testing.T) {
	for name, views := range map[string]int{"in one view": 0, "across views": 2} {
		t.Run(name, func(t *testing.T) {
			script(t, outside(5), func(g *group) {
				order := []int{0, 3, 1, 4, 2}
				if g.Algorithm == catalog.TokenRing && views == 0 {
					slices.Sort(order) // the token stops at the nearer members first, and still reaches the others
				}
				requests := map[int]*request{0: g.hold(g.at(0), "a")}
				for _, position := range []int{3, 1, 4, 2} {
					requests[position] = g.queue(g.at(position), "a", exclusive)
					g.gossip(g.at(position))
				}
				for range views {
					g.changeView()
				}
				for i, position := range order[1:] {
					g.handOn(requests[order[i]], requests[position])
				}
			})
		})
	}
}

// gossip has a member tell all the others its Lamport time, so that their next stamps are later than its last.
func (g *group) gossip(p *process) {
	r := p.acquire("gossip", try)
	g.await(promptly, r.answered)
	r.release()
	g.run(g.judge.reach())
}

func TestNobodyStarvesWhenViewsComeFasterThanHoldsEnd(t *testing.T) {
	script(t, outside(5), func(g *group) {
		served := map[*process]int{}
		var loop func(*process)
		loop = func(p *process) {
			r := p.lock("a")
			r.onAnswer = func() {
				served[p]++
				p.after(g.Lease/2, func() {
					r.release()
					loop(p)
				})
			}
		}
		contenders, flapper := g.lockers()[:4], g.lockers()[4]
		for _, p := range contenders {
			loop(p)
		}
		for range 100 {
			flapper.expire()
			g.run(g.Lease / 10)
		}
		g.Greater(contenders[0].member.Counters().Engine.Views, uint64(100))
		for _, p := range contenders {
			g.GreaterOrEqual(served[p], 4, p.addr)
		}
	})
}

func TestTheAnswerToAWithdrawnRequestDoesNotGrantTheNext(t *testing.T) {
	sweep(t, outside(4), 40, func(g *group, phase float64) {
		p, rival := g.at(1), g.at(3)
		first := p.lock("a")
		g.run(time.Duration(phase * float64(8*g.latency)))
		contender := rival.lock("a")
		g.run(g.upTo(2 * g.latency))
		first.release()
		second := p.lock("a")
		g.run(g.Lease / 10)
		if second.held() {
			second, contender = contender, second
		}
		g.handOn(contender, second)
	})
}

func TestACachedGrantIsGivenUpAtOnce(t *testing.T) {
	script(t, outside(7), func(g *group) {
		for _, p := range g.lockers() {
			for _, q := range g.lockers() {
				g.hold(p, "a").release()
				g.take(q, "a", try).release()
			}
		}
	})
}

func TestTheLastReleaseOfALoopIsSentByTheTimer(t *testing.T) {
	script(t, outside(3), func(g *group) {
		looper := g.at(1)
		hold := g.hold(looper, "a")
		for range 20 {
			hold.release()
			hold = g.hold(looper, "a")
		}
		waiter := g.queue(g.at(2), "a", exclusive)
		g.run(g.Lease / 10) // so that no acknowledgement is left to take the release along
		hold.release()
		g.True(looper.member.NeedsFlush(), "the release does not wait for the next request")
		g.run(1100 * time.Microsecond)
		g.False(looper.member.NeedsFlush(), "the release is still waiting")
		g.await(promptly, waiter.held)
	})
}

func TestAGrantThatIsWantedAsItArrivesIsUsedOnce(t *testing.T) {
	script(t, outside(3), func(g *group) {
		hold := g.hold(g.at(0), "a")
		first, second := g.queue(g.at(1), "a", exclusive), g.queue(g.at(1), "a", exclusive)
		g.gossip(g.at(1))
		other := g.queue(g.at(2), "a", exclusive)
		g.handOn(hold, first)
		g.handOn(first, other)
		g.handOn(other, second)
	})
}

func TestTokensRollOverIntoANewViewAndStillRise(t *testing.T) {
	for name, time := range map[string]uint64{"half used": 1 << 25, "used up": 1 << 26} {
		t.Run(name, func(t *testing.T) {
			script(t, outside(5), func(g *group) {
				g.judge.beCalm()
				hold, epoch := g.hold(g.at(4), "a"), g.at(4).epoch
				g.busy()
				g.network.advanceTime(time - 10)
				g.await(0.3, func() bool { return hold.process.epoch > epoch })
				g.grantsWithin(0.2)
				g.NotZero(g.rarePaths()["token rollover"])
				g.handOn(hold, g.queue(g.at(0), "a", exclusive))
			})
		})
	}
}

func TestAShortJobOnReplicasWhoseClocksDifferRunsOnceATick(t *testing.T) {
	script(t, setup{size: 3, drift: true}, func(g *group) {
		for tick := 1; tick <= 10; tick++ {
			for _, p := range g.lockers() {
				p.after(g.upTo(300*time.Millisecond), func() {
					r := p.acquire("job", engine.Options{Limited: true, MinHold: 500 * time.Millisecond})
					r.onAnswer = func() { p.after(10*time.Millisecond, r.release) }
				})
			}
			g.run(time.Second)
			g.Equal(tick, g.judge.grants)
		}
	})
}

func TestATryDoesNotWaitForATryOfSeveralNamesThatHasWon(t *testing.T) {
	sweep(t, outside(5), 20, func(g *group, phase float64) {
		both := g.at(4).acquire("a", engine.Options{Limited: true, Also: []string{"b"}})
		g.run(time.Duration(phase * float64(4*g.latency)))
		one := g.at(3).acquire("a", try)
		g.await(promptly, func() bool { return both.answered() && one.answered() })
		g.NotEqual(both.held(), one.held())
	})
}

func TestLockingAndUnlockingNeverCallTheStore(t *testing.T) {
	script(t, outside(3), func(g *group) {
		calls := func() int { return g.store.lists + g.store.swaps }
		measure := func() (storeCalls, lockPackets int) {
			storeCalls, lockPackets = -calls(), -g.network.sent[wire.Locks]
			g.run(g.leases(2))
			return storeCalls + calls(), lockPackets + g.network.sent[wire.Locks]
		}
		idle, _ := measure()
		g.busy()
		busy, packets := measure()
		g.InDelta(idle, busy, 3)
		g.Greater(packets, 100)
	})
}
