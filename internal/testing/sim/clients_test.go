package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// connectClient adds a client behind the load balancer, which can reach only the given members if there are any. It
// returns once the client has two relays.
func (g *group) connectClient(only ...*process) *process {
	g.t.Helper()
	m := g.addClient()
	for _, other := range g.serverMachines() {
		if only != nil && !slices.Contains(only, other.process) {
			g.network.sever(m, other)
		}
	}
	client := g.start(m)
	g.await(20, func() bool { return client.member.Joined() && len(client.relays()) == 2 })
	g.heal()
	g.settle(1)
	return client
}

// plainServers returns the members that are neither clients nor voters, and hold no office.
func (g *group) plainServers() []*process {
	return slices.DeleteFunc(g.running(g.officers()...), func(p *process) bool { return p.client || p.isVoter() })
}

// The kinds of message on the Relay channel that carry a call on the store.
const (
	relayedCall   = 3
	relayedResult = 4
)

func (p *packet) isRelayed(kind byte) bool {
	return p.channel() == wire.Relay && wire.DecodePacket(wire.NewReader(p.bytes)).Body[0] == kind
}

func TestAClientJoinsThoughItsFirstFourDialsLeadToAMachineWithoutPower(t *testing.T) {
	s := outside(4)
	s.access = throughBlindBalancer
	termsSweep(t, s, 1, func(g *group, _ float64) {
		dead := g.plainServers()[0]
		dead.unplug()
		g.settle(3)

		turnBefore := slices.Index(g.serverMachines(), dead.machine) + len(g.serverMachines()) - 1
		g.network.balancerTurn = turnBefore
		began, client := g.now, g.start(g.addClient())
		for range 3 {
			g.True(g.runUntil(silentPatience, func() bool { return g.network.balancerTurn != turnBefore }))
			g.Equal(dead.machine, client.dialer.balanced)
			g.network.balancerTurn = turnBefore
		}
		g.True(g.runUntil(silentPatience, client.member.Joined))
		g.Less(g.now-began, silentPatience)
	})
}

func TestAClientKeepsItsHoldsThoughItsAddressLeadsToAnotherMemberOnEveryDial(t *testing.T) {
	eachStore(t, 4, 3, func(t *testing.T, s setup) {
		s.access = throughBlindBalancer
		termsSweep(t, s, 4, func(g *group, phase float64) {
			client, used := g.connectClient(), map[*machine]bool{}
			hold := g.hold(client, "a")
			for _, m := range g.serverMachines() {
				client.disconnect()
				g.run(g.leases(0.1 + phase/2))
				g.Len(client.relays(), 2)
				for _, relay := range client.relays() {
					used[relay.machine] = true
				}
				m.process.shutDown(g.Lease)
				g.await(1, func() bool { return !m.runs() })
				g.run(g.Lease)
				g.start(m)
				g.settle(1)
			}
			g.Greater(len(used), 2)
			g.handOn(hold, g.queue(g.coordinator(), "a", exclusive))
		})
	})
}

func TestAClientRenewsThroughAnotherRelayWhenOneDiesBeforeItsReply(t *testing.T) {
	eachStore(t, 5, 3, func(t *testing.T, s setup) {
		termsSweep(t, s, 4, func(g *group, phase float64) {
			client := g.connectClient()
			hold := g.hold(client, "a")
			var relay *process
			g.network.intercept = func(p *packet) bool {
				if relay == nil && p.isRelayed(relayedResult) {
					relay = p.from.process
				}
				return relay == nil || p.from != relay.machine
			}
			g.await(0.3, func() bool { return relay != nil })
			[]func(){relay.crash, relay.unplug}[int(2*phase)]()
			g.run(2 * g.Lease)
			g.NotContains(client.relays(), relay)
			g.handOn(hold, g.queue(g.servers()[0], "a", exclusive))
		})
	})
}

