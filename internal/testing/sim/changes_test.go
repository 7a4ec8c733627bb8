package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func atLevel2(s setup) setup {
	s.level = membership.TermsLevel
	return s
}

// operate begins a calm under load. The judge then fails the test if a member that is not being restarted loses a hold.
func (g *group) operate() *operator {
	g.judge.beCalm()
	load := &workload{names: []string{"busy"}, callers: 1, hold: g.Lease / 10, think: g.Lease / 5}
	for _, p := range g.live() {
		load.serve(p)
	}
	return &operator{world: g.world, slowest: g.Lease, revive: func(m *machine) { load.serve(g.start(m)) }}
}

// survives crashes the given machines, and checks that the group which was founded first goes on.
func (g *group) survives(machines ...*machine) {
	g.t.Helper()
	for _, m := range machines {
		m.process.crash()
	}
	g.settle(3)
	g.grantsWithin(1)
	g.Zero(g.rarePaths()["founding anew"])
}

// spareMachines adds machines on which nothing runs yet.
func (g *group) spareMachines(count int) []*machine {
	for range count {
		g.addMachine().switchedOff = true
	}
	return slices.Clone(g.machines[len(g.machines)-count:])
}

// refusal returns why a process cannot join.
func (g *group) refusal(p *process) error {
	g.t.Helper()
	g.await(1, func() bool { return p.member.Refusal() != nil })
	g.ErrorIs(p.member.Refusal(), membership.ErrMismatch)
	g.False(p.member.Joined())
	return p.member.Refusal()
}

func withLease(lease time.Duration) func(*member.Config) {
	return func(c *member.Config) { c.Settings.Lease = lease }
}

func TestWithOneOfThreeVotersDeadTheOthersAreRestartedInTurn(t *testing.T) {
	sweep(t, atLevel2(embedded(4, 3)), 3, func(g *group, phase float64) {
		hold := g.hold(g.machines[3].process, "a")
		g.operate().rollWithVotersDead()
		g.Equal(uint64(4), g.rarePaths()["a roster shrunk to one voter"])
		g.survives(g.machines[int(phase*3+0.5)])
		g.True(hold.held())
	})
}

func TestTwoVotersAloneAreRestartedInTurn(t *testing.T) {
	script(t, atLevel2(embedded(2, 2)), func(g *group) {
		g.operate().rollWithVotersDead()
		g.survives()
	})
}

func TestADeadVoterIsReplacedByOneAtAnotherAddress(t *testing.T) {
	sweep(t, atLevel2(embedded(3, 3)), 2, func(g *group, _ float64) {
		o := g.operate()
		dead := o.killVoters(1)
		to := slices.Concat(slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool { return m == dead[0] }), g.spareMachines(1))
		o.changeVoters(to, dead)
		g.survives(to[0])
	})
}

func TestThreeVotersBecomeFiveAndSurviveTwoCrashesAndFiveBecomeThree(t *testing.T) {
	script(t, atLevel2(embedded(3, 3)), func(g *group) {
		o := g.operate()
		g.spareMachines(2)
		o.changeVoters(g.machines, nil)
		g.survives(g.machines[0], g.machines[2])
		o.start(g.machines[0])
		o.start(g.machines[2])
		o.changeVoters(g.machines[2:], nil)
		g.survives(g.machines[:3]...)
	})
}

func TestAVoterThatLosesItsLeaderJustAfterAChangeDoesNotGoBackToTheOldList(t *testing.T) {
	script(t, atLevel2(embedded(4, 3)), func(g *group) {
		o, from, newcomer := g.operate(), g.deployment.voters, g.machines[3]
		g.deploy(deployment{voters: g.machines, formerVoters: from})
		o.stop(newcomer)
		newcomer.witness = true // which seldom calls the store, and so learns of the change as a voter
		o.start(newcomer)
		o.roll(from[:2])
		o.stop(from[2])
		var knew bool
		g.network.intercept = func(p *packet) bool {
			knew = knew || len(newcomer.process.member.Voters().InForce) == len(g.machines)
			return p.to != newcomer || !knew
		}
		o.start(from[2])
		g.run(g.Lease)
		g.Equal(addrsOf(g.machines), newcomer.process.member.Voters().InForce)
	})
}

func TestAChangeOfVotersSaysForWhomItWaitsAndIsRolledBackHalfWay(t *testing.T) {
	script(t, atLevel2(embedded(4, 3)), func(g *group) {
		o, from, bystander := g.operate(), g.deployment.voters, g.machines[3].process
		to := slices.Concat(from[:2], g.spareMachines(1))
		g.deploy(deployment{voters: to, formerVoters: from})
		o.start(to[2])
		o.roll(from[:2])
		g.run(2 * g.Lease)
		g.Equal(member.Voters{InForce: addrsOf(from), ChangingTo: addrsOf(to), WaitingFor: addrsOf(from[2:])}, bystander.member.Voters())

		g.deploy(deployment{voters: from})
		o.roll(from)
		o.stop(to[2])
		g.run(2 * g.Lease)
		g.Equal(member.Voters{InForce: addrsOf(from)}, bystander.member.Voters())
		g.Zero(g.rarePaths()["a move to another list of voters"])
		g.survives(from[0])
	})
}

