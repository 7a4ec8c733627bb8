package sim

import (
	"fmt"
	"testing"

	"github.com/godmutex/go-dmutex/internal/engine"
)

func TestAHolderWhosePacketsVanishIsToldBeforeItsSuccessorStarts(t *testing.T) {
	for name, cut := range map[string]func(n *network, holder, other *machine){
		"both ways": (*network).sever,
		"outbound":  (*network).cut,
		"inbound":   func(n *network, holder, other *machine) { n.cut(other, holder) },
	} {
		t.Run(name, func(t *testing.T) {
			sweep(t, setup{size: 4, voters: 3, drift: true}, 4, func(g *group, phase float64) {
				holder := g.machines[int(phase*4)].process
				hold := g.hold(holder, "a")
				for _, other := range g.machines {
					cut(&g.network, holder.machine, other)
				}
				successor := g.besides(holder).lock("a")
				g.await(2, successor.held)
				g.True(hold.lost())
				g.Less(hold.lostAt, successor.answeredAt)
			})
		})
	}
}

func TestAMemberThatIsCutOffFromAllButTheStoreResignsAlone(t *testing.T) {
	for _, stumbled := range []bool{false, true} {
		t.Run(fmt.Sprint("after a short cut ", stumbled), func(t *testing.T) {
			sweep(t, outside(5), 10, func(g *group, phase float64) {
				loner := g.at(int(phase*10) / 2)
				if int(phase*10)%2 == 0 {
					g.busy()
				}
				other := g.besides(loner)
				if stumbled {
					g.network.isolate(loner.machine)
					g.after(g.Lease/3, g.heal)
					for _, p := range g.lockers() {
						r := p.acquire(p.addr, try)
						r.onAnswer = r.release
					}
					g.run(g.Lease)
				}
				g.network.isolate(loner.machine)
				if g.usesTerms() { // the others do not need the loner, so the cut shows only when it needs the coordinator
					loner.lock("loner's")
				}
				// Of so many names, some need another member under any algorithm.
				r := other.acquire("a", engine.Options{Limited: true, Also: []string{"b", "c", "d", "e"}})
				g.await(3, func() bool { return r.held() && len(other.member.View().Members) == 4 })
				g.run(g.leases(3))
				g.Equal([]string{loner.addr}, g.resignations())
				g.heal()
				g.settle(1)
			})
		})
	}
}

func TestOfTwoMembersThatCannotReachEachOtherTheLaterJoinerResigns(t *testing.T) {
	script(t, outside(5), func(g *group) {
		earlier, later := g.at(3), g.at(4)
		asker := earlier
		if g.usesTerms() { // only the coordinator has links, and it stays however late it joined
			earlier, later = g.coordinator(), g.ordinary()
			asker = later
		}
		g.network.sever(earlier.machine, later.machine)
		asker.acquire("a", try)
		g.run(g.leases(6))
		g.Equal([]string{later.addr}, g.resignations())
		g.ErrorContains(later.member.Obstacle(), earlier.addr)
		g.hold(earlier, "b")
	})
}

func TestNoHealthyHolderResignsOverACrashedOrPausedPeer(t *testing.T) {
	sweep(t, setup{size: 4, drift: true}, 10, func(g *group, phase float64) {
		hold, peer := g.hold(g.at(3), "a"), g.at(0)
		g.busy()
		for range 3 {
			peer.pause()
			g.run(g.leases(0.4 + phase/2))
			peer.wake()
			g.run(g.leases(0.05))
		}
		peer.crash()
		g.run(g.leases(4))
		g.Empty(g.resignations())
		g.True(hold.held())
	})
}

func TestAFirewalledJoinerStaysOutAndNamesOnlyWhomItCannotReach(t *testing.T) {
	script(t, outside(3), func(g *group) {
		g.judge.beCalm()
		holder := g.at(2)
		if g.usesTerms() { // a newcomer needs to reach nobody else
			holder = g.coordinator()
		}
		hold, epoch := g.hold(holder, "a"), holder.epoch
		g.busy()
		joiner := g.join()
		g.network.cut(hold.process.machine, joiner.machine)
		g.run(g.Lease / 4)
		g.runUntil(g.leases(3), func() bool {
			g.EqualError(joiner.member.Obstacle(), fmt.Sprintf("members [%q] do not answer", hold.process.addr))
			return false
		})
		g.Equal(epoch, hold.process.epoch)
		g.heal()
		g.settle(0.2)
	})
}
