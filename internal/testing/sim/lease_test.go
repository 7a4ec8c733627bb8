package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

func isRenewal(c storecall.Call) bool {
	return strings.HasPrefix(c.Key, "member-") && c.Old != 0 && c.Value != nil
}

func (g *group) hasRecord(key string) bool {
	return slices.ContainsFunc(g.store.records, func(r store.Record) bool { return r.Key == key })
}

func TestALockHeldForTenLeasesIsNotLost(t *testing.T) {
	script(t, setup{size: 4, voters: 3, drift: true}, func(g *group) {
		hold := g.hold(g.at(3), "a")
		waiter := g.queue(g.at(0), "a", exclusive)
		g.run(g.leases(10))
		g.handOn(hold, waiter)
	})
}

func TestAnObserverCountsALeaseFromTheReplyToASlowListing(t *testing.T) {
	sweep(t, outside(2), 10, func(g *group, phase float64) {
		holder, observer := g.at(0), g.at(1)
		g.hold(holder, "a")
		waiter := g.queue(observer, "a", exclusive)
		g.store.intercept = func(p *process, c storecall.Call, f *fate) {
			if p == observer && c.IsList() && !holder.dead {
				f.effectAt, f.answerAt = g.leases(0.44), g.leases(0.45)
			}
		}
		g.run(g.leases(1 + phase/2))
		holder.crash()
		// Only the listings under way get through, so one that was asked long before the last renewal shows it first.
		g.store.fail(hanging, observer.machine)
		g.after(g.leases(0.2), g.heal)
		g.await(3, waiter.held)
	})
}

func TestAHolderCountsItsLeaseFromSendingASlowRenewal(t *testing.T) {
	sweep(t, outside(2), 4, func(g *group, phase float64) {
		g.run(g.leases(phase / 5))
		holder := g.at(1)
		hold := g.hold(holder, "a")
		waiter := g.queue(g.at(0), "a", exclusive)
		var sentAt time.Duration
		g.store.intercept = func(p *process, c storecall.Call, f *fate) {
			if p == holder && isRenewal(c) && sentAt == 0 {
				sentAt, f.answerAt = g.now, g.leases(0.45)
				g.store.fail(hanging, holder.machine)
			}
		}
		g.await(2, waiter.held)
		g.InDelta(sentAt+g.leases(0.8), hold.lostAt, float64(time.Millisecond))
	})
}

func TestReadingItsOwnRecordGivesAMemberTheVersionAndNoLease(t *testing.T) {
	script(t, outside(3), func(g *group) {
		holder := g.at(2)
		hold := g.hold(holder, "a")
		unanswered := 1
		g.store.intercept = func(p *process, c storecall.Call, f *fate) {
			if p == holder && isRenewal(c) && unanswered > 0 {
				unanswered--
				f.err = errBroken
			}
		}
		g.run(g.leases(2))
		g.True(hold.held(), "one lost reply must cost nothing")

		unanswered = 1000
		g.await(0.801, hold.lost)
	})
}

func TestAnIncarnationWhoseCreateHadAnUnknownOutcomeIsOver(t *testing.T) {
	sweep(t, outside(2), 4, func(g *group, phase float64) {
		var doubtful string
		g.store.intercept = func(_ *process, c storecall.Call, f *fate) {
			if strings.HasPrefix(c.Key, "member-") && c.Old == 0 && doubtful == "" {
				doubtful, f.effectAt, f.err = c.Key, g.leases(phase), errBroken
			} else if doubtful != "" && c.Key == doubtful {
				g.Nil(c.Value, "the doubtful record was written again")
			}
		}
		joiner := g.join()
		g.settle(0.5)
		g.NotEqual(doubtful, joiner.member.View().Members[2].Key)
		hold := g.hold(joiner, "a")
		g.run(g.leases(2))
		g.True(hold.held())
		g.False(g.hasRecord(doubtful))
	})
}

