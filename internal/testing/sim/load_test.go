package sim

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A meter adds up the engines' work, which they count in visits to locks, requests and queue entries.
type meter struct {
	group       *group
	seen        map[*process]uint64
	total, peak uint64 // the peak is that of one event
}

func (g *group) startMeter() *meter {
	m := &meter{group: g, seen: map[*process]uint64{}}
	m.read()
	m.total, m.peak = 0, 0
	return m
}

// read is to be called after every event.
func (m *meter) read() {
	for _, p := range m.group.processes {
		visits := p.member.Counters().Engine.Visits
		m.total, m.peak = m.total+visits-m.seen[p], max(m.peak, visits-m.seen[p])
		m.seen[p] = visits
	}
}

func (m *meter) await(leases float64, condition func() bool) {
	m.group.t.Helper()
	m.group.await(leases, func() bool {
		m.read()
		return condition()
	})
}

// maxVisitsInAnEvent would take about 10 ms.
const maxVisitsInAnEvent = 15_000

// checkWorkIsLinear runs a story with a tenth of the names and with all of them. The network keeps packets in order, as
// TCP does. A packet that fills a gap delivers all that waited behind it, so then the link's window is the bound.
func checkWorkIsLinear(t *testing.T, s setup, names int, story func(g *group, names int) *meter) {
	s.latency, s.jitter = 250*time.Microsecond, 0
	eachProtocol(t, s, func(t *testing.T, s setup) {
		var few, many *meter
		play(t, s, 0, func(g *group) { g.assemble(); few = story(g, names/10) })
		few.group = nil
		play(t, s, 0, func(g *group) { g.assemble(); many = story(g, names) })
		t.Logf("%d visits in all and %d in one event; with a tenth of the names %d and %d", many.total, many.peak, few.total, few.peak)
		assert.LessOrEqual(t, many.peak, uint64(maxVisitsInAnEvent), "visits in one event")
		assert.LessOrEqual(t, many.total, 12*few.total+100, "visits in all")
	})
}

// The names are locked in several rounds, because a cache that adapts grows only when they come back.
func TestAFullCacheExpiresInBoundedSteps(t *testing.T) {
	s := outside(3)
	s.latency, s.jitter = 250*time.Microsecond, 0
	eachProtocol(t, s, func(t *testing.T, s setup) {
		play(t, s, 0, func(g *group) {
			g.assemble()
			holder := g.at(1)
			for range 3 {
				for _, hold := range g.holdMany(4096, "name ", holder) {
					hold.release()
				}
			}
			g.run(100 * time.Millisecond)

			m, began := g.startMeter(), g.now
			m.await(2, holder.member.Idle)
			g.Less(g.now-began, time.Second)
			g.Greater(m.total, uint64(2000), "the cache was not full")
			g.LessOrEqual(m.peak, uint64(1000), "visits in one event")
		})
	})
}

// One member holds all the names, so that a single pass over them would exceed maxVisitsInAnEvent.
func TestPassesOverAllNamesGoInBoundedStepsAndTakeLinearWork(t *testing.T) {
	names := testflag.Size(20_000, 2_000_000)
	checkWorkIsLinear(t, setup{size: 3, level: costlyLevel()}, names, func(g *group, names int) *meter {
		holder := g.at(1)
		holds := g.holdMany(names, "name ", holder)
		m := g.startMeter()

		g.judge.beCalm()
		g.join()
		m.await(2, g.settled)
		g.besides(holder).shutDown(g.Lease)
		m.await(2, g.settled)
		m.await(2, g.besides(holder).lock("free").held)

		g.judge.endCalm()
		holder.expire()
		m.await(promptly, func() bool { return holder.member.Counters().Engine.Lost == uint64(names) })
		for _, hold := range holds {
			hold.release()
			m.read()
		}
		m.await(2, g.settled)

		// A shutdown has to find the waiters among the holds, and a halt has to end every hold.
		holds = g.holdMany(names, "name ", holder)
		total, peak := m.total, m.peak
		m = g.startMeter()
		m.total, m.peak = total, peak
		holder.shutDown(g.Lease / 10)
		m.await(1, func() bool { return holder.dead })
		g.True(holds[0].lost() && holds[names-1].lost())
		return m
	})
}

