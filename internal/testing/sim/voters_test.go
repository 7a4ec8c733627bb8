package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func (g *group) restartAll(machines []*machine) {
	for _, m := range machines {
		m.process.restart()
	}
}

func TestVotersAreReplacedInTurnUnderLoadWithoutAManualStep(t *testing.T) {
	for name, clean := range map[string]bool{"closed": true, "killed": false} {
		t.Run(name, func(t *testing.T) {
			script(t, embedded(4, 3), func(g *group) {
				g.judge.beCalm()
				hold, load := g.hold(g.machines[3].process, "a"), g.busy()
				for _, m := range g.machines[:3] {
					patience := 2.0
					if old := m.process; clean {
						old.shutDown(g.Lease)
						g.await(0.1, func() bool { return old.dead })
						patience = 0.2
					}
					load.serve(m.process.restart())
					g.await(patience, m.process.member.Joined)
				}
				g.grantsWithin(0.2)
				g.True(hold.held())
				g.Zero(g.rarePaths()["founding anew"])
			})
		})
	}
}

func TestASecondVoterRestartingWhileTheFirstIsReplacedNeedsNoOperator(t *testing.T) {
	var foundedAnew uint64
	sweep(t, embedded(3, 3), 16, func(g *group, phase float64) {
		g.hold(g.at(0), "a").release()
		g.machines[2].process.restart()
		g.run(time.Duration(phase * float64(20*g.latency)))
		g.machines[1].process.restart()
		g.await(5, g.machines[1].process.lock("a").held)
		g.settle(2)
		foundedAnew += g.rarePaths()["founding anew"]
	})
	if foundedAnew == 0 {
		t.Error("no restart came early enough to cost the majority")
	}
}

func TestNewVotersGrantNothingUntilTheLeaseOfACutOffHolderIsOver(t *testing.T) {
	sweep(t, setup{size: 4, voters: 3, drift: true}, 4, func(g *group, phase float64) {
		g.run(g.leases(phase / 5))
		holder := g.machines[3].process
		hold := g.hold(holder, "a")
		g.network.isolate(holder.machine)
		g.restartAll(g.machines[:3])
		next := g.machines[0].process.lock("a")
		g.await(2, next.held)
		g.True(hold.lost())
		g.Greater(next.token, hold.token)
	})
}

func TestTokensRiseAcrossARestartOfEverything(t *testing.T) {
	script(t, embedded(3, 3), func(g *group) {
		// Views come as fast as they can, and then the wall clocks are set back as far as they may be.
		for range 30 {
			g.at(2).expire()
			g.await(0.2, g.settled)
		}
		before := g.at(0).lock("a")
		g.await(0.2, before.held)
		for _, m := range g.machines {
			m.wallOffset -= g.Lease / 2
		}
		g.restartAll(g.machines)
		after := g.machines[1].process.lock("a")
		g.await(2, after.held)
		g.Greater(after.token, before.token)
	})
}

func TestTokensRiseAfterAMemberWhoseClockIsAYearAheadHasWrittenAView(t *testing.T) {
	script(t, embedded(3, 3), func(g *group) {
		for _, m := range g.machines {
			m.wallOffset = 365 * 24 * time.Hour
			g.settle(1)
		}
		g.join()
		g.settle(1)
		before := g.hold(g.at(0), "a")
		for _, m := range g.machines {
			m.wallOffset = 0
		}
		g.restartAll(g.machines)
		after := g.machines[0].process.lock("a")
		g.await(2, after.held)
		g.Greater(after.token, before.token)
	})
}

func TestTheMinoritySideOfAPartitionGrantsNothingAndSaysWhy(t *testing.T) {
	script(t, embedded(5, 5), func(g *group) {
		for _, few := range g.machines[:2] {
			for _, many := range g.machines[2:] {
				g.network.sever(few, many)
			}
		}
		minority, majority := g.machines[0].process, g.machines[4].process
		g.await(2, majority.lock("a").held)
		waiter := minority.lock("b")
		g.run(g.leases(3))
		g.True(waiter.waiting())
		g.Equal(engine.NoLease, minority.acquire("c", try).state)
		g.ErrorContains(minority.member.Obstacle(), `voters ["m0002" "m0003" "m0004"] did not answer`)
		g.heal()
		g.await(1, waiter.held)
	})
}

func TestTwoReplicasAndAWitnessSurviveTheDeathOfAnyOne(t *testing.T) {
	sweep(t, setup{size: 3, voters: 3, witnesses: 1}, 3, func(g *group, phase float64) {
		g.judge.beCalm()
		g.busy()
		g.machines[int(phase*3+0.5)].process.crash()
		g.settle(2)
		g.grantsWithin(0.2)
	})
}

// Fifty busy goroutines on one processor make every wake-up up to a second late, as Go gives each 20 ms at a time.
// At level 1 renewals cannot overlap, and the group bears half as much.
func TestNoHoldIsLostWhileEveryVoterIsStarved(t *testing.T) {
	overTCP := embedded(4, 3)
	overTCP.latency, overTCP.inOrder = 250*time.Microsecond, true // Raft spends round trips on appends that are out of order
	sweep(t, overTCP, testflag.Size(1, 20), func(g *group, _ float64) {
		holds := g.holdMany(4, "name ", g.lockers()...)
		end, wait := g.now+20*g.Lease, 900*time.Millisecond
		if g.level == membership.BaseLevel {
			wait = 500 * time.Millisecond
		}
		for _, m := range g.machines[:3] {
			g.run(g.upTo(wait))
			m.process.stutter(wait, starvedTurn, func() bool { return g.now >= end })
		}
		g.run(end - g.now + g.Lease)
		for _, hold := range holds {
			g.True(hold.held(), "%v was lost at %v", hold, hold.lostAt)
		}
	})
}

// Go runs a timer's goroutine first, so the followers miss their leader before anything has told them that they are busy.
func TestNoHoldIsLostWhenEveryVoterBecomesBusyAtOnce(t *testing.T) {
	overTCP := embedded(4, 3)
	overTCP.latency, overTCP.inOrder = 250*time.Microsecond, true
	termsSweep(t, overTCP, testflag.Size(8, 100), func(g *group, phase float64) {
		holds, voters := g.holdMany(4, "name ", g.lockers()...), g.machines[:3]
		leader := voters[slices.IndexFunc(voters, func(m *machine) bool { return m.process.member.LeadsRaft() })].process
		g.run(g.leases(phase / 5))
		for _, m := range voters {
			m.process.readLag = 600 * time.Millisecond
		}
		leader.pause() // its own timers lose their place in the queue
		g.after(1300*time.Millisecond, leader.wake)
		g.poll(4*g.Lease, func() bool {
			g.True(leader.member.LeadsRaft(), "the leader was deposed at %v", g.now)
			return false
		})
		for _, hold := range holds {
			g.True(hold.held(), "%v was lost at %v", hold, hold.lostAt)
		}
	})
}
