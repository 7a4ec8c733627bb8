package sim

import "testing"

// Clients can lock only through a server whose address they have, and these tests check that a trial expects no more.
// A trial draws at random what befalls whom, so it is run often enough to draw the server.
const trialRuns = 24

// idleTrial returns a trial that has no workload, and whose calm has begun.
func (g *group) idleTrial() *trial {
	g.judge.beCalm()
	return &trial{world: g.world, load: &workload{}, rollout: allUpgraded}
}

func TestACalmSparesTheLastServerOfItsClients(t *testing.T) {
	termsSweep(t, setup{size: 1, clients: 1}, trialRuns, func(g *group, _ float64) {
		server := g.servers()[0]
		g.idleTrial().joinLeaveOrDie()
		g.False(server.dead)
	})
}

func TestIsolationIsNotTriedOnTheOnlyServerAmongAClientsAddresses(t *testing.T) {
	termsSweep(t, setup{size: 1, clients: 1, access: direct}, trialRuns, func(g *group, _ float64) {
		g.join()
		g.settle(3)
		g.idleTrial().failOne()
		g.Zero(g.judge.seen[isolatedRelay])
	})
}

func TestAClientMayLoseAHoldInACalmWhileItsOnlyServerIsSlowToRestart(t *testing.T) {
	termsScript(t, setup{size: 1, clients: 1}, func(g *group) {
		server, client := g.servers()[0], g.liveClients()[0]
		hold := g.hold(client, "a")
		o := &operator{world: g.world, revive: g.idleTrial().revive, slowest: g.Lease}
		o.stop(server.machine)
		g.await(1, hold.lost)

		hold.release()
		o.start(server.machine)
		g.run(g.Lease)
		g.False(g.judge.wasLeftUnserved(client), "the judge still excuses a loss")
	})
}
