package sim

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// unnoticed is a wait, in leases, that a few round trips explain.
const unnoticed = 0.002

type roles struct{ coordinator, deputy, raftLeader bool }

func (g *group) rolesOf(p *process) roles {
	return roles{coordinator: p == g.coordinator(), deputy: p == g.deputy(), raftLeader: p.member.LeadsRaft()}
}

func eachStore(t *testing.T, size, voters int, test func(*testing.T, setup)) {
	t.Run("outside", func(t *testing.T) { test(t, outside(size)) })
	t.Run("embedded", func(t *testing.T) { test(t, embedded(size, voters)) })
}

// withVictim plays a story so many times, each in a group where some member has just the given roles.
func withVictim(t *testing.T, s setup, wanted roles, runs int, story func(g *group, victim *process)) {
	s.level, s.drift = membership.TermsLevel, true
	for seed := uint64(0); runs > 0; seed++ {
		require.Less(t, seed, uint64(2000), "too few groups have a member with the roles %+v", wanted)
		play(t, s, seed, func(g *group) {
			// Two machines are preferred for the offices. They are voters if one of them is to lead Raft too.
			preferred := g.rand.Perm(s.size)[:2]
			if wanted.raftLeader {
				preferred = g.rand.Perm(s.voters)[:2]
			}
			for _, m := range g.machines {
				g.start(m, func(c *member.Config) { c.Priority = 1 + slices.Index(preferred, m.index) })
			}
			g.settle(3)
			g.run(quietLeases * g.Lease)
			for _, p := range g.lockers() {
				if g.rolesOf(p) == wanted {
					g.run(g.upTo(g.Lease))
					story(g, p)
					runs--
					return
				}
			}
		})
	}
}

func TestAMembersFailureDelaysOtherNamesByAtMostThreeTenthsOfALease(t *testing.T) {
	failures := []struct {
		name   string
		strike func(*process)
	}{
		{"killed", (*process).crash},
		{"unplugged", (*process).unplug},
		{"stopped", (*process).pause},
		{"cut off", func(p *process) { p.world.network.isolate(p.machine) }},
	}
	victims := []struct {
		name string
		roles
	}{
		{"no role", roles{}},
		{"coordinator", roles{coordinator: true}},
		{"deputy", roles{deputy: true}},
		{"Raft leader", roles{raftLeader: true}},
		{"coordinator and Raft leader", roles{coordinator: true, raftLeader: true}},
		{"deputy and Raft leader", roles{deputy: true, raftLeader: true}},
	}
	eachStore(t, 6, 3, func(t *testing.T, s setup) {
		for _, v := range victims {
			for _, failure := range failures {
				if v.raftLeader && s.voters == 0 {
					continue
				}
				t.Run(v.name+" "+failure.name, func(t *testing.T) {
					var longest []float64
					withVictim(t, s, v.roles, testflag.Size(testflag.Brief(1, 3), 101), func(g *group, victim *process) {
						longest = append(longest, g.longestWaitBeside(victim, failure.strike))
					})
					slices.Sort(longest)
					median, worst := longest[len(longest)/2], longest[len(longest)-1]
					t.Logf("%.3f leases at the median, %.3f at worst", median, worst)
					assert.LessOrEqual(t, worst, 0.3)
					assert.LessOrEqual(t, median, 0.2)
					if !v.coordinator && !v.deputy {
						assert.LessOrEqual(t, worst, unnoticed)
					}
				})
			}
		}
	})
}

// longestWaitBeside strikes a member that holds a name, while the others lock and try free ones. The judge sees to it
// that the victim's own name is granted only after its lease, and with a greater token.
func (g *group) longestWaitBeside(victim *process, strike func(*process)) float64 {
	g.t.Helper()
	others := g.running(victim)
	hold := g.hold(victim, "own")
	successor := g.queue(others[0], "own", exclusive)
	waits := g.probe(others, exclusive, try)
	g.run(g.upTo(g.Lease / 50))
	g.judge.expectIsolation(victim)
	strike(victim)
	hold.release() // only a victim that is cut off gets to do this, and nobody hears of it
	g.await(3, successor.held)
	g.run(g.Lease / 10)
	return waits.longestWait()
}