func TestANewcomerWaitsForTheLeaseThatIsWrittenInADeadMembersRecord(t *testing.T) {
	script(t, setup{size: 1, Settings: member.Settings{Lease: 10 * time.Second}}, func(g *group) {
		g.hold(g.at(0), "a")
		g.at(0).crash()
		newcomer := g.join(func(c *member.Config) { c.Settings.Lease = time.Second })
		g.GreaterOrEqual(g.await(1.2, newcomer.lock("a").held), 1.0)
	})
}

func TestAStoppedHolderFailsItsFirstCheckAndItsSuccessorHasAGreaterToken(t *testing.T) {
	for name, stop := range map[string]func(*process){"paused": (*process).pause, "suspended": (*process).suspend} {
		t.Run(name, func(t *testing.T) {
			script(t, embedded(3, 3), func(g *group) {
				holder, other := g.at(0), g.at(1)
				hold := g.hold(holder, "a")
				stop(holder)
				successor := other.lock("a")
				g.run(g.leases(2))
				g.True(successor.held())
				g.Greater(successor.token, hold.token)
				holder.wake()
				g.Equal(g.now, hold.lostAt)
			})
		})
	}
}

func TestAHolderThatWakesJustInTimeIsToldAsTheWallClockEndsItsLease(t *testing.T) {
	script(t, outside(5), func(g *group) {
		holder := g.at(4)
		hold := g.hold(holder, "a")
		g.await(1, func() bool { return holder.member.LeaseLeft(holder.time()) > g.leases(0.799) })
		end := g.now + holder.member.LeaseLeft(holder.time())
		g.network.isolate(holder.machine)
		g.store.fail(hanging, holder.machine)
		g.LessOrEqual(holder.member.Deadline()-holder.time().Mono, g.Lease/10, "its timer would run on after waking")
		holder.suspend()
		g.run(g.leases(0.79))
		holder.wake()
		g.await(1, hold.lost)
		g.InDelta(end, hold.lostAt, float64(time.Millisecond))
	})
}

func TestAWaiterDoesNotEnterOnAGrantThatOutlivedItsLease(t *testing.T) {
	script(t, embedded(4, 3), func(g *group) {
		stalled := g.machines[3].process
		first := g.hold(g.besides(stalled), "a")
		waiter := g.queue(stalled, "a", exclusive)
		stalled.pause()
		first.release()
		second := first.process.lock("a")
		g.run(g.leases(2))
		stalled.wake() // and finds the grant among its packets
		g.settle(1)
		g.handOn(second, waiter)
	})
}

func TestAHolderThatIsToldOfItsLossAndNeverUnlocksKeepsOutNoOtherMember(t *testing.T) {
	script(t, embedded(3, 3), func(g *group) {
		holder, other := g.at(0), g.at(1)
		hold := g.hold(holder, "a")
		neighbour := g.queue(holder, "a", exclusive)
		holder.expire()
		g.True(hold.lost())
		next := other.lock("a")
		g.await(1.5, next.held)
		g.settle(1)
		next.release()
		g.hold(other, "a").release()
		g.run(g.Lease)
		g.True(neighbour.waiting())
		hold.release()
		g.await(promptly, neighbour.held)
	})
}

func eachOutage(t *testing.T, test func(*testing.T, outage)) {
	t.Run("calls fail at once", func(t *testing.T) { test(t, refusing) })
	t.Run("calls hang", func(t *testing.T) { test(t, hanging) })
}

func TestARequestForSeveralNamesBehindALostHoldKeepsOutNoOtherMember(t *testing.T) {
	sweep(t, outside(3), 2, func(g *group, phase float64) {
		p, q, alsoB := g.at(1), g.at(2), engine.Options{Also: []string{"b"}}
		lost := g.hold(p, "b")
		var both *request
		if phase == 0 {
			both = g.queue(p, "a", alsoB)
		}
		p.expire()
		g.settle(2)
		if both == nil {
			both = g.queue(p, "a", alsoB)
		}
		g.hold(q, "a").release()
		tried := p.acquire("a", engine.Options{Limited: true, Also: alsoB.Also})
		g.await(promptly, func() bool { return tried.state == engine.Busy })
		lost.release()
		g.await(promptly, both.held)
	})
}