func TestAClientCountsItsLeaseFromWhenItSentTheRenewal(t *testing.T) {
	eachStore(t, 3, 3, func(t *testing.T, s setup) {
		termsScript(t, s, func(g *group) {
			client := g.connectClient()
			hold := g.hold(client, "a")
			waiter := g.queue(g.coordinator(), "a", exclusive)

			// One more renewal gets through, and its reply comes just in time to count.
			var sentAt time.Duration
			g.network.intercept = func(p *packet) bool {
				switch {
				case p.from == client.machine && sentAt == 0 && p.isRelayed(relayedCall):
					sentAt = g.now
					return true
				case p.to == client.machine && p.isRelayed(relayedResult):
					g.agenda.add(sentAt+g.leases(0.45), g.network.newPacket(p.from, p.to, p.bytes))
				}
				return p.from != client.machine && p.to != client.machine
			}
			g.await(2, waiter.held)
			g.InDelta(timing.Lease(g.Lease).Trust(), hold.lostAt-sentAt, float64(time.Millisecond))
		})
	})
}

func TestAClientLeavesRelaysThatAreCutOffInTimeToKeepItsHolds(t *testing.T) {
	cuts := map[string]func(g *group, relay *process){
		"from the store": func(g *group, relay *process) {
			g.store.fail(pick(g.rand, refusing, hanging), relay.machine)
			for _, voter := range g.deployment.voters {
				g.network.sever(relay.machine, voter)
			}
		},
		"from the coordinator": func(g *group, relay *process) { g.network.sever(relay.machine, g.coordinator().machine) },
	}
	for name, cut := range cuts {
		t.Run(name, func(t *testing.T) {
			eachStore(t, 7, 3, func(t *testing.T, s setup) {
				termsSweep(t, s, 6, func(g *group, phase float64) {
					client, coordinator := g.connectClient(g.plainServers()[:2]...), g.coordinator()
					hold := g.hold(client, "a")
					g.run(g.leases(1 + phase))
					for _, relay := range client.relays() {
						cut(g, relay)
					}
					g.await(0.6, client.lock("b").held)
					g.run(3 * g.Lease)
					g.handOn(hold, g.queue(coordinator, "a", exclusive))
				})
			})
		})
	}
}

func TestARevocationReachesAnIdleClientThoughAnEnvelopeFromItsFormerRelaysComesLate(t *testing.T) {
	eachStore(t, 7, 3, func(t *testing.T, s setup) {
		termsSweep(t, s, 4, func(g *group, phase float64) {
			former, coordinator := g.plainServers()[:2], g.coordinator()
			client := g.connectClient(former...)
			var late *packet
			g.network.intercept = func(p *packet) bool {
				if late == nil && p.to == coordinator.machine && p.channel() == wire.Envelopes {
					late = g.network.newPacket(p.from, p.to, p.bytes)
				}
				return true
			}
			hold := g.hold(client, "a")
			for _, relay := range former {
				g.network.sever(client.machine, relay.machine)
			}
			g.await(2, func() bool {
				return len(client.relays()) == 2 && !slices.Contains(client.relays(), former[0]) && !slices.Contains(client.relays(), former[1])
			})
			g.run(g.leases(1 + phase))

			g.agenda.add(g.now, late)
			g.run(g.hop())
			coordinator.revocationOf(hold)
			g.await(promptly, hold.isRevoked)
		})
	})
}

func TestAClientThatIsBetweenConnectionsWhenAHandOverStartsKeepsItsHolds(t *testing.T) {
	eachStore(t, 4, 3, func(t *testing.T, s setup) {
		termsSweep(t, s, 6, func(g *group, phase float64) {
			client, old, other := g.connectClient(), g.coordinator(), g.ordinary()
			hold := g.hold(client, "a")
			waiter := g.queue(other, "a", exclusive)
			client.disconnect()
			g.run(g.hop() / 2)
			g.network.isolate(client.machine)
			[]func(){func() { old.shutDown(g.Lease) }, old.crash, old.unplug}[int(phase*3+0.1)]()
			g.awaitNewTerm(other, 0.3)
			g.run(g.Lease / 20)
			g.Empty(client.relays())

			g.heal()
			g.run(2 * g.Lease)
			g.handOn(hold, waiter)
		})
	})
}

