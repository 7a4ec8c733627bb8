package dmutex_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/transport"
)

// These tests run over TCP on loopback, in real time.
const (
	tcpLease    = 3 * time.Second // long enough for a busy machine to lose no hold
	tcpPatience = 30 * time.Second
)

var oldSecret, newSecret = []byte("the secret until today"), []byte("the secret from today on")

func listenTCP(t *testing.T, addr string, cfg transport.TCPConfig) *transport.TCP {
	t.Helper()
	tcp, err := transport.ListenTCP(addr, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tcp.Close() })
	return tcp
}

func joinOver(ctx context.Context, t *testing.T, tcp *transport.TCP, cfg dmutex.Config) (*dmutex.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, tcpPatience)
	defer cancel()
	cfg.Transport = tcp
	node, err := dmutex.Join(ctx, cfg)
	if err == nil {
		t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = node.Shutdown(ctx) // the last voters have no quorum to leave with
		})
	}
	return node, err
}

// tcpGroup starts three members. They are the voters, unless cfg has a Store. It returns the completed cfg too.
func tcpGroup(t *testing.T, security transport.TCPConfig, cfg dmutex.Config) ([]*dmutex.Node, dmutex.Config) {
	t.Helper()
	cfg.Group, cfg.Lease, cfg.Logger = "test", tcpLease, zap.NewNop()
	nodes, tcps := make([]*dmutex.Node, 3), make([]*transport.TCP, 3)
	for i := range tcps {
		if tcps[i] = listenTCP(t, "127.0.0.1:0", security); cfg.Store == nil {
			cfg.Voters = append(cfg.Voters, tcps[i].Addr())
		}
	}
	errs := make([]error, len(nodes))
	var joins sync.WaitGroup
	for i, tcp := range tcps {
		joins.Go(func() { nodes[i], errs[i] = joinOver(t.Context(), t, tcp, cfg) })
	}
	joins.Wait()
	for _, err := range errs {
		require.NoError(t, err)
	}
	return nodes, cfg
}

// failedJoin returns the error of a Join that is given up once its transport cannot reach addr for the given cause, and
// the extra time has passed.
func failedJoin(t *testing.T, tcp *transport.TCP, cfg dmutex.Config, addr, cause string, extra time.Duration) error {
	t.Helper()
	ctx, giveUp := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() {
		defer giveUp()
		assert.EventuallyWithT(t, func(c *assert.CollectT) { assert.ErrorContains(c, tcp.Unreachable(addr), cause) },
			tcpPatience, time.Millisecond)
		time.Sleep(extra)
	})
	_, err := joinOver(ctx, t, tcp, cfg)
	require.Error(t, err)
	return err
}

func TestASecondProcessAtAMembersAddressWaitsAndCostsItNothing(t *testing.T) {
	t.Parallel()
	for name, outside := range map[string]store.Store{"embedded": nil, "outside": store.NewMemory()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes, cfg := tcpGroup(t, transport.TCPConfig{Secret: oldSecret}, dmutex.Config{Store: outside})
			healthy := nodes[0]
			hold := acquire(t, healthy, "kept")
			sameAddress := transport.TCPConfig{Secret: oldSecret, Advertise: healthy.Addr()}

			err := failedJoin(t, listenTCP(t, "127.0.0.1:0", sameAddress), cfg, healthy.Addr(), "another", tcpLease)
			require.ErrorContains(t, err, "another running process already has the address "+healthy.Addr())
			require.NoError(t, hold.Release())
			for _, node := range nodes {
				require.NoError(t, acquire(t, node, "kept").Release())
			}
		})
	}
}

func TestJoinsErrorAndTheNodesLogGiveTheTransportsCause(t *testing.T) {
	t.Parallel()
	voter := listenTCP(t, "127.0.0.1:0", transport.TCPConfig{Secret: oldSecret, Logger: zap.NewNop()})
	core, logs := observer.New(zap.ErrorLevel)
	cfg := dmutex.Config{Group: "test", Voters: []string{voter.Addr()}, Logger: zap.New(core)}

	err := failedJoin(t, listenTCP(t, "127.0.0.1:0", transport.TCPConfig{Secret: newSecret}), cfg, voter.Addr(), "secret", 0)
	require.ErrorContains(t, err, "the peer has a different secret")
	require.ErrorIs(t, err, transport.ErrMisconfigured)
	require.Eventually(t, func() bool { return logs.FilterMessage("cannot connect").Len() > 0 }, tcpPatience, time.Millisecond)
}

