package sim

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// The judge sees to it that a holder is told before its successor is granted, and that the successor's token is greater.

func (r *request) isRevoked() bool { return r.state == engine.Revoked }

// revocationOf asks a member to revoke a hold.
func (p *process) revocationOf(hold *request) *inquiry { return p.revoke(hold.names[0], hold.token) }

func TestAfterARevocationTheSuccessorEntersWithinFourRoundTrips(t *testing.T) {
	sweep(t, upgraded(4), 16, func(g *group, phase float64) {
		g.judge.beCalm()
		revoker, next := g.at(int(phase*16)%4), g.at(int(phase*4))
		stuck, untouched := g.hold(g.at(1), "a"), g.hold(g.at(1), "b")
		successor := g.queue(next, "a", exclusive)

		q := revoker.revocationOf(stuck)
		g.awaitRoundTrips(4, func() bool { return successor.held() && q.answered() })
		g.True(q.revoked)
		g.True(stuck.isRevoked())
		g.Equal(revoker.addr, stuck.revokedBy)
		g.True(untouched.held())
	})
}

func TestAfterMaxHoldTheSuccessorEntersWithinTwoRoundTrips(t *testing.T) {
	const maxHold = 300 * time.Millisecond
	s := upgraded(4)
	s.level = 0 // MaxHold needs nothing of the other members
	sweep(t, s, 4, func(g *group, phase float64) {
		g.judge.beCalm()
		first := g.hold(g.at(0), "a")
		stuck := g.queue(g.at(1), "a", engine.Options{MaxHold: maxHold})
		g.run(2 * maxHold) // the wait does not count
		g.handOn(first, stuck)
		successor := g.queue(g.at(int(phase*4)), "a", exclusive)

		g.await(1, stuck.isRevoked)
		g.InDelta(maxHold, g.now-stuck.answeredAt, float64(time.Microsecond))
		g.awaitRoundTrips(2, successor.held)
	})
}

func TestALateReleaseOrRevocationFreesNobody(t *testing.T) {
	sweep(t, upgraded(3), 2, func(g *group, phase float64) {
		g.judge.beCalm()
		stuck := g.hold(g.at(1), "a")
		successor := g.queue(g.at(1+int(phase*2)), "a", exclusive)
		third := g.queue(g.at(0), "a", exclusive)
		g.at(0).revocationOf(stuck)
		g.await(promptly, func() bool { return successor.held() || third.held() })
		if third.held() {
			successor, third = third, successor
		}

		late := g.at(2).revocationOf(stuck)
		g.await(promptly, late.answered)
		g.False(late.revoked)
		stuck.release()
		g.run(g.Lease / 4)
		g.handOn(successor, third)
	})
}

// Readers on different members can draw the same token, and the slower one must not be left holding.
func TestARevocationIsAnsweredOnlyWhenEveryReaderWithItsTokenHasBeenTold(t *testing.T) {
	sharedTokens := 0
	sweep(t, upgraded(5), 8, func(g *group, _ float64) {
		g.run(g.leases(1.5))
		var readers []*request
		for _, p := range g.live() {
			readers = append(readers, p.acquire("a", shared))
		}
		g.await(promptly, func() bool { return !slices.ContainsFunc(readers, (*request).waiting) })
		slices.SortStableFunc(readers, func(a, b *request) int { return cmp.Compare(a.token, b.token) })
		for i, slow := range readers[1:] {
			if quick := readers[i]; quick.token == slow.token {
				sharedTokens++
				slow.process.readLag = g.Lease / 100
				q := quick.process.revocationOf(quick)
				g.await(0.5, q.answered)
				g.True(quick.isRevoked() && slow.isRevoked())
				return
			}
		}
	})
	require.NotZero(t, sharedTokens)
}

func TestARevocationFreesEveryNameOfItsHold(t *testing.T) {
	script(t, upgraded(3), func(g *group) {
		g.judge.beCalm()
		stuck := g.take(g.at(1), "a", engine.Options{Also: []string{"b"}, MinHold: time.Hour})
		waiters := []*request{g.queue(g.at(0), "a", exclusive), g.queue(g.at(2), "b", exclusive)}
		g.at(2).revoke("b", stuck.token)
		g.awaitRoundTrips(4, func() bool { return countHeld(waiters) == 2 })
	})
}

func TestRevokingTheHoldOfAMemberThatIsCutOffWaitsForItsLease(t *testing.T) {
	for name, silence := range map[string]func(*process){
		"cut off": func(p *process) { p.world.network.isolate(p.machine) },
		"stopped": (*process).pause,
	} {
		t.Run(name, func(t *testing.T) {
			sweep(t, upgraded(4), 4, func(g *group, phase float64) {
				g.run(g.leases(1.5))
				holder := g.at(int(phase * 4))
				others := g.running(holder)
				stuck, successor := g.hold(holder, "a"), g.queue(others[0], "a", exclusive)
				silence(holder)
				q := others[1].revocationOf(stuck)

				g.await(3, func() bool { return successor.held() || q.answered() })
				g.False(stuck.valid())
				g.Empty(stuck.revokedBy)
				g.await(1, func() bool { return successor.held() && q.answered() })
				g.True(q.revoked)
			})
		})
	}
}

func TestADeposedCoordinatorDeniesNoHoldOfTheNextTerm(t *testing.T) {
	termsScript(t, outside(4), func(g *group) {
		old, other := g.coordinator(), g.ordinary()
		g.strand(old)
		hold := other.lock("a")
		g.await(0.3, hold.held)
		watch, revocation := old.watch("a"), old.revocationOf(hold)
		g.run(g.Lease / 10)
		g.False(watch.answered() || revocation.answered())

		g.heal()
		g.await(0.5, func() bool { return watch.answered() && revocation.answered() })
		g.True(revocation.revoked)
		g.True(hold.isRevoked())
	})
}
