package sim

import (
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// upgraded is a group that has watches and revocation. Its packets all take the same time, so round trips can be counted.
func upgraded(size int) setup {
	return setup{size: size, level: membership.TermsLevel, latency: 250 * time.Microsecond}
}

// awaitRoundTrips waits for at most so many round trips, and returns how many it took.
func (g *group) awaitRoundTrips(limit float64, condition func() bool) float64 {
	g.t.Helper()
	roundTrip := float64(2*g.latency) / float64(g.Lease)
	return g.await((limit+0.01)*roundTrip, condition) / roundTrip
}

// watching returns a watch that has its first answer.
func (g *group) watching(p *process, name string) *inquiry {
	g.t.Helper()
	q := p.watch(name)
	g.awaitRoundTrips(2, q.answered)
	return q
}

func TestAWatchSeesEachNewLeaderWithinTwoRoundTripsOfItsGrant(t *testing.T) {
	script(t, upgraded(5), func(g *group) {
		g.judge.beCalm()
		var watches []*inquiry
		for _, p := range g.lockers() {
			watches = append(watches, g.watching(p, "leader"))
		}
		leader := g.hold(g.at(0), "leader")
		for turn := 1; turn <= 10; turn++ {
			next := g.queue(g.at(turn%5), "leader", engine.Options{Note: "a note"})
			g.handOn(leader, next)
			leader = next
			g.awaitRoundTrips(2, func() bool {
				for _, q := range watches {
					if !q.shows(leader) {
						return false
					}
				}
				return true
			})
		}
	})
}

func TestAWatchShowsNoGapWhenOtherMembersComeAndGo(t *testing.T) {
	for name, change := range map[string]func(g *group, bystander *process){
		"a bystander dies":       func(_ *group, bystander *process) { bystander.crash() },
		"a member joins":         func(g *group, _ *process) { g.join() },
		"the coordinator dies":   func(g *group, _ *process) { g.coordinator().unplug() },
		"the coordinator leaves": func(g *group, _ *process) { g.coordinator().shutDown(g.Lease) },
	} {
		t.Run(name, func(t *testing.T) {
			script(t, upgraded(5), func(g *group) {
				g.run(g.leases(1.5))
				g.judge.beCalm()
				others := g.running(append(g.officers(), g.coordinator())...)
				leader, q := g.hold(others[0], "leader"), g.watching(others[1], "leader")
				g.True(q.shows(leader))
				change(g, others[2])
				g.run(g.Lease / 2)
				g.settle(2)
				g.Equal(1, q.answers)

				next := g.queue(q.process, "leader", exclusive)
				g.handOn(leader, next)
				g.awaitRoundTrips(2, func() bool { return q.shows(next) })
			})
		})
	}
}

func TestAWatchShowsADeadHolderUntilItsEviction(t *testing.T) {
	script(t, upgraded(4), func(g *group) {
		g.judge.beCalm()
		leader, q := g.hold(g.at(1), "leader"), g.watching(g.at(2), "leader")
		leader.process.crash()
		g.await(2, func() bool { return !q.shows(leader) })
		g.Len(q.process.member.View().Members, 3)
		g.Empty(q.holders)
	})
}

func TestHoldersDoesNotWaitForADeadBystander(t *testing.T) {
	termsScript(t, upgraded(5), func(g *group) {
		holder := g.ordinary()
		bystander := g.ordinary(holder)
		hold := g.hold(holder, "taken")
		bystander.unplug()
		for _, p := range g.lockers() {
			g.True(g.watching(p, "taken").shows(hold))
			g.Empty(g.watching(p, "free").holders)
		}
	})
}

func TestHoldersWaitsForADeadDeputyOnlyIfThereIsNoWriter(t *testing.T) {
	termsScript(t, upgraded(5), func(g *group) {
		hold, asker := g.hold(g.ordinary(), "taken"), g.coordinator()
		g.deputy().unplug()
		taken, free := asker.watch("taken"), asker.watch("free")
		g.await(promptly, taken.answered)
		g.True(taken.shows(hold))
		g.False(free.answered())
		g.await(0.15, free.answered)
		g.Empty(free.holders)
	})
}

func TestHoldersCostsTheSameHoweverManyOtherNamesAreHeld(t *testing.T) {
	script(t, upgraded(4), func(g *group) {
		hold, asker := g.hold(g.at(1), "taken"), g.at(2)
		type cost struct {
			roundTrips float64
			visits     uint64
			packets    int
		}
		ask := func() (c cost) {
			g.run(g.Lease / 10)
			work, before, q := g.startMeter(), g.network.sent[wire.Locks], asker.watch("taken")
			c.roundTrips = g.awaitRoundTrips(2, q.answered)
			g.True(q.shows(hold))
			q.end()
			g.run(g.Lease / 10)
			work.read()
			c.visits, c.packets = work.total, g.network.sent[wire.Locks]-before
			return c
		}
		alone := ask()
		g.holdMany(testflag.Size(2000, 1_000_000), "name ", g.lockers()...)
		g.Equal(alone, ask())
	})
}

func TestEndedWatchesLeaveNothing(t *testing.T) {
	script(t, upgraded(4), func(g *group) {
		g.judge.beCalm()
		hold := g.hold(g.at(1), "a")
		for _, p := range g.lockers() {
			p.watch("a").end() // before any answer
			g.watching(p, "a").end()
			g.watching(p, "free").end()
		}
		g.watching(g.at(2), "a").process.crash()
		g.settle(2)
		hold.release()
		g.awaitRest(0)
	})
}

func TestAWatchOnOneNameCostsTheOthersNothing(t *testing.T) {
	script(t, upgraded(3), func(g *group) {
		type cost struct {
			visits  uint64
			packets int
		}
		passAround := func() cost {
			g.run(g.Lease / 2)
			work, before := g.startMeter(), g.network.sent[wire.Locks]
			for turn := range 30 {
				g.hold(g.at(turn%3), "other").release()
			}
			g.run(g.Lease / 2)
			work.read()
			return cost{visits: work.total, packets: g.network.sent[wire.Locks] - before}
		}
		g.hold(g.at(1), "leader")
		unwatched := passAround()
		for _, p := range g.lockers() {
			g.watching(p, "leader")
		}
		g.Equal(unwatched, passAround())
	})
}

func TestAStoppedWatcherCostsABusyHolderNoMessagesAndThenCatchesUp(t *testing.T) {
	script(t, upgraded(3), func(g *group) {
		holder := g.coordinator()
		watcher := g.besides(holder)
		g.hold(holder, "a").release()
		q := g.watching(watcher, "a")
		watcher.pause()
		before := g.network.bytesSent[wire.Locks]
		for range 1000 {
			g.hold(holder, "a").release()
			g.run(10 * time.Microsecond)
		}
		last := g.hold(holder, "a")
		g.Less(g.network.bytesSent[wire.Locks]-before, 1000)
		watcher.wake()
		g.awaitRoundTrips(2, func() bool { return q.shows(last) })
	})
}

func TestASuspendPutsOffTheEndOfAMinHold(t *testing.T) {
	for name, releasedFirst := range map[string]bool{"released before": true, "released after": false} {
		t.Run(name, func(t *testing.T) {
			script(t, upgraded(4), func(g *group) {
				holder, other := g.at(1), g.at(2)
				hold := g.take(holder, "a", engine.Options{MinHold: g.leases(0.3)})
				if releasedFirst {
					hold.release()
				}
				next := holder.lock("a")
				holder.suspend()
				g.run(g.leases(0.35))
				holder.wake()
				hold.release()
				g.run(g.leases(0.1))

				g.judge.beCalm()
				q := g.watching(other, "a")
				g.True(q.shows(hold))
				q.end()
				try := other.acquire("a", engine.Options{Limited: true})
				g.await(promptly, try.answered)
				g.Equal(engine.Busy, try.state)

				g.run(g.leases(0.1))
				rival := g.queue(other, "a", exclusive)
				g.await(0.11, func() bool { return rival.held() || next.held() })
			})
		})
	}
}