func TestRollCallsThatAreDelayedPastAChangeOfVotersDoNoHarm(t *testing.T) {
	script(t, atLevel2(embedded(4, 3)), func(g *group) {
		o, old := g.operate(), g.deployment
		var delayed []*packet
		g.network.intercept = func(p *packet) bool {
			if p.channel() == wire.RollCall {
				delayed = append(delayed, g.network.newPacket(p.from, p.to, p.bytes))
			}
			return true
		}
		o.roll(g.machines)
		g.network.intercept = nil
		g.NotEmpty(delayed)

		o.changeVoters(g.machines[1:], nil)
		for _, p := range delayed {
			g.network.launch(p)
		}
		g.run(g.Lease)
		g.grantsWithin(1)
		g.checkLogs()

		// The same question is held against a process that runs.
		g.join(old.configure)
		g.await(promptly, func() bool { return len(g.machines[1].process.complaints) > 0 })
	})
}

func TestPacketsOfAReleasedMemberThatAreDelayedPastAnUpgradeAndAChangeDoNoHarm(t *testing.T) {
	for name, change := range map[string]func(*group) deployment{
		"Lease":  func(g *group) deployment { return deployment{voters: g.machines[:3], lease: 2 * g.Lease} },
		"Voters": func(g *group) deployment { return deployment{voters: g.machines[1:], formerVoters: g.machines[:3]} },
	} {
		// The log takes only one line at a time about a sender, so each channel has a run of its own.
		for _, channel := range []wire.Channel{wire.RollCall, wire.Raft} {
			t.Run(name+" and "+channelNames[channel], func(t *testing.T) {
				play(t, atLevel2(embedded(4, 3)), 1, func(g *group) {
					upgraded, changed, old := g.machines[3], g.machines[1], g.deployment
					upgraded.level = membership.BaseLevel
					var delayed []*packet
					g.network.intercept = func(p *packet) bool {
						if p.from == upgraded && p.to == changed && p.channel() == channel {
							delayed = append(delayed, g.network.newPacket(p.from, p.to, p.bytes))
						}
						return true
					}
					g.assemble()
					g.network.intercept = nil
					g.NotEmpty(delayed)

					o := g.operate()
					o.slowest, upgraded.level = 2*g.Lease, membership.TermsLevel
					o.roll([]*machine{upgraded})
					g.deploy(change(g))
					o.roll([]*machine{changed})
					for _, p := range delayed {
						g.network.launch(p)
					}
					g.run(g.Lease)
					g.grantsWithin(1)
					g.checkLogs()

					// The same difference is held against a process that runs.
					g.join(old.configure, withLease(g.Lease), func(c *member.Config) { c.Level = membership.BaseLevel })
					g.await(promptly, func() bool { return len(changed.process.complaints) > 0 })
				})
			})
		}
	}
}

func TestFailoverFollowsALeaseThatIsChangedOneMemberAtATime(t *testing.T) {
	for name, s := range map[string]setup{"embedded": embedded(4, 3), "outside": outside(4)} {
		s.Lease = time.Second
		t.Run(name, func(t *testing.T) {
			script(t, atLevel2(s), func(g *group) {
				o := g.operate()
				o.slowest = 4 * time.Second
				for _, lease := range []time.Duration{4 * time.Second, time.Second / 2} {
					g.deploy(deployment{voters: g.deployment.voters, lease: lease})
					o.roll(o.shuffled(anyMachine))
					g.run(lease)

					holder := g.machines[0].process
					hold := holder.lock("a")
					g.await(1, hold.held)
					next := g.machines[1].process.lock("a")
					holder.unplug()
					took := g.await(8, next.held) * float64(g.Lease) / float64(lease)
					g.InDelta(1.3, took, 0.6, "leases of %v", lease)
					o.start(holder.machine)
				}
			})
		})
	}
}

func TestAMemberWhoseLeaseDiffersLogsThatOnce(t *testing.T) {
	for name, c := range map[string]struct {
		setup
		machine int
	}{
		"a member":                       {embedded(4, 3), 3},
		"a member with an outside store": {outside(3), 2},
		"a witness":                      {setup{size: 3, voters: 3, witnesses: 1}, 2},
		"the only member that locks":     {setup{size: 4, voters: 3, witnesses: 3}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, atLevel2(c.setup), 1, func(g *group) {
				g.assemble()
				core, logs := observer.New(zap.WarnLevel)
				g.machines[c.machine].process.crash()
				p := g.start(g.machines[c.machine], withLease(2*g.Lease), func(c *member.Config) { c.Logger = zap.New(core) })
				g.settle(3)
				p.expire()
				g.run(4 * g.Lease)
				g.Equal(1, logs.FilterMessageSnippet("lease differs").Len())
			})
		})
	}
}