func TestAClientThatHasReportedInANewTermTakesNoGrantFromTheDeposedCoordinator(t *testing.T) {
	termsScript(t, outside(4), func(g *group) {
		old, other := g.coordinator(), g.ordinary()
		client := g.connectClient(old, other)
		hold := g.hold(old, "a")
		waiter := g.queue(client, "a", exclusive)
		g.strand(old)
		g.await(0.3, client.lock("free").held)
		g.await(0.3, func() bool { return client.term().ID != old.term().ID })

		g.network.isolate(client.machine)
		delete(g.network.cuts, route{client.machine, old.machine})
		delete(g.network.cuts, route{old.machine, client.machine})
		client.disconnect()
		delivered := 0
		g.network.intercept = func(p *packet) bool {
			if p.from == old.machine && p.to == client.machine && p.carried() == wire.Locks {
				delivered++
			}
			return true
		}
		g.await(0.5, func() bool { return client.dialer.connections[old.machine] != nil })
		g.run(g.judge.reach())
		hold.release()
		g.run(g.Lease / 10)
		g.Positive(delivered)
		g.True(waiter.waiting())

		g.heal()
		g.await(1, waiter.held)
	})
}

func TestTheClientsOfASilentCoordinatorReportThroughAnotherMemberInTime(t *testing.T) {
	eachStore(t, 3, 3, func(t *testing.T, s setup) {
		termsSweep(t, s, testflag.Size(3, 50), func(g *group, phase float64) {
			old, holds := g.coordinator(), []*request{}
			for _, name := range []string{"a", "b", "c"} {
				holds = append(holds, g.hold(g.connectClient(old, pick(g.rand, g.servers()...), g.deputy()), name))
			}
			g.True(slices.ContainsFunc(g.liveClients(), func(p *process) bool { return slices.Contains(p.relays(), old) }))
			g.run(g.leases(quietLeases + phase))
			g.LessOrEqual(g.longestWaitBeside(old, (*process).unplug), 0.3)
			for _, hold := range holds {
				g.True(hold.held())
			}
		})
	})
}

func TestAClientReadsANewTermAtOnceThoughItFirstAskedTheSilentCoordinator(t *testing.T) {
	termsSweep(t, outside(2), 2, func(g *group, _ float64) {
		old, heir, m := g.coordinator(), g.deputy(), g.addClient()
		g.network.sever(m, heir.machine) // so the coordinator is the first relay, and takes the calls
		client := g.start(m)
		g.await(1, client.member.Joined)
		g.heal()
		g.await(8, func() bool { return len(client.relays()) == 2 })

		// The heir's welcome is delayed, so that its notice of the view comes first.
		var askedOld bool
		g.network.intercept = func(p *packet) bool {
			if heir.term().ID == old.term().ID {
				return true
			}
			askedOld = askedOld || p.from == m && p.to == old.machine && p.isRelayed(relayedCall)
			if p.from == heir.machine && p.to == m && p.channel() == wire.Relay {
				g.agenda.add(g.now+4*g.hop(), g.network.newPacket(p.from, p.to, p.bytes))
				return false
			}
			return true
		}
		old.pause()
		g.awaitNewTerm(heir, 0.3)
		g.await(promptly, func() bool { return client.term().ID == heir.term().ID })
		g.True(askedOld)
	})
}

func TestAClientFindsItsSecondRelayThoughItsAddressMostlyLeadsToWitnesses(t *testing.T) {
	termsScript(t, setup{size: 7, voters: 5, witnesses: 5}, func(g *group) {
		client := g.connectClient()
		for turn := range g.serverMachines() {
			g.network.balancerTurn = turn
			client.disconnect()
			g.run(g.Lease / 8)
			g.Len(client.relays(), 2)
		}
	})
}

func TestAClientThatHasLongHadOneRelaySoonFindsAMemberThatJoins(t *testing.T) {
	termsSweep(t, outside(1), 4, func(g *group, phase float64) {
		client := g.start(g.addClient())
		g.run(g.leases(16 + 8*phase))
		g.join()
		g.await(0.5, func() bool { return len(client.relays()) == 2 })
	})
}

