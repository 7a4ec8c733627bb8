package sim

import (
	"slices"
	"testing"
	"time"
)

// eachPair runs a story for every way to pick two members besides the coordinator. The network has no jitter, so that
// the two are often in step: their links have carried the same bytes, and their clocks show the same Lamport time.
func eachPair(t *testing.T, story func(g *group, a, b *process)) {
	const others = 4
	const pairs = others * (others - 1)
	sweep(t, setup{size: 1 + others, latency: 250 * time.Microsecond}, pairs, func(g *group, phase float64) {
		members := slices.DeleteFunc(g.lockers(), func(p *process) bool { return p == g.coordinator() })
		pair := int(phase*pairs + 0.5)
		story(g, members[pair%others], members[(pair+1+pair/others)%others])
		g.Empty(g.resignations())
		g.checkLogs()
	})
}

// The two requests have equal stamps, so the grant for one would also suit the other.
func TestAGrantThatReachesTheWrongWaiterGivesNoSecondHolder(t *testing.T) {
	eachPair(t, func(g *group, a, b *process) {
		sender := g.coordinator()
		hold := g.hold(sender, "x")
		first, second := a.lock("x"), b.lock("x")
		g.run(g.judge.reach())

		g.network.divert(sender.machine, a.machine, b.machine, time.Millisecond)
		hold.release()
		g.run(g.Lease / 4)
		if second.held() {
			first, second = second, first
		}
		g.handOn(first, second)
	})
}

// A member that took another's bytes for its own would later skip as many of its own as repeats.
func TestAReplyThatReachesTheWrongMemberStrandsNoWaiter(t *testing.T) {
	eachPair(t, func(g *group, a, b *process) {
		g.network.divert(g.coordinator().machine, a.machine, b.machine, time.Millisecond)
		g.await(0.25, a.lock("x").held)
		g.await(0.25, b.lock("y").held)
	})
}

func TestAGrantForAnEarlierProcessAtTheSameAddressIsIgnored(t *testing.T) {
	script(t, outside(3), func(g *group) {
		old := g.besides(g.coordinator())
		var recorded []*packet
		g.network.intercept = func(p *packet) bool {
			if p.to == old.machine {
				recorded = append(recorded, g.network.newPacket(p.from, p.to, p.bytes))
			}
			return true
		}
		g.hold(old, "x")
		g.network.intercept = nil

		restarted := old.restart()
		g.settle(2)
		hold := g.hold(g.besides(restarted), "x")
		waiter := g.queue(restarted, "x", exclusive)
		for _, p := range recorded {
			g.network.launch(p)
		}
		g.run(g.Lease / 4)
		g.handOn(hold, waiter)
	})
}