func TestALapseWithManyWaitersForSeveralNamesTakesLinearWork(t *testing.T) {
	checkWorkIsLinear(t, outside(3), testflag.Size(3000, 20_000), func(g *group, names int) *meter {
		p := g.at(1)
		holds := g.holdMany(names, "held ", p)
		for i, hold := range holds {
			p.acquire("also "+strconv.Itoa(i), engine.Options{Also: hold.names})
		}
		g.run(g.Lease / 10)

		m := g.startMeter()
		p.expire()
		m.await(promptly, func() bool { return p.member.Counters().Engine.Lost == uint64(names) })
		for _, hold := range holds {
			hold.release()
			m.read()
		}
		m.await(2, func() bool { return g.judge.grants == 2*names })
		return m
	})
}

// At full size the names are more than a link will queue.
func TestAHandOverOfLongNamesCompletesInMemoryProportionalToThem(t *testing.T) {
	const nameBytes = 1024
	names := testflag.Size(4000, 280_000)
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		leaver := g.coordinator()
		holder := g.besides(leaver)
		holds := g.holdMany(names, strings.Repeat("n", nameBytes-6), holder)
		before, views := liveHeap(), holder.member.Counters().Engine.Views

		leaver.shutDown(g.Lease)
		g.await(0.2, func() bool { return holder.member.Counters().Engine.Views > views })
		free, peak, measuredAt := g.besides(leaver, holder).lock("free"), before, g.network.bytesSent[wire.Locks]
		g.await(2, func() bool {
			if sent := g.network.bytesSent[wire.Locks]; sent-measuredAt > names*nameBytes/2 {
				peak, measuredAt = max(peak, liveHeap()), sent
			}
			return free.held()
		})
		g.Less(peak-before, int64(3*names*nameBytes), "more than a copy of the names for each member")
		g.LessOrEqual(holder.member.Counters().Engine.Views-views, uint64(3), "views")
		g.handOn(holds[names-1], g.queue(free.process, holds[names-1].names[0], exclusive))
	})
}

// If the view opened for one member after another, the first could lock and leave, and so start the hand-over afresh.
func TestAViewOpensForAllMembersTogetherThoughTheGathererIsShortOfTime(t *testing.T) {
	s := outside(6)
	s.Algorithm, s.Limits.VisitsPerEvent, s.stepDelay = catalog.RicartAgrawala, 8, time.Millisecond
	play(t, s, 0, func(g *group) {
		g.assemble()
		g.holdMany(1000, "name ", g.at(1))
		newcomer := g.join()
		g.await(1, newcomer.member.Joined)
		g.await(1, func() bool {
			return !slices.ContainsFunc(g.lockers(), func(p *process) bool { return p.epoch != newcomer.epoch })
		})
		began := g.now
		var requests []*request
		for _, p := range g.lockers() {
			if p != g.at(0) { // the gatherer needs no claims sent
				requests = append(requests, p.lock("of "+p.addr))
			}
		}
		g.await(2, func() bool { return slices.ContainsFunc(requests, (*request).held) })
		first := g.now
		g.await(2, func() bool { return !slices.ContainsFunc(requests, (*request).waiting) })
		g.Less(g.now-first, (first-began)/4)
	})
}

// The links are so slow that a hand-over takes longer than the time between two newcomers.
func TestEveryMemberIsServedWhileNewcomersArriveFasterThanHandOversComplete(t *testing.T) {
	names := testflag.Size(1500, 100_000)
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		g.holdMany(names, "name ", g.lockers()...)
		g.bandwidth = 25 * names
		g.judge.disturb(10 * g.Lease)
		waits := g.probe(g.lockers(), exclusive)
		for end := g.now + 4*g.Lease; g.now < end; {
			g.join()
			for range 3 {
				g.run(100 * time.Millisecond)
				for _, p := range g.live()[3:] {
					if p.member.Joined() && !p.closing {
						p.shutDown(g.Lease)
					}
				}
			}
		}
		g.Less(waits.longestWait(), 2.0)
	})
}

func TestAJoinOverSlowLinksLosesNoHoldAndSendsUnderTwiceTheNecessaryBytes(t *testing.T) {
	eachProtocol(t, setup{size: 3, voters: 3, level: costlyLevel()}, func(t *testing.T, s setup) {
		bytesOfAJoin := func(s setup) (sent int) {
			play(t, s, 0, func(g *group) {
				g.assemble()
				g.judge.beCalm()
				g.holdMany(testflag.Brief(2000, 10_000), "a name of the usual length, number ", g.lockers()...)
				before := g.network.bytesSent[wire.Locks]
				g.await(3, g.join().lock("free").held)
				g.run(2 * g.Lease)
				sent = g.network.bytesSent[wire.Locks] - before
			})
			return sent
		}
		necessary := bytesOfAJoin(s)
		s.latency, s.bandwidth = 50*time.Millisecond, 4_000_000/8
		sent := bytesOfAJoin(s)
		t.Logf("%d bytes, where a fast link takes %d", sent, necessary)
		assert.Less(t, sent, 2*necessary+1000)
	})
}

