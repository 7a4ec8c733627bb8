package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestFailoverTakesALeaseAndAHalfAtTheMedianAndTwoAtWorst(t *testing.T) {
	for _, c := range []struct {
		name    string
		setup   setup
		victims func(*group) []*process // the holder first
	}{
		{"the coordinator", outside(5), func(g *group) []*process { return []*process{g.coordinator()} }},
		{"the Raft leader", embedded(4, 3), func(g *group) []*process {
			return slices.DeleteFunc(g.live(), func(p *process) bool { return !p.member.LeadsRaft() })
		}},
		{"all three watchers", outside(6), func(g *group) []*process { return []*process{g.at(0), g.at(1), g.at(2)} }},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachProtocol(t, c.setup, func(t *testing.T, s setup) {
				s.drift = true
				var leases []float64
				for run := range testflag.Brief(3, 15) {
					play(t, s, uint64(run), func(g *group) {
						g.assemble()
						victims := c.victims(g)
						g.hold(victims[0], "a")
						waiter := g.queue(g.besides(victims...), "a", exclusive)
						g.run(g.upTo(g.Lease))
						for _, p := range victims {
							p.crash()
						}
						leases = append(leases, g.await(2, waiter.held))
					})
				}
				slices.Sort(leases)
				median := leases[len(leases)/2]
				t.Logf("%.2f leases at the median, %.2f at worst", median, leases[len(leases)-1])
				if median > 1.5 {
					t.Errorf("the median is %.2f leases", median)
				}
			})
		})
	}
}

func TestAHolderKeepsLockAndTokenWhileOthersJoinLeaveAndDie(t *testing.T) {
	script(t, embedded(6, 5), func(g *group) {
		g.judge.beCalm()
		holder := g.besides(g.coordinator())
		hold := g.hold(holder, "a")
		g.coordinator().crash()
		g.settle(2)
		g.besides(holder).shutDown(g.Lease)
		g.settle(0.2)
		joiner := g.join(func(c *member.Config) { c.Priority = 9 })
		g.settle(0.2)
		joiner.crash()
		g.settle(2)
		g.handOn(hold, g.queue(g.besides(holder), "a", exclusive))
	})
}

func TestACoordinatorThatWakesAfterThreeLeasesNeitherGrantsNorRevokes(t *testing.T) {
	script(t, embedded(4, 3), func(g *group) {
		old := g.coordinator()
		holder := g.besides(old)
		old.pause()
		hold := holder.lock("a")
		g.run(g.Lease / 10)
		waiter := g.besides(old, holder).lock("a")
		g.run(g.leases(3))
		old.wake()
		g.settle(1)
		if waiter.held() {
			hold, waiter = waiter, hold // their stamps are unrelated
		}
		g.handOn(hold, waiter)
	})
}

func TestACleanCloseMakesNobodyWaitForALease(t *testing.T) {
	sweep(t, embedded(4, 3), 4, func(g *group, phase float64) {
		leaver := g.machines[int(phase*4)].process
		hold := g.hold(leaver, "a")
		waiter := g.queue(g.besides(leaver), "a", exclusive)
		leaver.shutDown(10 * g.Lease)
		g.run(g.leases(2)) // the guarded function takes its time
		g.handOn(hold, waiter)
		g.await(promptly, func() bool { return leaver.dead })
		for _, p := range g.lockers() {
			g.hold(p, "b").release()
		}
	})
}

func TestOthersKeepLockingWhileAProcessRestartsEveryTwoSeconds(t *testing.T) {
	for name, s := range map[string]setup{"outside": outside(4), "embedded": embedded(4, 3)} {
		t.Run(name, func(t *testing.T) {
			script(t, s, func(g *group) {
				g.judge.beCalm()
				g.busy()
				restarter := g.machines[2].process
				for round := range 15 {
					restarter = restarter.restart()
					before := g.judge.grants
					g.run(2 * time.Second)
					if round >= 3 {
						g.Greater(g.judge.grants, before+10)
					}
				}
			})
		})
	}
}

func TestAMemberWhoseListingPredatesAJoinerCannotLeaveItOut(t *testing.T) {
	sweep(t, outside(4), 10, func(g *group, phase float64) {
		g.judge.beCalm()
		slow, leaver := g.at(1), g.at(3)
		g.store.intercept = delayListings(slow, g.leases(0.3))
		g.run(g.leases(phase / 3))
		joiner := g.join()
		hold := joiner.lock("a")
		g.after(g.leases(phase/10), func() { leaver.shutDown(g.Lease) })
		g.settle(3)
		g.run(g.Lease)
		g.handOn(hold, g.queue(slow, "a", exclusive))
		g.Zero(joiner.member.Counters().Membership.Lapses)
	})
}

func TestAMemberWhoseKeysPredateAJoinerAndWhoseViewDoesNotCannotLeaveItOut(t *testing.T) {
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		slow, listing := g.at(1), false
		g.store.intercept = func(p *process, c storecall.Call, f *fate) {
			if p == slow && c.IsList() {
				f.valuesAt, f.answerAt = f.effectAt+g.Lease/20, f.answerAt+g.Lease/20
				listing = true
			}
		}
		g.await(1, func() bool { return listing })
		g.run(g.judge.reach()) // the store has read the keys
		joiner := g.join()
		hold := joiner.lock("a")
		g.run(g.Lease)
		g.handOn(hold, g.queue(slow, "a", exclusive))
		g.Zero(joiner.member.Counters().Membership.Lapses)
	})
}

func TestSixtyFourThatStartAtOnceHaveJoinedWithinThreeLeases(t *testing.T) {
	for name, s := range map[string]setup{"outside": outside(testflag.Brief(16, 64)), "embedded": embedded(testflag.Brief(16, 64), 3)} {
		t.Run(name, func(t *testing.T) {
			script(t, s, func(g *group) {
				t.Logf("joined in %.2f leases", float64(g.now)/float64(g.Lease))
				g.LessOrEqual(g.now, 3*g.Lease)
				g.hold(g.at(g.size-1), "a")
			})
		})
	}
}

func TestAProcessOfAnotherGroupAtADepartedMembersAddressIsRefusedAndLogged(t *testing.T) {
	script(t, embedded(3, 3), func(g *group) {
		departed := g.machines[2]
		hold := g.hold(g.machines[0].process, "a")
		departed.process.crash()
		stranger := g.start(departed, func(c *member.Config) { c.Group, c.Voters = "other", []string{departed.addr} })
		theirs := stranger.lock("b")
		g.run(g.leases(3))
		g.NotEmpty(stranger.complaints)
		g.Contains(stranger.complaints[0], "refused a message")
		g.True(theirs.held())
		g.Len(stranger.member.View().Members, 1)
		g.Len(hold.process.member.View().Members, 2)
		g.handOn(hold, g.queue(g.machines[1].process, "a", exclusive))
	})
}
