package dmutex_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/transport"
)

type change = func(*dmutex.Config)

func TestABadConfigIsRefusedWithTheFieldAndTheRemedy(t *testing.T) {
	for want, spoil := range map[string]change{
		"Config.Group is empty: give":                 func(c *dmutex.Config) { c.Group = " " },
		"Config.Group has 256 bytes: use at most 255": func(c *dmutex.Config) { c.Group = strings.Repeat("g", 256) },
		"Config.Name has 256 bytes":                   func(c *dmutex.Config) { c.Name = strings.Repeat("n", 256) },
		"Config.Voters is empty and Config.Store is":  func(c *dmutex.Config) { c.Voters = []string{" "} },
		"Config.Voters and Config.Store are both set": func(c *dmutex.Config) { c.Store = store.NewMemory() },
		`Config.Voters lists "a" twice`:               func(c *dmutex.Config) { c.Voters = []string{"a", " a", "b"} },
		"Config.Voters has 99 entries: list at most":  func(c *dmutex.Config) { c.Voters = addresses(99) },
		"Config.Voters has an entry of 256 bytes":     func(c *dmutex.Config) { c.Voters = []string{strings.Repeat("v", 256)} },
		`Config.FormerVoters lists "B" twice`:         func(c *dmutex.Config) { c.FormerVoters = []string{"B", "B "} },
		"Config.FormerVoters has 99 entries":          func(c *dmutex.Config) { c.FormerVoters = addresses(99) },
		"FormerVoters is set and Config.Voters is":    func(c *dmutex.Config) { c.Voters, c.FormerVoters = nil, c.Voters },
		"Config.Algorithm is 4: use centralized":      func(c *dmutex.Config) { c.Algorithm = 4 },
		"Config.Election is 2: use election.Bully":    func(c *dmutex.Config) { c.Election = 2 },
		"Config.Lease is 5ns: use between":            func(c *dmutex.Config) { c.Lease = 5 },
		"Config.Lease is -1s":                         func(c *dmutex.Config) { c.Lease = -time.Second },
		`witness only votes and "a" is not in`:        func(c *dmutex.Config) { c.Witness, c.Voters = true, []string{"b"} },
	} {
		g := newGroup(t, dmutex.Config{Voters: []string{"a"}})
		_, err := g.tryJoin("a", spoil)
		require.ErrorContains(t, err, want)
		again, err := g.Listen("a")
		require.NoError(t, err, "a failed Join closes the transport")
		require.NoError(t, again.Close())
	}

	_, err := dmutex.Join(t.Context(), dmutex.Config{})
	for _, field := range []string{"Config.Group", "Config.Transport", "Config.Voters"} {
		require.ErrorContains(t, err, field)
	}
	_, err = dmutex.Local(0, dmutex.Config{})
	require.ErrorContains(t, err, "0 members")
	_, err = dmutex.Local(2, dmutex.Config{Voters: []string{"a"}})
	require.ErrorContains(t, err, "Config.Voters")
	_, err = dmutex.Local(2, dmutex.Config{Lease: 1})
	require.ErrorContains(t, err, "Config.Lease")
}

func TestAlgorithmNamesParseAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]dmutex.Algorithm{
		"centralized": dmutex.Centralized, "\tToken-Ring\n": dmutex.TokenRing, "tokenring": dmutex.TokenRing,
		"RICART-AGRAWALA": dmutex.RicartAgrawala, "ricart_agrawala": dmutex.RicartAgrawala, "Maekawa": dmutex.Maekawa,
	} {
		got := dmutex.Algorithm(-1)
		require.NoError(t, got.UnmarshalText([]byte(text)))
		require.Equal(t, want, got)
	}
	text, err := dmutex.RicartAgrawala.MarshalText()
	require.NoError(t, err)
	require.Equal(t, "ricart-agrawala", string(text))
	require.ErrorContains(t, new(dmutex.Algorithm).UnmarshalText([]byte("paxos")), `"paxos": use centralized, token-ring`)
	_, err = dmutex.Algorithm(9).MarshalText()
	require.Error(t, err)
}

func TestVotersMayBeListedInAnyOrderCaseAndSpacing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t, dmutex.Config{})
		joined := make(chan error)
		for addr, voters := range map[string][]string{
			"Alpha": {"alpha", "beta", "gamma"},
			"beta":  {" GAMMA", "Beta ", "ALPHA", ""},
			"GAMMA": {"beta", "Alpha", "GAMMA"},
		} {
			go func() {
				node, err := g.tryJoin(addr, func(c *dmutex.Config) { c.Voters = voters })
				if err == nil {
					cycle(node, "x")
				}
				joined <- err
			}()
		}
		for range 3 {
			require.NoError(t, <-joined)
		}
	})
}

func TestJoiningWithOtherSettingsFailsNamingBothValues(t *testing.T) {
	cases := []struct {
		want     string
		spoil    change
		embedded bool // the setting can differ only there
	}{
		{want: `Algorithm is "maekawa" here and "centralized" there`, spoil: func(c *dmutex.Config) { c.Algorithm = dmutex.Maekawa }},
		{want: `Election is "ring" here and "bully" there`, spoil: func(c *dmutex.Config) { c.Election = election.Ring }},
		{`Group is "other" here and "test" there`, func(c *dmutex.Config) { c.Group = "other" }, true},
		{`Voters is "m00, m01" here and "m00, m01, m02" there`, func(c *dmutex.Config) { c.Voters = addresses(2) }, true},
	}
	for _, cfg := range []dmutex.Config{{Voters: addresses(3)}, {Store: store.NewMemory()}} {
		synctest.Test(t, func(t *testing.T) {
			cfg.Logger = zap.NewNop()
			g := newGroup(t, cfg)
			nodes := g.join(addresses(3)...)
			require.NoError(t, nodes[2].Close())
			hold := acquire(t, nodes[0], "x")
			for _, c := range cases {
				if c.embedded && cfg.Store != nil {
					continue
				}
				for _, addr := range []string{"m02", "newcomer"} {
					start := time.Now()
					_, err := g.tryJoin(addr, c.spoil)
					require.ErrorIs(t, err, dmutex.ErrMismatch)
					require.ErrorContains(t, err, c.want)
					require.Less(t, time.Since(start), lease/2)
				}
			}
			g.join("m02")
			require.NoError(t, hold.Release())
		})
	}
}

func TestSettingsBindOnlyWhileAMemberLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t, dmutex.Config{Store: store.NewMemory(), Algorithm: dmutex.TokenRing})
		first := g.join("a")[0]
		_, err := g.tryJoin("b", func(c *dmutex.Config) { c.Election = election.Ring })
		require.NoError(t, err, "Election means nothing without a coordinator")
		_, err = g.tryJoin("c", func(c *dmutex.Config) { c.Group, c.Algorithm = "other", dmutex.Maekawa })
		require.NoError(t, err, "a store serves many groups")
		require.NoError(t, first.Close())
		_, err = g.tryJoin("a", func(c *dmutex.Config) { c.Group, c.Lease = "other", time.Second })
		require.ErrorIs(t, err, dmutex.ErrMismatch)

		lone, err := g.tryJoin("d", func(c *dmutex.Config) { c.Group = "third" })
		require.NoError(t, err)
		require.NoError(t, lone.Close())
		_, err = g.tryJoin("d", func(c *dmutex.Config) { c.Group, c.Algorithm = "third", dmutex.Maekawa })
		require.NoError(t, err)
	})
}

func TestAJoinThatTimesOutNamesTheSilentVoters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.ErrorLevel)
		g := newGroup(t, dmutex.Config{Voters: addresses(4), Logger: zap.New(core)})
		failed := make(chan error)
		for _, addr := range []string{"m00", "m02"} {
			go func() {
				_, err := g.tryJoin(addr)
				failed <- err
			}()
		}
		for range 2 {
			err := <-failed
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, `voters ["m01" "m03"] did not answer`)
		}
		require.Positive(t, logs.FilterMessage("still joining").Len())
	})
}

func TestAFirewalledJoinerStaysOutAndNamesWhomItCannotReach(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		cfg.Store = store.NewMemory()
		g := newGroup(t, cfg)
		holder := g.join("b")[0] // under Centralized it is the coordinator, the one member that a joiner must reach
		g.join("a")
		hold := acquire(t, holder, "x")
		g.Cut("b", "c")
		_, err := g.tryJoin("c")
		require.ErrorContains(t, err, `members ["b"] do not answer`)
		require.NoError(t, hold.Release())
	})
}

func TestAVoterListedUnderAnAliasIsToldSo(t *testing.T) {
	tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{})
	require.NoError(t, err)
	_, port, err := net.SplitHostPort(tcp.Addr())
	require.NoError(t, err)
	_, err = dmutex.Join(t.Context(), dmutex.Config{Group: "test", Transport: tcp, Voters: []string{"localhost:" + port}})
	require.ErrorContains(t, err, `"localhost:`+port+`" of Config.Voters reaches this member, whose address is "`+tcp.Addr())
}

func TestAStrangerAtADepartedMembersAddressIsRefusedAndLogged(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		core, logs := observer.New(zap.ErrorLevel)
		g, nodes := embedded(t, 3, cfg)
		hold := acquire(t, nodes[0], "x")
		require.NoError(t, nodes[2].Close())
		stranger, err := g.tryJoin("m02", func(c *dmutex.Config) {
			c.Group, c.Voters, c.Logger = "other", []string{"m02"}, zap.New(core)
		})
		require.NoError(t, err)
		requireFree(t, stranger, "x")
		time.Sleep(3 * lease)

		require.Equal(t, []int{2, 1}, []int{nodes[0].Stats().Members, stranger.Stats().Members})
		require.NoError(t, hold.Release())
		require.InDelta(t, 3, logs.FilterMessage("refused a message").Len(), 2, "logged, at a bounded rate")
	})
}

func TestTwoReplicasAndAWitnessSurviveTheLossOfOne(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		cfg.Voters = []string{"a", "b", "witness"}
		g := newGroup(t, cfg)
		joined := make(chan *dmutex.Node)
		go func() {
			witness, err := g.tryJoin("witness", func(c *dmutex.Config) { c.Witness, c.Algorithm = true, dmutex.Centralized })
			assert.NoError(t, err)
			joined <- witness
		}()
		nodes := append(g.join("a", "b"), <-joined)
		witness := nodes[2]
		require.NoError(t, witness.Err())
		require.ErrorContains(t, witness.Mutex("x").LockContext(t.Context()), "witness")
		require.Panics(t, witness.Mutex("x").Lock)
		require.False(t, witness.Mutex("x").TryLock())

		defer letGo(acquire(t, nodes[0], "x"))
		g.isolate(nodes[0], nodes)
		require.NoError(t, acquire(t, nodes[1], "x").Release())
		require.Equal(t, 1, nodes[1].Stats().Members)
		g.isolate(witness, nodes)
		time.Sleep(lease)
		require.Equal(t, dmutex.ErrNoQuorum, witness.Err())
	})
}
