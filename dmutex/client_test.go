package dmutex_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

// via turns a member's config into that of a client, which knows nothing but the group's name and the addresses.
func via(addrs ...string) func(*dmutex.Config) {
	return func(c *dmutex.Config) {
		*c = dmutex.Config{Group: c.Group, Transport: c.Transport, Logger: c.Logger, Via: addrs}
	}
}

func (g *group) client(addr string, changes ...func(*dmutex.Config)) *dmutex.Node {
	g.t.Helper()
	node, err := g.tryJoin(addr, append([]func(*dmutex.Config){via(addresses(3)...)}, changes...)...)
	require.NoError(g.t, err)
	return node
}

// eachCell runs a test with three servers on either kind of store, on simulated time.
func eachCell(t *testing.T, cfg dmutex.Config, test func(*testing.T, *group, []*dmutex.Node)) {
	cfg.Logger = zap.NewNop()
	t.Run("embedded", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			g, servers := embedded(t, 3, cfg)
			test(t, g, servers)
		})
	})
	t.Run("outside", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			cfg.Store = store.NewMemory()
			g := newGroup(t, cfg)
			test(t, g, g.join(addresses(3)...))
		})
	})
}

func TestClientHasTheWholeAPI(t *testing.T) {
	eachCell(t, dmutex.Config{Election: 1}, func(t *testing.T, g *group, servers []*dmutex.Node) {
		ctx := t.Context()
		a := g.client("a", func(c *dmutex.Config) { c.Info = "a's page" })
		b := g.client("b", via(" M02 ", "", "m02"))
		hold, err := a.Acquire(ctx, "x", dmutex.Note("backup"))
		require.NoError(t, err)
		for _, other := range []*dmutex.Node{b, servers[1]} {
			_, err = other.Acquire(ctx, "x", dmutex.MaxWait(0))
			require.ErrorIs(t, err, dmutex.ErrBusy)
		}

		time.Sleep(3 * lease) // until only the coordinator remembers the way to a client that it does not relay for
		for _, asker := range append([]*dmutex.Node{a, b}, servers...) {
			status, err := asker.Status(ctx)
			require.NoError(t, err)
			require.Len(t, status.Members, 5)
			require.Len(t, status.Locks, 1)
			require.Equal(t, "a", status.Locks[0].Holders[0].Addr)
			require.Equal(t, hold.Token(), status.Locks[0].Holders[0].Token)
		}
		require.Equal(t, 5, b.Stats().Members)

		holders, err := b.Holders(ctx, "x")
		require.NoError(t, err)
		require.Equal(t, []string{"a's page", "backup"}, []string{holders[0].Info, holders[0].Note})
		require.NoError(t, b.Revoke(ctx, "x", hold.Token()))
		require.ErrorIs(t, hold.Release(), dmutex.ErrRevoked)

		first, err := a.Semaphore("s", 2).Acquire(ctx)
		require.NoError(t, err)
		second, err := b.Semaphore("s", 2).Acquire(ctx)
		require.NoError(t, err)
		require.NotEqual(t, first.Slot(), second.Slot())
	})
}

func TestClientTakesTheGroupsLeaseUnlessItHasOne(t *testing.T) {
	eachCell(t, dmutex.Config{Lease: 2 * time.Second}, func(t *testing.T, g *group, _ []*dmutex.Node) {
		require.InDelta(t, 1.6, g.client("a").Stats().LeaseLeft.Seconds(), 0.1)
		short := g.client("b", func(c *dmutex.Config) { c.Lease = time.Second })
		require.InDelta(t, 0.8, short.Stats().LeaseLeft.Seconds(), 0.1)

		long, want := g.client("c", func(c *dmutex.Config) { c.Lease = time.Minute }), 48.0
		if g.config.Store == nil {
			want = 1.6 // the embedded store caps it
		}
		require.InDelta(t, want, long.Stats().LeaseLeft.Seconds(), 0.1)
	})
}