func TestAnIdleClientWhoseOnlyRelayIsASilentCoordinatorReportsInTime(t *testing.T) {
	s := outside(3)
	s.access = direct
	termsSweep(t, s, 10, func(g *group, phase float64) {
		old, other, m := g.coordinator(), g.ordinary(), g.addClient()
		for _, p := range g.running(old) {
			g.network.sever(m, p.machine)
		}
		client := g.start(m)
		g.await(1, client.member.Joined)
		g.run(g.leases(9 + phase/5)) // until it seldom looks for a second relay
		g.heal()
		g.Len(client.relays(), 1)
		old.pause()
		g.await(0.3, other.lock("free").held)
	})
}

func TestAnIdleClientWhoseSpareRelayHasLongBeenSilentReportsInTimeWhenTheCoordinatorFallsSilent(t *testing.T) {
	for name, disconnected := range map[string]bool{"its connections last": false, "it must dial the balancer": true} {
		t.Run(name, func(t *testing.T) {
			termsSweep(t, outside(3), 20, func(g *group, phase float64) {
				old, m := g.coordinator(), g.addClient()
				others := g.running(old)
				client := g.start(m)
				g.await(1, func() bool { return client.member.Joined() && len(client.relays()) == 2 })
				for _, p := range others {
					g.network.sever(m, p.machine)
				}
				g.run(g.leases(9 + phase/5)) // until it seldom looks for another relay
				g.heal()
				for _, p := range others {
					if disconnected {
						client.dialer.forget(p.machine)
					}
				}
				g.Len(client.relays(), 2)
				old.pause()
				g.await(0.3, others[0].lock("free").held)
			})
		})
	}
}

func TestAClientJoinsThoughTheFirstOfItsRelaysCannotReachIt(t *testing.T) {
	termsScript(t, outside(3), func(g *group) {
		m := g.addClient()
		g.network.sever(m, g.coordinator().machine)
		g.network.intercept = func(p *packet) bool { return p.from != m || p.carried() != wire.Membership }
		client := g.start(m)
		g.await(1, func() bool { return len(client.relays()) == 2 })

		// The first relay still answers calls and greetings, so the client has no reason to replace it.
		first := client.relays()[0]
		g.network.intercept = func(p *packet) bool {
			return p.from != first.machine || p.to != m || p.channel() != wire.Envelopes
		}
		g.await(0.2, client.serving)
	})
}

func TestAClientThatIsKeptWaitingKnocksLessOftenThoughOthersJoin(t *testing.T) {
	termsScript(t, outside(3), func(g *group) {
		m, knocks := g.addClient(), 0
		g.network.intercept = func(p *packet) bool {
			isKnock := p.from == m && p.carried() == wire.Membership
			if isKnock {
				knocks++
			}
			return !isKnock
		}
		client := g.start(m)
		g.await(1, func() bool { return knocks > 0 })
		g.run(g.leases(1))

		knocks = 0
		for range 5 {
			g.start(g.addClient())
			g.run(g.leases(0.2))
		}
		assert.LessOrEqual(g.t, knocks, 2*2*6, "five rounds in a lease and one to spare, of a knock and an application through both relays")
		g.network.intercept = nil
		g.await(0.3, client.serving)
	})
}

func TestAClientOfASlowStoreWritesNoMoreOftenThanItRenews(t *testing.T) {
	termsScript(t, outside(3), func(g *group) {
		client, calls := g.connectClient(), 0
		g.network.intercept = func(p *packet) bool {
			if p.from == client.machine && p.isRelayed(relayedCall) {
				calls++
			}
			if p.to == client.machine && p.isRelayed(relayedResult) {
				g.agenda.add(g.now+g.leases(0.15), g.network.newPacket(p.from, p.to, p.bytes))
				return false
			}
			return true
		}
		g.run(g.leases(1))
		calls = 0
		g.run(g.leases(2))
		assert.InDelta(g.t, 10, calls, 1)
		assert.True(g.t, client.serving())
	})
}