// A round trip takes longer than PollWait here. Should the coordinator choose the first member that answers it, the
// preferred one would soon take over, and all the names would be sent again in a second hand-over.
func TestACoordinatorThatLeavesOverSlowLinksHandsOverOnceAndSendsUnderTwiceTheNecessaryBytes(t *testing.T) {
	const leaver, successor = 0, 1
	for holder := successor; holder < 4; holder++ {
		t.Run("member "+strconv.Itoa(holder)+" holds the names", func(t *testing.T) {
			bytesOfALeave := func(s setup, seed uint64) (sent int) {
				play(t, s, seed, func(g *group) {
					var members []*process
					for _, m := range g.machines {
						members = append(members, g.start(m, func(c *member.Config) { c.Priority = s.size - m.index }))
					}
					g.settle(3)
					g.run(quietLeases * g.Lease)
					g.Same(members[leaver], g.coordinator())
					g.judge.beCalm()
					g.holdMany(testflag.Brief(2000, 10_000), strings.Repeat("n", 60), members[holder])
					g.run(g.Lease)

					before, term := g.network.bytesSent[wire.Locks], members[holder].member.View().Term.ID
					members[leaver].shutDown(g.Lease)
					g.run(3 * g.Lease)
					sent = g.network.bytesSent[wire.Locks] - before
					g.Same(members[successor], g.coordinator())
					g.Equal(term, members[holder].member.View().Term.Previous.ID, "there was a term in between")
				})
				return sent
			}
			fast := embedded(4, 3)
			fast.Algorithm, fast.level = catalog.Centralized, membership.TermsLevel
			slow := fast
			slow.latency, slow.jitter, slow.bandwidth = 50*time.Millisecond, time.Millisecond, 4_000_000/8
			necessary := bytesOfALeave(fast, 0)
			for seed := range uint64(4) {
				sent := bytesOfALeave(slow, seed)
				t.Logf("%d bytes, where a fast link takes %d", sent, necessary)
				assert.Less(t, sent, 2*necessary)
			}
		})
	}
}

// The names are long enough for the probes to fill the dead member's queue.
func TestTriesBesideADeadBystanderDoNotStallPlainLocks(t *testing.T) {
	tries, prefix := testflag.Size(5000, 100_000), strings.Repeat("n", 200)
	script(t, outside(4), func(g *group) {
		if g.Algorithm != catalog.Centralized {
			return // the others need the bystander for a plain lock too
		}
		bystander := g.ordinary(g.coordinator())
		p := g.besides(g.coordinator(), bystander)
		bystander.crash()
		for i := range tries {
			r := p.acquire(prefix+strconv.Itoa(i), try)
			r.onAnswer = r.release
			g.run(10 * time.Microsecond)
		}
		g.Len(p.member.View().Members, 4, "the bystander was evicted too soon for this test")
		g.hold(p, "plain")
	})
}

func TestAJoinAndALeaveSendNothingForEachHeldNameAndFlushNoCache(t *testing.T) {
	eachStore(t, 4, 3, func(t *testing.T, s setup) {
		termsScript(t, s, func(g *group) {
			g.judge.beCalm()
			g.holdMany(testflag.Size(4000, 1_000_000), "name ", g.lockers()...)
			cacher := g.ordinary()
			for range 10 {
				g.hold(cacher, "cached").release()
			}
			before, work := g.network.bytesSent[wire.Locks], g.startMeter()
			relock := func() {
				r := cacher.lock("cached")
				g.True(r.held(), "the cache was flushed")
				r.release()
			}

			visitor := g.join()
			work.await(0.1, func() bool { return visitor.member.Joined() && g.settled() })
			relock()
			visitor.shutDown(g.Lease)
			work.await(0.1, func() bool { return visitor.dead && g.settled() })
			relock()
			g.run(g.Lease / 10)
			work.read()
			g.Less(g.network.bytesSent[wire.Locks]-before, 1000)
			g.LessOrEqual(work.peak, uint64(maxVisitsInAnEvent))
		})
	})
}
