package dmutex_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const lease = 5 * time.Second

var algorithms = []dmutex.Algorithm{dmutex.Centralized, dmutex.TokenRing, dmutex.RicartAgrawala, dmutex.Maekawa}

// eachAlgorithm runs a test under every algorithm, on simulated time.
func eachAlgorithm(t *testing.T, test func(t *testing.T, cfg dmutex.Config)) {
	for _, algorithm := range algorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, dmutex.Config{Algorithm: algorithm, Logger: zap.NewNop()}) })
		})
	}
}

func local(t testing.TB, n int, cfg dmutex.Config) []*dmutex.Node {
	t.Helper()
	nodes, err := dmutex.Local(n, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { closeAll(nodes) })
	return nodes
}

func closeAll(nodes []*dmutex.Node) {
	for _, node := range nodes {
		_ = node.Close() // a test may leave locks held
	}
}

// A group is members that join one by one over a network that the test can cut.
type group struct {
	*transport.Network
	t      *testing.T
	config dmutex.Config
	wrap   func(transport.Transport) transport.Transport
}

func newGroup(t *testing.T, cfg dmutex.Config) *group {
	cfg.Group = "test"
	return &group{Network: transport.NewNetwork(), t: t, config: cfg}
}

func addresses(n int) []string {
	addrs := make([]string, n)
	for i := range addrs {
		addrs[i] = fmt.Sprintf("m%02d", i)
	}
	return addrs
}

// tryJoin joins at addr, giving up after ten leases.
func (g *group) tryJoin(addr string, changes ...func(*dmutex.Config)) (*dmutex.Node, error) {
	cfg := g.config
	var err error
	if cfg.Transport, err = g.Listen(addr); err != nil {
		return nil, err
	}
	if g.wrap != nil {
		cfg.Transport = g.wrap(cfg.Transport)
	}
	for _, change := range changes {
		change(&cfg)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*lease)
	defer cancel()
	node, err := dmutex.Join(ctx, cfg)
	if err == nil {
		g.t.Cleanup(func() { _ = node.Close() })
	}
	return node, err
}

// join starts members at once.
func (g *group) join(addrs ...string) []*dmutex.Node {
	g.t.Helper()
	nodes, errs := make([]*dmutex.Node, len(addrs)), make([]error, len(addrs))
	var joins sync.WaitGroup
	for i, addr := range addrs {
		joins.Go(func() { nodes[i], errs[i] = g.tryJoin(addr) })
	}
	joins.Wait()
	for _, err := range errs {
		require.NoError(g.t, err)
	}
	return nodes
}

// embedded starts a group of n voters.
func embedded(t *testing.T, n int, cfg dmutex.Config) (*group, []*dmutex.Node) {
	t.Helper()
	cfg.Voters = addresses(n)
	g := newGroup(t, cfg)
	return g, g.join(cfg.Voters...)
}

// isolate cuts a member off from the others, in both directions.
func (g *group) isolate(node *dmutex.Node, all []*dmutex.Node) {
	for _, other := range all {
		if other != node {
			g.Cut(node.Addr(), other.Addr())
			g.Cut(other.Addr(), node.Addr())
		}
	}
}

// unreliable drops, repeats and delays 5% of its messages each.
type unreliable struct{ transport.Transport }

func (u unreliable) Send(to string, msg []byte) {
	switch rand.N(20) {
	case 0:
	case 1:
		u.Transport.Send(to, msg)
		u.Transport.Send(to, msg)
	case 2:
		late := slices.Clone(msg)
		time.AfterFunc(1+rand.N(20*time.Millisecond), func() { u.Transport.Send(to, late) })
	default:
		u.Transport.Send(to, msg)
	}
}

func acquire(t *testing.T, node *dmutex.Node, name string, opts ...dmutex.Option) *dmutex.Hold {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*lease)
	defer cancel()
	hold, err := node.Acquire(ctx, name, opts...)
	require.NoError(t, err)
	return hold
}

// letGo releases a hold whose fate the test does not care about.
func letGo(hold *dmutex.Hold) { _ = hold.Release() }

// An attempt is an Acquire on another goroutine.
type attempt struct {
	done   chan struct{}
	cancel context.CancelFunc
	hold   *dmutex.Hold
	err    error
	at     time.Time
}

// begin starts an attempt, and returns once its messages have arrived.
func begin(t *testing.T, node *dmutex.Node, name string, opts ...dmutex.Option) *attempt {
	ctx, cancel := context.WithTimeout(t.Context(), 100*lease)
	a := &attempt{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(a.done)
		defer cancel()
		a.hold, a.err = node.Acquire(ctx, name, opts...)
		a.at = time.Now()
	}()
	time.Sleep(time.Millisecond)
	return a
}

func (a *attempt) waiting() bool {
	synctest.Wait()
	select {
	case <-a.done:
		return false
	default:
		return true
	}
}

func (a *attempt) granted(t *testing.T) *dmutex.Hold {
	t.Helper()
	<-a.done
	require.NoError(t, a.err)
	return a.hold
}

func lockMessages(nodes []*dmutex.Node) (sum uint64) {
	for _, node := range nodes {
		sum += node.Stats().LockMessages
	}
	return sum
}

// overTCP starts n members on loopback, in real time, with a store that they share.
func overTCP(t testing.TB, n int, cfg dmutex.Config) []*dmutex.Node {
	t.Helper()
	cfg.Group, cfg.Store = "test", store.NewMemory()
	nodes := make([]*dmutex.Node, n)
	for i := range nodes {
		tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{})
		require.NoError(t, err)
		cfg.Transport = tcp
		nodes[i], err = dmutex.Join(t.Context(), cfg)
		require.NoError(t, err)
		t.Cleanup(func() { _ = nodes[i].Close() })
	}
	return nodes
}