func TestAClientOfASlowStoreKeepsItsLeaseThroughAShortOutage(t *testing.T) {
	termsScript(t, outside(3), func(g *group) {
		client := g.connectClient()
		var lastCall, outageFrom, outageUntil time.Duration
		g.network.intercept = func(p *packet) bool {
			if p.from == client.machine && p.isRelayed(relayedCall) {
				lastCall = g.now
				return g.now < outageFrom || g.now >= outageUntil
			}
			if p.to == client.machine && p.isRelayed(relayedResult) {
				g.agenda.add(g.now+g.leases(0.11), g.network.newPacket(p.from, p.to, p.bytes))
				return false
			}
			return true
		}
		g.run(g.leases(1))
		outageFrom, outageUntil = lastCall+g.leases(0.19), lastCall+g.leases(0.61)
		for range 100 {
			g.run(g.leases(0.01))
			require.True(g.t, client.serving())
		}
	})
}

func TestNobodyGetsAClientsLockBeforeItsLeaseIsOverWhenAllButTheWitnessesStop(t *testing.T) {
	for name, returns := range map[string]bool{"the client stays away": false, "the client returns": true} {
		t.Run(name, func(t *testing.T) {
			termsScript(t, setup{size: 5, voters: 3, witnesses: 3}, func(g *group) {
				client := g.connectClient()
				hold := g.hold(client, "a")
				g.network.isolate(client.machine)
				for _, p := range g.servers() {
					p.shutDown(g.Lease)
					g.await(0.4, func() bool { return p.dead })
				}
				newcomer := g.join()
				g.network.sever(newcomer.machine, client.machine)
				waiter := newcomer.lock("a")
				g.await(0.2, newcomer.serving)
				g.True(hold.held())
				if returns {
					g.heal()
					g.run(2 * g.Lease)
					g.handOn(hold, waiter)
					return
				}
				g.await(1.5, waiter.held)
				g.True(hold.lost())
			})
		})
	}
}

func TestAClientThatFailsIsToldFirstFreesItsLocksInAboutALeaseAndDelaysNobodyElses(t *testing.T) {
	for name, strike := range map[string]func(*process){
		"killed":    (*process).crash,
		"unplugged": (*process).unplug,
		"stopped":   (*process).pause,
		"cut off":   func(p *process) { p.world.network.isolate(p.machine) },
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, 3, 3, func(t *testing.T, s setup) {
				s.drift = true
				termsSweep(t, s, testflag.Size(3, 50), func(g *group, phase float64) {
					victim, other := g.connectClient(), g.connectClient()
					hold := g.hold(victim, "a")
					successor := g.queue(other, "a", exclusive)
					g.run(g.leases(phase))
					struckAt := g.now
					longest := g.longestWaitBeside(victim, strike)
					g.True(successor.held())
					freedAfter := float64(successor.answeredAt-struckAt) / float64(g.Lease)
					g.t.Logf("freed after %.2f leases; the others waited %.4f", freedAfter, longest)
					g.LessOrEqual(longest, unnoticed)
					g.LessOrEqual(freedAfter, 1.3)
					if !victim.dead && !victim.paused {
						g.True(hold.lost())
						g.Less(hold.lostAt, successor.answeredAt)
					}
				})
			})
		})
	}
}

func TestAMemberCanTakeTheAddressOfAClientThatHasLeft(t *testing.T) {
	termsScript(t, outside(2), func(g *group) {
		client, old := g.connectClient(), g.coordinator()
		g.hold(client, "a").release()
		client.unplugged = true // so its relays hear of no reset, as with a transport that reports none
		client.shutDown(g.Lease)
		g.await(0.1, func() bool { return client.dead })

		client.client = false
		heir := g.start(client.machine)
		g.await(0.2, heir.serving)
		g.settle(0.2)
		old.shutDown(g.Lease)
		g.await(0.2, func() bool { return old.dead })
		g.await(0.1, heir.lock("a").held)
	})
}

