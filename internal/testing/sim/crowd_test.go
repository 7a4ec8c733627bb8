package sim

import (
	"slices"
	"strconv"
	"testing"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// gatherCrowd starts many clients at once, and returns them when they have joined and found their relays.
func (g *group) gatherCrowd(size int) (crowd []*process) {
	for range size {
		crowd = append(crowd, g.start(g.addClient()))
	}
	g.run(g.leases(2))
	for _, client := range crowd {
		g.True(client.member.Joined())
	}
	return crowd
}

// The simulator charges nothing for a packet. So this test makes the answers late, as busy servers do, and counts.
func TestACrowdRepeatsLittleWhileANewCoordinatorAnswersLate(t *testing.T) {
	termsScript(t, outside(3), func(g *group) {
		crowd := g.gatherCrowd(1000)
		var requests []*request
		packets, lateUntil := 0, g.now+g.Lease
		g.network.intercept = func(p *packet) bool {
			if p.channel() != wire.Envelopes || g.now >= lateUntil {
				return true
			}
			if packets++; p.to.process.client {
				g.agenda.add(g.now+g.leases(0.3), g.network.newPacket(p.from, p.to, p.bytes))
			}
			return !p.to.process.client
		}
		g.coordinator().crash()
		for i, client := range crowd {
			requests = append(requests, client.lock("name "+strconv.Itoa(i)))
		}
		g.run(g.leases(1.5))
		for _, r := range requests {
			g.True(r.held())
		}
		g.LessOrEqual(packets/len(crowd), 30, "packets for each client") // over 100 at the pace of a lone client
	})
}

func TestEvictingACrowdTakesFewListings(t *testing.T) {
	termsScript(t, outside(3), func(g *group) {
		for _, client := range g.gatherCrowd(200) {
			client.crash()
		}
		before := g.store.lists
		g.run(g.leases(2))
		g.Len(g.coordinator().member.View().Members, 3)
		g.Less(g.store.lists-before, 100, "listings") // over 600 with one for each eviction
	})
}

// A crowd is more patient with a silent member, which must not use up the time that Isolation allows.
func TestIsolationHoldsInACrowd(t *testing.T) {
	termsSweep(t, embedded(4, 3), testflag.Size(2, 30), func(g *group, phase float64) {
		crowd := g.gatherCrowd(testflag.Brief(100, 1000))
		g.run(g.leases(quietLeases + phase))
		victim := g.coordinator()
		if phase >= 0.5 {
			victim = g.deputy()
		}
		// A client prefers the coordinator as its relay, so only those without it send through another.
		exposed := slices.DeleteFunc(crowd, func(p *process) bool {
			return !slices.Contains(p.relays(), victim) || victim != g.coordinator() && slices.Contains(p.relays(), g.coordinator())
		})
		g.NotEmpty(exposed)
		waits := g.probe(exposed[:min(len(exposed), 20)], exclusive, try)
		g.run(g.upTo(g.Lease / 50))
		victim.unplug()
		g.run(g.leases(1.5))
		g.LessOrEqual(waits.longestWait(), 0.3)
	})
}