func TestMembersDoNotKeepAStoreOverloadedByRepeatingTheirListings(t *testing.T) {
	script(t, outside(16), func(g *group) {
		g.store.fail(refusing, g.machines...)
		g.run(g.Lease)
		g.heal()

		// Calls queue up, and are carried out even if their caller has given up. One listing each takes a sixth of a lease.
		var freeAt time.Duration
		g.store.intercept = func(_ *process, c storecall.Call, f *fate) {
			if freeAt = max(freeAt, g.now); c.IsList() {
				freeAt += g.Lease / 100
			}
			f.effectAt, f.answerAt = f.effectAt+freeAt-g.now, f.answerAt+freeAt-g.now
		}
		g.settle(10)
		g.await(1, g.at(0).lock("a").held)
	})
}

func TestAnOutageOfUnderHalfALeaseLosesNoHold(t *testing.T) {
	eachOutage(t, func(t *testing.T, how outage) {
		sweep(t, setup{size: 5, drift: true}, 40, func(g *group, phase float64) {
			g.judge.beCalm()
			for _, p := range g.lockers() {
				g.take(p, "a", shared)
			}
			g.run(g.leases(phase / 5))
			g.store.fail(how, g.machines...)
			g.run(g.leases(0.499))
			g.heal()
			g.run(g.Lease)
			g.Len(slices.DeleteFunc(g.judge.unfinished(), (*request).lost), 5)
		})
	})
}

// The last renewal before the outage takes effect, but its reply never comes.
func TestAnOutageThatSwallowsTheReplyToARenewalLosesNoHold(t *testing.T) {
	eachOutage(t, func(t *testing.T, how outage) {
		sweep(t, setup{size: 5, drift: true}, 20, func(g *group, phase float64) {
			holder := g.at(4)
			hold := g.hold(holder, "a")
			g.store.intercept = func(p *process, c storecall.Call, f *fate) {
				if p == holder && isRenewal(c) {
					f.answerAt, g.store.intercept = never, nil
					g.store.fail(how, g.machines...)
					g.after(g.leases(0.499-phase/10), g.heal)
				}
			}
			g.run(g.leases(2))
			g.True(hold.held())
		})
	})
}

func TestAnOutageOfOverALeaseTellsTheHoldersAndLockingResumes(t *testing.T) {
	eachOutage(t, func(t *testing.T, how outage) {
		sweep(t, outside(5), 4, func(g *group, phase float64) {
			holder, other := g.at(4), g.at(0)
			hold := g.hold(holder, "a")
			waiter := g.queue(other, "a", exclusive)
			g.store.fail(how, g.machines...)
			g.await(0.8, hold.lost)
			g.run(g.leases(0.5 + phase))
			refused := other.acquire("b", try)
			g.Equal(engine.NoLease, refused.state)
			g.ErrorContains(other.member.Obstacle(), "the store does not work")
			hold.release()
			g.heal()
			g.await(0.5, waiter.held)
			g.Greater(waiter.token, hold.token)
			g.settle(0.5)
		})
	})
}

func TestMembersLapseAndResumeAfterAnOperatorDeletesTheRecords(t *testing.T) {
	sweep(t, outside(5), 5, func(g *group, phase float64) {
		g.run(g.leases(phase / 5))
		hold := g.hold(g.at(4), "a")
		waiter := g.queue(g.at(0), "a", exclusive)
		g.store.records = nil
		g.await(0.3, hold.lost)
		hold.release()
		g.await(2, waiter.held)
		g.settle(1)
	})
}

func delayListings(slow *process, delay time.Duration) func(*process, storecall.Call, *fate) {
	return func(p *process, c storecall.Call, f *fate) {
		if p == slow && c.IsList() {
			f.answerAt += delay
		}
	}
}