// The embedded store says that it was replaced only by failing the calls in progress. Those may all be clients'. A relay
// that overlooked this would go on from the old store's view, and could write over a new one that has the same version.
func TestARelayForgetsAReplacedStoreThoughOnlyAClientsCallFindsThatOut(t *testing.T) {
	termsSweep(t, embedded(5, 3), 4, func(g *group, _ float64) {
		relay, voters := g.machines[4].process, g.machines[:3]
		client := g.connectClient(relay, g.machines[3].process)
		g.network.sever(client.machine, g.machines[3])

		// The relay passes on one call and is paused. Its request is delayed until a new store serves.
		var request []byte
		var clientCalled bool
		g.network.intercept = func(p *packet) bool {
			clientCalled = clientCalled || p.from == client.machine && p.to == relay.machine && p.isRelayed(relayedCall)
			if clientCalled && request == nil && p.from == relay.machine && p.channel() == wire.Raft {
				request = slices.Clone(p.bytes)
				return false
			}
			return true
		}
		g.await(1, func() bool { return request != nil })
		relay.pause()
		oldView := relay.member.View()
		client.crash()
		g.network.isolate(relay.machine)
		g.restartAll(voters)
		g.await(3, voters[0].process.lock("a").held)

		var reply *packet // the last is the leader's, which has had to ask a majority
		g.network.intercept = func(p *packet) bool {
			if p.to == relay.machine && p.channel() == wire.Raft {
				reply = g.network.newPacket(p.from, p.to, p.bytes)
			}
			return true
		}
		for _, voter := range voters {
			g.network.launch(g.network.newPacket(relay.machine, voter, request))
		}
		g.run(g.Lease / 10)
		g.NotNil(reply)
		relay.member.Receive(relay.time(), reply.from.addr, reply.bytes) // on waking, before its timer fires
		g.NotSame(oldView, relay.member.View())

		g.heal()
		relay.wake()
		g.await(2, relay.lock("b").held)
	})
}

func TestAClientsHoldIsNotForgottenWhenAReleasedWitnessWritesAViewInTheMiddleOfATerm(t *testing.T) {
	sawViewWithoutTerm := false
	for run := range uint64(12) {
		play(t, setup{size: 5, voters: 3, witnesses: 1, level: membership.TermsLevel}, run, func(g *group) {
			g.machines[2].level = membership.BaseLevel
			g.assemble()
			client, other := g.connectClient(), g.coordinator()
			hold := g.hold(client, "a")
			waiter := g.queue(other, "a", exclusive)
			g.run(g.upTo(g.Lease)) // so that the victim does not renew just before the members list
			victim := g.join()
			g.settle(0.2)
			g.run(g.upTo(g.Lease))
			victim.crash()
			g.await(2, func() bool {
				sawViewWithoutTerm = sawViewWithoutTerm || other.term().ID == 0
				return g.settled()
			})
			g.run(g.Lease)
			g.Equal(other.term().ID, client.term().ID)
			g.handOn(hold, waiter)
		})
	}
	assert.True(t, sawViewWithoutTerm, "the witness never wrote the view")
}

// A released witness ignores a client's greetings, so the group hears nothing of the client until it dials again.
func TestAClientThatIsLedToAReleasedWitnessTakesItsPlaceInLineOnceItHasJoined(t *testing.T) {
	play(t, setup{size: 5, voters: 3, witnesses: 3, level: membership.TermsLevel}, 0, func(g *group) {
		witness := g.machines[2]
		witness.level = membership.BaseLevel
		g.assemble()
		g.run(g.leases(1.5))
		g.judge.beCalm()
		g.run(5 * g.judge.reach())

		g.network.balancerTurn = witness.index - 1
		client := g.start(g.addClient())
		waiter := client.lock("a")
		g.run(2 * g.judge.reach())
		g.Same(witness, client.dialer.balanced)
		hold := g.hold(g.servers()[0], "a")
		g.False(client.member.Joined())

		g.await(0.2, client.member.Joined)
		g.run(6 * g.judge.reach())
		later := g.queue(g.servers()[1], "a", exclusive)
		g.handOn(hold, waiter)
		g.handOn(waiter, later)
	})
}