func TestAMemberWithALongLeaseThatIsCutOffWhileAllVotersRestartOverlapsNobody(t *testing.T) {
	s := setup{size: 3, voters: 3, drift: true}
	s.Lease = time.Second
	sweep(t, atLevel2(s), 3, func(g *group, phase float64) {
		holder := g.join(withLease(30 * time.Second))
		g.settle(2)
		hold := g.hold(holder, "a")
		g.run(g.leases(3 + phase/5))
		g.True(hold.held())
		g.network.isolate(holder.machine)
		g.restartAll(g.machines[:3])
		g.await(2, g.machines[0].process.lock("a").held)
		g.True(hold.lost())
	})
}

func TestVotersThatCannotReachTheSoleVoterWaitAndSayForWhom(t *testing.T) {
	termsScript(t, embedded(3, 3), func(g *group) {
		o, sole := g.operate(), g.machines[2]
		hold := g.hold(sole.process, "a")
		o.stop(g.machines[0])
		o.stop(g.machines[1])
		g.network.isolate(sole)
		waiter := g.start(g.machines[0]).lock("a")
		g.start(g.machines[1])
		g.run(3 * g.Lease)
		g.ErrorContains(waiter.process.member.Obstacle(), "takes every voter: no answer from m0002")
		g.heal()
		g.settle(1)
		g.handOn(hold, waiter)
	})
}

func TestJoinSaysWhatIsMissingWhenAllVotersRestartHalfWayThroughAChange(t *testing.T) {
	termsScript(t, embedded(3, 3), func(g *group) {
		from := g.deployment.voters
		to := slices.Concat(from[1:], g.spareMachines(1))
		from[1].deployment = &deployment{voters: to, formerVoters: from}
		g.restartAll(from)
		g.run(3 * g.Lease)
		for _, p := range g.live() {
			g.ErrorContains(p.member.Obstacle(), "takes every voter: no answer from m0003")
		}
		to[2].deployment = from[1].deployment
		g.start(to[2])
		g.settle(2)
	})
}

func TestVotersThatMatchNeitherListAreRefusedWithTheRemedy(t *testing.T) {
	termsScript(t, embedded(3, 3), func(g *group) {
		m := g.spareMachines(1)[0]
		m.deployment = &deployment{voters: g.machines[1:], formerVoters: g.machines[:2]}
		g.ErrorContains(g.refusal(g.start(m)), "also give that list as Config.FormerVoters")
	})
}

func TestVotersThatAreRolledWithoutFormerVotersAreRefusedThoughTheyAreAWholeList(t *testing.T) {
	termsScript(t, embedded(3, 3), func(g *group) {
		o := g.operate()
		hold := g.hold(g.machines[2].process, "a")
		to := slices.Concat(g.machines[:2], g.spareMachines(1))
		o.stop(to[0])
		o.stop(to[1])
		g.deploy(deployment{voters: to})
		for _, m := range to {
			g.start(m).lock("a")
		}
		g.ErrorContains(g.refusal(to[0].process), "also give that list as Config.FormerVoters")
		g.run(3 * g.Lease)
		g.True(hold.held())
	})
}

func TestNoChangeIsAcceptedWhileAReleasedMemberRuns(t *testing.T) {
	for _, released := range []int{2, 3} {
		for name, change := range map[string]func(*group) deployment{
			"Lease":  func(g *group) deployment { return deployment{voters: g.machines[:3], lease: 2 * g.Lease} },
			"Voters": func(g *group) deployment { return deployment{voters: g.machines[:2], formerVoters: g.machines[:3]} },
		} {
			t.Run(fmt.Sprint(name, " beside machine ", released), func(t *testing.T) {
				play(t, atLevel2(embedded(4, 3)), 1, func(g *group) {
					g.machines[released].level = membership.BaseLevel
					g.assemble()
					g.operate().stop(g.machines[1])
					g.deploy(change(g))
					err := g.refusal(g.start(g.machines[1]))
					g.ErrorContains(err, name)
					g.ErrorContains(err, fmt.Sprintf("%q runs an older release", g.machines[released].addr))
					g.grantsWithin(1)
				})
			})
		}
	}
}

func TestAVoterThatHasMissedTheMoveDoesNotRefuseOneThatHasOnlyTheNewList(t *testing.T) {
	termsSweep(t, embedded(5, 2), 4, func(g *group, phase float64) {
		o, to := g.operate(), g.machines[2:5]
		stale, restarted, absent := to[0], to[1], to[2]
		g.deploy(deployment{voters: to, formerVoters: g.machines[:2]})
		o.roll([]*machine{stale, restarted, absent, g.machines[0]})
		o.stop(g.machines[1])
		g.judge.endCalm()
		g.network.intercept = func(p *packet) bool { return p.to != stale || p.channel() == wire.RollCall }
		o.start(g.machines[1])
		g.await(4, func() bool { return g.hasMovedTo(to) })
		g.run(time.Duration(phase * float64(g.Lease))) // in the first phases the stale voter still serves

		g.deploy(deployment{voters: to})
		g.network.sever(restarted, absent)
		p := restarted.process.restart()
		g.run(2 * g.Lease)
		g.NoError(p.member.Refusal())
	})
}