func TestADeposedCoordinatorThatReturnsWithinHalfALeaseHasKeptItsHolds(t *testing.T) {
	eachStore(t, 5, 3, func(t *testing.T, s setup) {
		termsSweep(t, s, 8, func(g *group, phase float64) {
			old, other := g.coordinator(), g.ordinary()
			hold, before := g.hold(old, "a"), other.term().ID
			waiter := g.queue(other, "a", exclusive)
			g.run(g.leases(phase / 5))
			old.pause()
			g.run(g.leases(0.499))
			g.NotEqual(before, other.term().ID)
			old.wake()
			g.run(2 * g.Lease)
			g.handOn(hold, waiter)
		})
	})
}

func TestALeaveOrAJoinWhileAMemberIsDeadDelaysNobodyForItsLease(t *testing.T) {
	leave := func(role func(*group, *process) *process) func(*group, *process) {
		return func(g *group, dead *process) {
			leaver := role(g, dead)
			leaver.shutDown(g.Lease)
			g.await(0.3, func() bool { return leaver.dead })
		}
	}
	for name, change := range map[string]func(g *group, dead *process){
		"the coordinator leaves": leave(func(g *group, _ *process) *process { return g.coordinator() }),
		"the deputy leaves":      leave(func(g *group, _ *process) *process { return g.deputy() }),
		"another member leaves":  leave(func(g *group, _ *process) *process { return g.ordinary() }),
		"a member joins":         func(g *group, _ *process) { g.await(0.3, g.join().lock("newcomer's").held) },
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, 6, 5, func(t *testing.T, s setup) {
				termsSweep(t, s, testflag.Size(6, 60), func(g *group, phase float64) {
					candidates := g.running(g.coordinator(), g.deputy())
					dead := pick(g.rand, candidates...)
					waits := g.probe(g.running(dead), exclusive, try)
					g.judge.expectIsolation(dead)
					pick(g.rand, dead.crash, dead.unplug, dead.pause)()
					g.run(g.leases(phase * phase / 2))
					change(g, dead)
					g.run(g.leases(1.5))
					g.LessOrEqual(waits.longestWait(), 0.3)
				})
			})
		})
	}
}

func TestAProcessThatCrashLoopsStallsNobody(t *testing.T) {
	for name, newAddresses := range map[string]bool{"on one address": false, "on new addresses": true} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, 5, 3, func(t *testing.T, s setup) {
				termsSweep(t, s, testflag.Size(3, 30), func(g *group, phase float64) {
					g.judge.beCalm()
					waits, m := g.probe(g.lockers(), exclusive, try), g.addMachine()
					for end := g.now + 6*g.Lease; g.now < end; {
						looper := g.start(m, func(c *member.Config) { c.Priority = 9 })
						looper.lock("looper's")
						g.run(g.leases(0.05 + 0.9*phase)) // one that outlives its probation takes office, and fails as a coordinator
						looper.crash()
						if newAddresses {
							m = g.addMachine()
						}
					}
					g.run(2 * g.Lease)
					g.LessOrEqual(waits.longestWait(), unnoticed)
				})
			})
		})
	}
}

func TestASlowCoordinatorDoesNotStayInOffice(t *testing.T) {
	for name, pace := range map[string]struct{ stopped, running time.Duration }{
		"stopped 300 ms of every 400": {300 * time.Millisecond, 100 * time.Millisecond},
		"with 100 busy goroutines":    {time.Second, starvedTurn},
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, 5, 3, func(t *testing.T, s setup) {
				termsSweep(t, s, testflag.Size(1, 20), func(g *group, _ float64) {
					slow := g.coordinator()
					others := g.running(slow)
					slow.stutter(pace.stopped, pace.running, func() bool { return false })
					g.awaitNewTerm(others[0], 3)
					g.run(g.Lease)
					waits := g.probe(others, exclusive)
					g.poll(15*g.Lease, func() bool {
						g.NotEqual(slow.addr, others[0].member.Coordinator(), "it is back in office at %v", g.now)
						return false
					})
					g.LessOrEqual(waits.longestWait(), 0.3)
				})
			})
		})
	}
}

