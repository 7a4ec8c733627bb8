package dmutex_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
)

func TestOnEventHearsOfEachGrantRefusalAndReleaseWithTheCallersContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type caller struct{}
		var heard []string
		var tokens []dmutex.Token
		var node *dmutex.Node
		node = local(t, 1, dmutex.Config{Logger: zap.NewNop(), OnEvent: func(ctx context.Context, e dmutex.Event) {
			require.Equal(t, time.Now(), e.Start.Add(e.Duration))
			node.Stats() // the hook may use the node
			tokens = append(tokens, e.Token)
			heard = append(heard, fmt.Sprint(ctx.Value(caller{}), " ", e.Kind, " ", e.Name, " ", e.Shared, e.Duration, e.Err))
		}})[0]
		as := func(name string) context.Context { return context.WithValue(t.Context(), caller{}, name) }

		hold, err := node.Acquire(as("ann"), "x", dmutex.Shared(), dmutex.Also("a"))
		require.NoError(t, err)
		_, err = node.Acquire(as("bob"), "x", dmutex.MaxWait(time.Second))
		require.Equal(t, dmutex.ErrBusy, err)
		require.NoError(t, hold.Release())
		require.NoError(t, hold.Release())
		require.Equal(t, []dmutex.Token{hold.Token(), 0, hold.Token()}, tokens)
		cycle(node, "y")
		require.Equal(t, dmutex.ErrLost, node.Do(as("cy"), "z", func(context.Context, dmutex.Token) error {
			time.Sleep(time.Minute)
			dmutextest.Expire(node)
			return nil
		}))

		require.Equal(t, []string{
			"ann granted x true 0s <nil>",
			"bob refused x false 1s dmutex: the lock is in use",
			"ann released x true 1s <nil>",
			"<nil> granted y false 0s <nil>",
			"<nil> released y false 0s <nil>",
			"cy granted z false 0s <nil>",
			"cy released z false 1m0s dmutex: the lock was lost",
		}, heard)
	})
}

func TestAnOnEventThatBlocksDelaysOnlyItsOwnCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTrap(t)
		g, nodes := embedded(t, 3, dmutex.Config{Logger: zap.NewNop(), OnEvent: func(_ context.Context, e dmutex.Event) {
			if e.Name != "x" {
				tr.pass()
			}
		}})
		done, released := acquire(t, nodes[2], "x").Context().Done(), acquire(t, nodes[2], "released")
		tr.set.Store(true)
		go letGo(released)
		granted := begin(t, nodes[2], "granted")
		defer granted.cancel()

		g.isolate(nodes[2], nodes)
		defer letGo(acquire(t, nodes[0], "x"))
		require.True(t, isClosed(done))
		began := time.Now()
		require.ErrorContains(t, nodes[2].Close(), `["granted" "x"] still held`)
		require.Equal(t, lease, time.Since(began))
	})
}

func TestLockAsksAgainIfItsHoldWasLostDuringOnEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var node *dmutex.Node
		var kinds []dmutex.EventKind
		node = local(t, 1, dmutex.Config{Logger: zap.NewNop(), OnEvent: func(_ context.Context, e dmutex.Event) {
			if kinds = append(kinds, e.Kind); len(kinds) == 1 {
				dmutextest.Expire(node)
			}
		}})[0]
		mu := node.Mutex("x")
		mu.Lock()
		defer mu.Unlock()
		require.NoError(t, mu.Hold().Err())
		require.Equal(t, []dmutex.EventKind{dmutex.Granted, dmutex.Released, dmutex.Granted}, kinds)
	})
}

func TestSlogTakesTheNodesLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		node := local(t, 1, dmutex.Config{Logger: dmutex.Slog(slog.New(slog.NewTextHandler(&out, nil)))})[0]
		defer letGo(acquire(t, node, "x"))
		dmutextest.Expire(node)
		synctest.Wait()
		require.Regexp(t, `level=WARN msg="lease ended.*" group=local addr=local-1`, out.String())
		require.Contains(t, out.String(), `level=ERROR msg="lost a lock" group=local addr=local-1 lock=x error="dmutex: the lock was lost`)
	})
	require.NotNil(t, dmutex.Slog(nil))
}

func TestAnIsolatedNodeStaysWithoutAQuorumUntilItIsHealed(t *testing.T) {
	for name, start := range map[string]func(*testing.T, dmutex.Config) []*dmutex.Node{
		"outside store": func(t *testing.T, cfg dmutex.Config) []*dmutex.Node { return local(t, 2, cfg) },
		"only voter": func(t *testing.T, cfg dmutex.Config) []*dmutex.Node {
			g, nodes := embedded(t, 1, cfg)
			return append(nodes, g.join("guest")...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
				nodes := start(t, cfg)
				hold := acquire(t, nodes[0], "x")
				heal, healAgain := dmutextest.Isolate(nodes[0]), dmutextest.Isolate(nodes[0])
				require.Equal(t, dmutex.ErrLost, hold.Release())
				waiter := begin(t, nodes[0], "y")
				require.NoError(t, acquire(t, nodes[1], "x").Release())

				heal()
				heal()
				time.Sleep(10 * lease)
				require.Equal(t, dmutex.ErrNoQuorum, nodes[0].Err())
				_, err := nodes[0].Acquire(t.Context(), "x", dmutex.MaxWait(0))
				require.ErrorIs(t, err, dmutex.ErrNoQuorum)
				require.ErrorContains(t, err, "dmutextest.Isolate")
				require.True(t, waiter.waiting())

				healAgain()
				healed := time.Now()
				require.NoError(t, waiter.granted(t).Release())
				require.Less(t, time.Since(healed), lease)
			})
		})
	}
}