// Simulated time passes only while every goroutine waits for a timer.
func TestClientJoinsLocksAndLeavesWithoutWaitingForATimer(t *testing.T) {
	eachCell(t, dmutex.Config{}, func(t *testing.T, g *group, servers []*dmutex.Node) {
		for i := range 10 {
			time.Sleep(20 * time.Millisecond) // the least age at which a view may be replaced
			began := time.Now()
			client := g.client(fmt.Sprint("c", i))
			require.NoError(t, client.Do(t.Context(), "x", func(context.Context, dmutex.Token) error { return nil }))
			require.NoError(t, client.Close())
			require.Less(t, time.Since(began), 18*time.Millisecond)
		}
		time.Sleep(lease / 50)
		require.Equal(t, 3, servers[0].Stats().Members)
	})
}

func TestClientKeepsItsHoldThroughARollingRestart(t *testing.T) {
	eachCell(t, dmutex.Config{}, func(t *testing.T, g *group, servers []*dmutex.Node) {
		hold, err := g.client("a").Acquire(t.Context(), "x")
		require.NoError(t, err)
		rival := g.client("b")
		for i, addr := range addresses(3) {
			require.NoError(t, servers[i].Close())
			g.join(addr)
			_, err = rival.Acquire(t.Context(), "x", dmutex.MaxWait(0))
			require.ErrorIs(t, err, dmutex.ErrBusy)
		}
		time.Sleep(2 * lease)
		require.NoError(t, hold.Release())
		require.Zero(t, rival.Stats().Lapses)
	})
}

func TestWrongStartOfAClientFailsQuicklyAndSaysWhatToDo(t *testing.T) {
	cases := []struct {
		name   string
		group  dmutex.Config
		change func(*dmutex.Config)
		want   string
	}{
		{name: "group", change: func(c *dmutex.Config) { c.Group = "other" }, want: `Config.Group is "other" here and "test" there`},
		{name: "algorithm", group: dmutex.Config{Algorithm: dmutex.Maekawa}, want: `clients need the centralized algorithm, and its Config.Algorithm is "maekawa"`},
		{name: "witnesses", group: dmutex.Config{Witness: true}, want: "run `dmutex serve` with --clients"},
		{name: "voters", change: func(c *dmutex.Config) { c.Voters = addresses(3) }, want: "Config.Via and Config.Voters are both set"},
		{name: "former", change: func(c *dmutex.Config) { c.FormerVoters = addresses(3) }, want: "Config.FormerVoters are both set"},
		{name: "store", change: func(c *dmutex.Config) { c.Store = store.NewMemory() }, want: "Config.Store are both set"},
		{name: "witness", change: func(c *dmutex.Config) { c.Witness = true }, want: "Config.Witness are both set"},
		{name: "many", change: via(addresses(17)...), want: "list at most 16"},
		{name: "name", change: func(c *dmutex.Config) { c.Name = strings.Repeat("n", 129) }, want: "a client's has at most 128"},
		{name: "lease", change: func(c *dmutex.Config) { c.Lease = -time.Second }, want: "Config.Lease is -1s"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.group.Logger = zap.NewNop()
				g, _ := embedded(t, 3, c.group)
				changes, began := []func(*dmutex.Config){via(addresses(3)...)}, time.Now()
				if c.change != nil {
					changes = append(changes, c.change)
				}
				_, err := g.tryJoin("client", changes...)
				require.ErrorContains(t, err, c.want)
				require.Less(t, time.Since(began), 1500*time.Millisecond)
			})
		})
	}
}

func TestClientGivesUpOnSilentAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := newGroup(t, dmutex.Config{Logger: zap.NewNop()}).tryJoin("client", via("nobody"))
		require.ErrorIs(t, err, dmutex.ErrNoQuorum)
		require.ErrorContains(t, err, `"nobody" does not answer: check that Config.Via leads to running members`)
		require.InDelta(t, 15, time.Since(began).Seconds(), 0.5)
	})
}

