package dmutex_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

func statusOf(t *testing.T, node *dmutex.Node) dmutex.Status {
	t.Helper()
	s, err := node.Status(t.Context())
	require.NoError(t, err)
	return s
}

func voterStatuses(answers ...bool) (voters []dmutex.VoterStatus) {
	for i, addr := range addresses(len(answers)) {
		voters = append(voters, dmutex.VoterStatus{Addr: addr, Answers: answers[i]})
	}
	return voters
}

// pairWithWitness starts the voters m00 and m01, and the witness m02.
func pairWithWitness(t *testing.T) []*dmutex.Node {
	g := newGroup(t, dmutex.Config{Voters: addresses(3), Logger: zap.NewNop()})
	nodes := make([]*dmutex.Node, 3)
	var joins sync.WaitGroup
	for i, addr := range g.config.Voters {
		joins.Go(func() {
			var err error
			nodes[i], err = g.tryJoin(addr, func(cfg *dmutex.Config) { cfg.Name, cfg.Witness = "host-"+addr, i == 2 })
			assert.NoError(t, err)
		})
	}
	joins.Wait()
	time.Sleep(lease / 5)
	return nodes
}

func TestStatusShowsHoldersAndWaitersLongestWaitFirst(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		require.NoError(t, acquire(t, nodes[0], "cached").Release())
		idle, writer := acquire(t, nodes[0], "a"), acquire(t, nodes[0], "z")
		reader := acquire(t, nodes[1], "m", dmutex.Shared())
		for _, waiter := range []*attempt{
			begin(t, nodes[2], "z"), begin(t, nodes[2], "m"), begin(t, nodes[1], "z", dmutex.Shared()),
		} {
			defer waiter.cancel()
		}
		time.Sleep(time.Second)

		for _, node := range nodes {
			s := statusOf(t, node)
			assert.Len(t, s.Members, 3)
			assert.Empty(t, s.Voters)
			assert.Equal(t, map[bool]string{true: "local-3"}[cfg.Algorithm == dmutex.Centralized], s.Coordinator)
			for _, lock := range s.Locks {
				for _, claims := range [][]dmutex.Claim{lock.Holders, lock.Waiters} {
					for i := range claims {
						claims[i].Age = claims[i].Age.Truncate(time.Second)
					}
				}
			}
			claim := func(node int, shared bool, token dmutex.Token) dmutex.Claim {
				return dmutex.Claim{Addr: nodes[node].Addr(), Shared: shared, Token: token, Age: time.Second}
			}
			assert.Equal(t, []dmutex.LockStatus{
				{Name: "z", Holders: []dmutex.Claim{claim(0, false, writer.Token())},
					Waiters: []dmutex.Claim{claim(2, false, 0), claim(1, true, 0)}},
				{Name: "m", Holders: []dmutex.Claim{claim(1, true, reader.Token())},
					Waiters: []dmutex.Claim{claim(2, false, 0)}},
				{Name: "a", Holders: []dmutex.Claim{claim(0, false, idle.Token())},
					Waiters: []dmutex.Claim{}},
			}, s.Locks)
		}
	})
}

func TestStatusOfAWitnessIsThatOfTheGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := pairWithWitness(t)
		hold := acquire(t, nodes[0], "x")
		s := statusOf(t, nodes[2])
		assert.Contains(t, []string{"m00", "m01"}, s.Coordinator)
		assert.Equal(t, statusOf(t, nodes[0]).Coordinator, s.Coordinator)
		assert.ElementsMatch(t,
			[]dmutex.MemberStatus{{Addr: "m00", Name: "host-m00"}, {Addr: "m01", Name: "host-m01"}}, s.Members)
		assert.Equal(t, voterStatuses(true, true, true), s.Voters)
		require.Len(t, s.Locks, 1)
		assert.Equal(t, hold.Token(), s.Locks[0].Holders[0].Token)
	})
}

func TestStatusOfAWitnessShowsTheHoldOfAMemberThatHasJustJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t, dmutex.Config{Voters: addresses(1), Logger: zap.NewNop()})
		witness, err := g.tryJoin("m00", func(cfg *dmutex.Config) { cfg.Witness = true })
		require.NoError(t, err)
		for i := range 5 {
			time.Sleep(lease / 7) // so that the joins fall at different times between the witness's own listings
			newcomer, err := g.tryJoin(fmt.Sprint("newcomer-", i), func(*dmutex.Config) {})
			require.NoError(t, err)
			defer letGo(acquire(t, newcomer, newcomer.Addr()))
			require.Len(t, statusOf(t, witness).Locks, i+1)
		}
	})
}

func TestStatusListsASilentWitnessWithoutAnErrorOrALongWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := pairWithWitness(t)
		require.NoError(t, nodes[2].Close())
		began := time.Now()
		assert.Equal(t, voterStatuses(true, true, false), statusOf(t, nodes[0]).Voters)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestStatusNamesASilentMemberAndReturnsTheRest(t *testing.T) {
	for name, c := range map[string]struct{ timeout, atLeast, atMost time.Duration }{
		"until the context ends": {time.Second, time.Second, time.Second},
		"for a lease at most":    {time.Hour, lease / 2, lease},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, nodes := embedded(t, 3, dmutex.Config{Logger: zap.NewNop()})
				acquire(t, nodes[1], "known")
				acquire(t, nodes[2], "unknown")
				g.isolate(nodes[2], nodes)
				ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
				defer cancel()
				began := time.Now()
				s, err := nodes[0].Status(ctx)
				assert.WithinRange(t, time.Now(), began.Add(c.atLeast), began.Add(c.atMost))
				assert.ErrorContains(t, err, `members ["m02"]`)
				if ctx.Err() != nil {
					assert.ErrorIs(t, err, ctx.Err())
				}
				assert.Len(t, s.Members, 3)
				assert.Equal(t, dmutex.VoterStatus{Addr: "m02"}, s.Voters[2])
				require.Len(t, s.Locks, 1)
				assert.Equal(t, "known", s.Locks[0].Name)

				time.Sleep(lease)
				_, err = nodes[2].Status(t.Context())
				assert.ErrorIs(t, err, dmutex.ErrNoQuorum)
			})
		})
	}
}

