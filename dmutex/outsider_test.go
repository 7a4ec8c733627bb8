package dmutex_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/transport"
)

// outsiderOf returns what `dmutex status` and `dmutex revoke` use, over a network that loses and repeats packets.
func outsiderOf(g *group) *status.Outsider {
	listener, err := g.Listen("outsider")
	require.NoError(g.t, err)
	g.t.Cleanup(func() { _ = listener.Close() })
	return status.NewOutsider(unreliable{listener}, "test")
}

// revokeFromOutside revokes a hold of "x".
func revokeFromOutside(t *testing.T, o *status.Outsider, addr string, token dmutex.Token) error {
	return o.Revoke(t.Context(), addr, status.Revocation{Lock: "x", Token: int64(token), By: "the operator"}, 3*time.Second)
}

// witnessed starts a group whose only voter is the witness "w".
func witnessed(t *testing.T, cfg dmutex.Config) *group {
	cfg.Voters = []string{"w"}
	g := newGroup(t, cfg)
	_, err := g.tryJoin("w", func(cfg *dmutex.Config) { cfg.Witness = true })
	require.NoError(t, err)
	return g
}

func TestStatusShowsNotesInfoSlotsAndLostHolds(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := distant(t, 3, withStore(cfg))
		lost := acquire(t, nodes[0], "lost", dmutex.Note("stuck"))
		defer letGo(lost)
		dmutextest.Expire(nodes[0])
		time.Sleep(2 * lease)
		defer begin(t, nodes[0], "lost", dmutex.Note("behind it")).cancel()
		time.Sleep(time.Second)
		defer letGo(acquire(t, nodes[1], "revoked", dmutex.MaxHold(time.Millisecond)))
		slot := takeSlot(t, nodes[1], "api", 1, dmutex.Note("call 1"))
		go func() { _, _ = nodes[2].Semaphore("api", 1).Acquire(t.Context(), dmutex.Note("call 2")) }()
		time.Sleep(10 * roundTrip)

		var lines []string
		for _, lock := range statusOf(t, nodes[2]).Locks {
			for state, claims := range [][]dmutex.Claim{lock.Holders, lock.Lost, lock.Waiters} {
				for _, c := range claims {
					lines = append(lines, strings.Join([]string{lock.Name, []string{"held", "lost", "awaited"}[state], c.Info, c.Note}, "|"))
				}
			}
		}
		require.Equal(t, []string{
			"lost|lost|at m00|stuck", "lost|awaited|at m00|behind it",
			"api[any slot]|awaited|at m02|call 2", "api[slot 0]|held|at m01|call 1", "revoked|lost|at m01|",
		}, lines)
		require.Equal(t, slot.Token(), holdersOf(t, nodes[0], "api[slot 0]")[0].Token)
	})
}

func TestAQueryGetsOnlyWhatItAsksFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, nodes := distant(t, 2, withStore(dmutex.Config{Logger: zap.NewNop()}))
		takeSlot(t, nodes[1], "api", 1)
		defer letGo(acquire(t, nodes[1], "api", dmutex.MaxHold(1)))
		defer letGo(acquire(t, nodes[1], "api2"))
		o := outsiderOf(g)
		for query, want := range map[status.Query][]string{
			{}:                        {"api[slot 0]", "api2"}, // as the first release asks
			{Lost: true}:              {"api[slot 0]", "api", "api2"},
			{Lock: "api", Lost: true}: {"api[slot 0]", "api"},
			{Lock: "api2"}:            {"api2"},
		} {
			report, err := o.Ask(t.Context(), "m00", query, lease)
			require.NoError(t, err)
			var got []string
			for _, e := range report.Entries {
				got = append(got, e.Lock)
			}
			require.Equal(t, want, got, "%+v", query)
			require.Equal(t, "at m01", report.Entries[0].Info)
		}
	})
}

func TestAnOutsiderRevokesThroughAnyMemberOrWitness(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g := witnessed(t, cfg)
		o := outsiderOf(g)
		require.EqualError(t, revokeFromOutside(t, o, "w", 1), "dmutex: no such hold: the group has no members")

		g.wrap = func(t transport.Transport) transport.Transport { return unreliable{t} }
		nodes := g.join("m00", "m01")
		for i := range 60 {
			addr, hold := []string{"w", "m00", "m01"}[i%3], acquire(t, nodes[0], "x")
			require.ErrorIs(t, revokeFromOutside(t, o, addr, hold.Token()+1), dmutex.ErrNotHeld)
			require.NoError(t, hold.Err())
			require.NoError(t, revokeFromOutside(t, o, addr, hold.Token()))
			require.ErrorContains(t, hold.Release(), `revoked by "the operator, through m0`)
		}
	})
}

func TestAWitnessPassesARevocationOnPastADeadMember(t *testing.T) {
	for holder := range 2 {
		t.Run(fmt.Sprint(holder), func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
				g := witnessed(t, cfg)
				nodes := append(g.join("m00"), g.join("m01", "m02")...)
				hold := acquire(t, nodes[holder], "x")
				defer letGo(hold)
				time.Sleep(lease)
				g.isolate(nodes[0], nodes)
				g.Cut("w", "m00")
				require.NoError(t, revokeFromOutside(t, outsiderOf(g), "w", hold.Token()))
				require.ErrorIs(t, hold.Err(), dmutex.ErrLost)
			})
		})
	}
}