// A crowd that starts together must leave slow members the time to welcome it.
func TestClientGreetsASilentAddressLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t, dmutex.Config{Logger: zap.NewNop()})
		slow, err := g.Listen("slow")
		require.NoError(t, err)
		defer slow.Close()
		var packets atomic.Int64
		slow.Receive(func(string, []byte) { packets.Add(1) })

		_, err = g.tryJoin("client", via("slow"))
		require.ErrorIs(t, err, dmutex.ErrNoQuorum)
		require.InDelta(t, 70, packets.Load(), 10, "a greeting and a question about the release, twice a second for 15 s")
	})
}

func dialClient(t *testing.T, secret []byte, addrs ...string) (*dmutex.Node, error) {
	tcp, err := transport.DialTCP(transport.TCPConfig{Secret: secret})
	require.NoError(t, err)
	return joinOver(t.Context(), t, tcp, dmutex.Config{Group: "test", Via: addrs, Logger: zap.NewNop()})
}

func TestClientsOverTCP(t *testing.T) {
	t.Parallel()
	servers, _ := tcpGroup(t, transport.TCPConfig{Secret: newSecret}, dmutex.Config{Store: store.NewMemory()})
	closed := listenTCP(t, "127.0.0.1:0", transport.TCPConfig{})
	require.NoError(t, closed.Close())

	var count int
	var clients sync.WaitGroup
	for _, server := range servers {
		clients.Go(func() {
			client, err := dialClient(t, newSecret, closed.Addr(), server.Addr())
			if !assert.NoError(t, err) {
				return
			}
			for range 20 {
				assert.NoError(t, client.Do(t.Context(), "x", func(context.Context, dmutex.Token) error { count++; return nil }))
			}
			status, err := client.Status(t.Context())
			assert.NoError(t, err)
			for _, member := range status.Members {
				assert.Empty(t, member.Unreachable)
			}
		})
	}
	clients.Go(func() {
		_, err := dialClient(t, oldSecret, servers[0].Addr())
		assert.ErrorIs(t, err, transport.ErrMisconfigured)
		assert.ErrorContains(t, err, "give its secret in TCPConfig.Secret")
	})
	clients.Go(func() {
		_, err := dialClient(t, newSecret, closed.Addr())
		assert.ErrorContains(t, err, "refused")
		assert.ErrorContains(t, err, "check that Config.Via leads to running members")
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	})
	clients.Wait()
	require.Equal(t, 60, count)
}

// The clients have the longest names and the addresses of DialTCP, as the view must fit in one record of the store.
func TestAFullGroupCountsExactlyAndRefusesAClientUntilAnotherLeaves(t *testing.T) {
	if testing.Short() {
		t.Skip("joins a thousand clients")
	}
	eachCell(t, dmutex.Config{}, func(t *testing.T, g *group, _ []*dmutex.Node) {
		g.config = dmutex.Config{Group: g.config.Group, Name: strings.Repeat("n", 128), Logger: zap.NewNop(), Via: addresses(3)}
		addrs := make([]string, 1008)
		for i := range addrs {
			addrs[i] = fmt.Sprintf("client-%016x.invalid:1", i)
		}
		began := time.Now()
		clients := g.join(addrs...)
		require.Less(t, time.Since(began), 3*lease)

		var count atomic.Int64
		var turns sync.WaitGroup
		for _, client := range clients {
			turns.Go(func() {
				assert.NoError(t, client.Do(t.Context(), "counter", func(context.Context, dmutex.Token) error {
					before := count.Load()
					time.Sleep(time.Microsecond) // so that a second holder would undo this step
					count.Store(before + 1)
					return nil
				}))
			})
		}
		turns.Wait()
		require.EqualValues(t, len(clients), count.Load())

		began = time.Now()
		_, err := g.tryJoin("surplus")
		require.ErrorContains(t, err, "the group is at its limit of 1008 clients")
		require.Less(t, time.Since(began), lease/5)

		require.NoError(t, clients[0].Close())
		requireFree(t, g.join("successor")[0], "x")
	})
}