func TestErrNoQuorumSaysThatTheVotersRefuseConnections(t *testing.T) {
	t.Parallel()
	nodes, cfg := tcpGroup(t, transport.TCPConfig{}, dmutex.Config{})
	survivor, err := joinOver(t.Context(), t, listenTCP(t, "127.0.0.1:0", transport.TCPConfig{}), cfg)
	require.NoError(t, err)
	closeAll(nodes)

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		hold, err := survivor.Acquire(t.Context(), "any", dmutex.MaxWait(0))
		if err == nil {
			letGo(hold)
		}
		assert.ErrorIs(c, err, dmutex.ErrNoQuorum)
		assert.ErrorContains(c, err, "refused")
	}, tcpPatience, 50*time.Millisecond)
}

// A contest has members take turns at one lock, and checks exclusion and the order of tokens.
type contest struct {
	inside, grants atomic.Int64
	lastToken      atomic.Uint64
}

// enter has node compete until stop is called.
func (c *contest) enter(t *testing.T, node *dmutex.Node) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			hold, err := node.Acquire(ctx, "contested")
			if err != nil {
				assert.ErrorIs(t, err, context.Canceled)
				return
			}
			assert.EqualValues(t, 1, c.inside.Add(1))
			assert.Less(t, c.lastToken.Swap(uint64(hold.Token())), uint64(hold.Token()))
			time.Sleep(time.Millisecond)
			c.inside.Add(-1)
			c.grants.Add(1)
			assert.NoError(t, hold.Release())
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestTheSecretChangesInThreeRollsUnderLoad(t *testing.T) {
	t.Parallel()
	for _, algorithm := range testflag.Size(algorithms[:1], algorithms) {
		t.Run(algorithm.String(), func(t *testing.T) {
			t.Parallel()
			rollSecret(t, algorithm)
		})
	}
}

func rollSecret(t *testing.T, algorithm dmutex.Algorithm) {
	nodes, cfg := tcpGroup(t, transport.TCPConfig{Secret: oldSecret}, dmutex.Config{Algorithm: algorithm})
	var load contest
	kept, stops := make([]*dmutex.Hold, len(nodes)), make([]func(), len(nodes))
	work := func(i int) {
		kept[i], stops[i] = acquire(t, nodes[i], fmt.Sprint("kept by ", i)), load.enter(t, nodes[i])
	}
	for i := range nodes {
		work(i)
	}

	for _, roll := range []transport.TCPConfig{
		{Secret: oldSecret, OtherSecrets: [][]byte{newSecret}},
		{Secret: newSecret, OtherSecrets: [][]byte{oldSecret}},
		{Secret: newSecret},
	} {
		for i, node := range nodes {
			stops[i]()
			require.NoError(t, kept[i].Release())
			require.NoError(t, node.Close())
			var err error
			nodes[i], err = joinOver(t.Context(), t, listenTCP(t, node.Addr(), roll), cfg)
			require.NoError(t, err)
			work(i)

			before := load.grants.Load()
			require.Eventually(t, func() bool { return load.grants.Load() > before+10 }, tcpPatience, time.Millisecond)
			for _, hold := range kept {
				require.NoError(t, hold.Err())
			}
		}
	}

	for _, voter := range cfg.Voters {
		late := listenTCP(t, "127.0.0.1:0", transport.TCPConfig{Secret: oldSecret, OtherSecrets: [][]byte{newSecret}})
		require.ErrorContains(t, failedJoin(t, late, cfg, voter, "secret", 0), "does not accept this member's secret")
	}
	for i, hold := range kept {
		stops[i]()
		require.NoError(t, hold.Release())
	}
}