func TestStatusDoesNotWaitForAMemberThatIsLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, nodes := embedded(t, 1, dmutex.Config{Logger: zap.NewNop()})
		guest := g.join("guest")[0]
		g.Cut("guest", "m00")
		time.AfterFunc(10*time.Millisecond, func() {
			g.Heal()
			assert.NoError(t, guest.Close())
		})
		began := time.Now()
		assert.Len(t, statusOf(t, nodes[0]).Members, 1)
		assert.Less(t, time.Since(began), lease/4)
		time.Sleep(lease)
	})
}

func TestStatusEndsWhenTheNodeCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, nodes := embedded(t, 3, dmutex.Config{Logger: zap.NewNop()})
		g.isolate(nodes[2], nodes)
		time.AfterFunc(time.Second, func() { _ = nodes[0].Close() })
		for range 2 {
			_, err := nodes[0].Status(t.Context())
			assert.ErrorIs(t, err, dmutex.ErrClosed)
		}
	})
}

func TestStatusPagesManyLongNamesOverAFaultyNetwork(t *testing.T) {
	locks := testflag.Size(5_000, 100_000)
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t, dmutex.Config{Voters: addresses(1), Logger: zap.NewNop()})
		g.wrap = func(t transport.Transport) transport.Transport { return unreliable{t} }
		nodes := g.join(addresses(2)...)
		name := func(i int) string { return fmt.Sprintf("%06d%s", i, strings.Repeat("x", 1018)) }
		for i := range locks {
			acquire(t, nodes[1], name(i))
		}
		s := statusOf(t, nodes[0])
		require.Equal(t, locks, len(s.Locks))
		for i, lock := range s.Locks {
			require.True(t, lock.Name == name(i) && len(lock.Holders) == 1, "lock %d", i)
		}

		outsider, err := g.Listen("outsider")
		require.NoError(t, err)
		defer outsider.Close()
		report, err := status.NewOutsider(unreliable{outsider}, "test").Ask(t.Context(), "m00", status.Query{}, lease)
		require.NoError(t, err)
		assert.Empty(t, report.Problem)
		assert.Equal(t, locks, len(report.Locks()))
		assert.Zero(t, nodes[1].Stats().Lost)
	})
}

func TestStatusJunkIsLoggedOnceAndDoesNoHarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.ErrorLevel)
		g, nodes := embedded(t, 1, dmutex.Config{Logger: zap.New(core)})
		stranger, err := g.Listen("stranger")
		require.NoError(t, err)
		defer stranger.Close()
		w := wire.NewWriter()
		wire.Packet{Channel: wire.Status, Body: []byte{0, 1, 0xdb, 0xff, 0xff, 0xff, 0xff}}.Encode(w)
		for range 100 {
			stranger.Send("m00", w.Record())
		}
		synctest.Wait()
		assert.Equal(t, 1, logs.FilterMessage("refused a status message").Len())
		assert.Len(t, statusOf(t, nodes[0]).Members, 1)
	})
}

// BenchmarkStatus reads 100,000 locks from another member over TCP.
func BenchmarkStatus(b *testing.B) {
	const locks = 100_000
	nodes := overTCP(b, 2, dmutex.Config{Logger: zap.NewNop()})
	for i := range locks {
		hold, err := nodes[1].Acquire(b.Context(), fmt.Sprintf("row/%06d", i))
		require.NoError(b, err)
		defer letGo(hold)
	}
	for b.Loop() {
		s, err := nodes[0].Status(b.Context())
		require.NoError(b, err)
		require.Equal(b, locks, len(s.Locks))
	}
}

// An undialable transport works, and says that it has failed to dial one address.
type undialable struct {
	transport.Transport
	addr string
}

func (undialable) SetOwner(transport.Owner) {}
func (undialable) Redial(string)            {}

func (u undialable) Unreachable(addr string) error {
	if addr == u.addr {
		return errors.New("connection refused")
	}
	return nil
}

func TestStatusAtAnyMemberShowsOneThatAnotherCannotDial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, nodes := embedded(t, 2, dmutex.Config{Logger: zap.NewNop(), Name: "host"})
		g.wrap = func(t transport.Transport) transport.Transport { return undialable{t, "m01"} }
		nodes = append(nodes, g.join("guest")...)
		time.Sleep(lease)
		for _, node := range nodes {
			assert.ElementsMatch(t, []dmutex.MemberStatus{
				{Addr: "m00", Name: "host"},
				{Addr: "m01", Name: "host", Unreachable: "from guest: connection refused"},
				{Addr: "guest", Name: "host"},
			}, statusOf(t, node).Members)
		}

		g.Cut("guest", "m01")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s, err := nodes[2].Status(ctx)
		assert.ErrorContains(t, err, `members ["m01"]: context deadline exceeded: connection refused`)
		assert.Contains(t, s.Members, dmutex.MemberStatus{
			Addr: "m01", Name: "host", Unreachable: "from guest: context deadline exceeded: connection refused",
		})
	})
}