func TestAMemberThatCannotBeDialledKeepsNoNewcomerOut(t *testing.T) {
	eachStore(t, 6, 3, func(t *testing.T, s setup) {
		termsScript(t, s, func(g *group) {
			g.judge.beCalm()
			hidden := g.ordinary(g.machines[0].process, g.machines[1].process, g.machines[2].process)
			hold, m := g.hold(hidden, "a"), g.addMachine()
			g.network.sever(m, hidden.machine)
			newcomer := g.start(m)
			g.await(0.3, newcomer.member.Joined)
			g.take(newcomer, "free", try)
			g.run(3 * g.Lease)
			g.Empty(g.resignations())
			g.handOn(hold, g.queue(newcomer, "a", exclusive))
		})
	})
}

func TestAJoinAndALeaveInterruptNobody(t *testing.T) {
	eachStore(t, 5, 3, func(t *testing.T, s setup) {
		termsScript(t, s, func(g *group) {
			g.judge.beCalm()
			waits := g.probe(g.lockers(), exclusive, try)
			for _, leaver := range []func() *process{func() *process { return g.ordinary() }, g.deputy} {
				g.join()
				g.settle(0.2)
				p := leaver()
				p.shutDown(g.Lease)
				g.await(0.3, func() bool { return p.dead })
				p.restart()
				g.settle(1)
			}
			g.LessOrEqual(waits.longestWait(), unnoticed)
		})
	})
}

func TestAJoinReadsANumberOfRecordsThatIsLinearInTheGroup(t *testing.T) {
	for _, size := range testflag.Size([]int{8, 48}, []int{8, 64, 500}) {
		termsScript(t, setup{size: size, founders: size}, func(g *group) {
			g.founders = 0
			recordsOf := func(change func()) int {
				before := g.store.recordsRead
				change()
				g.run(g.Lease)
				return g.store.recordsRead - before
			}
			idle := recordsOf(func() {})
			joining := recordsOf(func() { g.join() })
			g.True(g.settled())
			t.Logf("a join reads %d records among %d members", joining-idle, size)
			g.LessOrEqual(joining-idle, 15*size)
		})
	}
}

func TestAMemberThatLocksNamesAtRandomAndIsKilledBlocksAlmostNoneThatItHadReleased(t *testing.T) {
	termsSweep(t, outside(5), 3, func(g *group, _ float64) {
		const customers = 1000
		victim := g.ordinary()
		other := g.ordinary(victim)
		for range 1000 {
			g.hold(victim, strconv.Itoa(g.rand.IntN(customers))).release()
			g.run(10 * time.Millisecond)
		}
		victim.crash()
		before := g.judge.grants
		for customer := range customers {
			other.lock(strconv.Itoa(customer))
		}
		g.run(g.Lease / 10)
		blocked := customers - (g.judge.grants - before)
		g.LessOrEqual(blocked, 7, "of the 70 that it released in its last 0.75 s")
	})
}

func TestLockingOneNameAgainAndAgainCostsNoMessage(t *testing.T) {
	termsScript(t, outside(4), func(g *group) {
		for _, p := range g.lockers() {
			relock := func(times int) {
				for range times {
					g.hold(p, p.addr).release()
					g.run(10 * time.Millisecond)
				}
			}
			relock(5)
			before := g.network.sent[wire.Locks]
			relock(200)
			g.LessOrEqual(g.network.sent[wire.Locks]-before, 4, "only the previous member's release may be sent")
		}
	})
}

func TestATryCostsAConstantNumberOfPacketsInAGroupOfAnySize(t *testing.T) {
	for _, size := range testflag.Size([]int{4, 40}, []int{4, 40, 400}) {
		t.Run(fmt.Sprint(size, " members"), func(t *testing.T) {
			termsScript(t, setup{size: size, founders: size}, func(g *group) {
				p := g.ordinary()
				g.hold(g.ordinary(p), "taken")
				g.run(g.Lease / 50)
				for name, granted := range map[string]bool{"free": true, "taken": false} {
					before := g.network.sent[wire.Locks]
					r := p.acquire(name, try)
					g.await(promptly, r.answered)
					g.Equal(granted, r.held())
					r.release()
					g.run(g.Lease / 4)
					g.LessOrEqual(g.network.sent[wire.Locks]-before, 12, "packets for a name that is %s", name)
				}
			})
		})
	}
}
