package dmutex_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

// closeGrace is how long Shutdown and a failed Join wait for the transport although their context has ended.
const closeGrace = 100 * time.Millisecond

// A trap blocks whoever passes it after it has been set, until the test ends.
type trap struct {
	set   atomic.Bool
	ended <-chan struct{}
}

func newTrap(t *testing.T) *trap { return &trap{ended: t.Context().Done()} }

func (tr *trap) pass() {
	if tr != nil && tr.set.Load() {
		<-tr.ended
	}
}

type trappedTransport struct {
	transport.Transport
	addr, send, receive, close *trap
	only                       string // if set, Send blocks only for this address
}

func (t trappedTransport) Addr() string { t.addr.pass(); return t.Transport.Addr() }
func (t trappedTransport) Close() error { t.close.pass(); return t.Transport.Close() }

func (t trappedTransport) Send(to string, msg []byte) {
	if t.only == "" || t.only == to {
		t.send.pass()
	}
	t.Transport.Send(to, msg)
}

func (t trappedTransport) Receive(handle func(string, []byte)) {
	t.receive.pass()
	t.Transport.Receive(handle)
}

type trappedStore struct {
	store.Store
	*trap
}

func (s trappedStore) List(ctx context.Context, group string) ([]store.Record, error) {
	s.pass()
	return s.Store.List(ctx, group)
}

func (s trappedStore) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	s.pass()
	return s.Store.Swap(ctx, group, key, old, value)
}

// A trappedCore is a logger that blocks in every method.
type trappedCore struct{ *trap }

func (c trappedCore) Enabled(zapcore.Level) bool                 { c.pass(); return true }
func (c trappedCore) With([]zapcore.Field) zapcore.Core          { c.pass(); return c }
func (c trappedCore) Write(zapcore.Entry, []zapcore.Field) error { c.pass(); return nil }
func (c trappedCore) Sync() error                                { c.pass(); return nil }

func (c trappedCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	c.pass()
	return checked.AddCore(e, c)
}

type trappedContext struct {
	context.Context
	*trap
}

func (c trappedContext) Done() <-chan struct{} { c.pass(); return c.Context.Done() }
func (c trappedContext) Err() error            { c.pass(); return c.Context.Err() }
func (c trappedContext) Value(key any) any     { c.pass(); return c.Context.Value(key) }

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// eachBlockedPart runs a test on a victim of which one part, supplied by the user, blocks once the trap is set.
func eachBlockedPart(t *testing.T, test func(t *testing.T, tr *trap, victim, other *dmutex.Node, cutOff func())) {
	for name, install := range map[string]func(*dmutex.Config, *trap){
		"Send":   func(c *dmutex.Config, tr *trap) { c.Transport = trappedTransport{Transport: c.Transport, send: tr} },
		"Close":  func(c *dmutex.Config, tr *trap) { c.Transport = trappedTransport{Transport: c.Transport, close: tr} },
		"Addr":   func(c *dmutex.Config, tr *trap) { c.Transport = trappedTransport{Transport: c.Transport, addr: tr} },
		"Store":  func(c *dmutex.Config, tr *trap) { c.Store = trappedStore{c.Store, tr} },
		"Logger": func(c *dmutex.Config, tr *trap) { c.Logger = zap.New(trappedCore{tr}) },
		"OnLost": func(c *dmutex.Config, tr *trap) { c.OnLost = func(string, error) { tr.pass() } },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := newGroup(t, dmutex.Config{Store: store.NewMemory(), Logger: zap.NewNop()})
				tr, outage := newTrap(t), newTrap(t)
				other := g.join("other")[0]
				victim, err := g.tryJoin("victim", func(c *dmutex.Config) {
					c.Store = trappedStore{c.Store, outage}
					install(c, tr)
				})
				require.NoError(t, err)
				test(t, tr, victim, other, func() { outage.set.Store(true) })
			})
		})
	}
}

func TestNothingOfTheUsersDelaysANotice(t *testing.T) {
	eachBlockedPart(t, func(t *testing.T, tr *trap, victim, other *dmutex.Node, cutOff func()) {
		holds := []*dmutex.Hold{acquire(t, victim, "x"), acquire(t, victim, "y")}
		dones := []<-chan struct{}{holds[0].Context().Done(), holds[1].Context().Done()}
		tr.set.Store(true)
		cutOff()

		defer letGo(acquire(t, other, "x", dmutex.Also("y")))
		for i, hold := range holds {
			assert.True(t, isClosed(dones[i]), "the successor holds, and the old holder has not been told")
			assert.Equal(t, dmutex.ErrLost, hold.Err())
			assert.Equal(t, dmutex.ErrLost, hold.Release())
		}
		assert.Equal(t, "victim", victim.Addr())
	})
}

func TestNothingOfTheUsersHoldsShutdownPastItsContext(t *testing.T) {
	for name, release := range map[string]bool{"with a hold": false, "without a hold": true} {
		t.Run(name, func(t *testing.T) {
			eachBlockedPart(t, func(t *testing.T, tr *trap, victim, _ *dmutex.Node, _ func()) {
				hold := acquire(t, victim, "x")
				tr.set.Store(true)
				if release {
					require.NoError(t, hold.Release())
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				began := time.Now()
				if err := victim.Shutdown(ctx); !release {
					assert.ErrorContains(t, err, `["x"] still held`)
				}
				assert.LessOrEqual(t, time.Since(began), time.Second+closeGrace)

				began = time.Now()
				assert.NoError(t, victim.Close())
				assert.LessOrEqual(t, time.Since(began), lease)
			})
		})
	}
}

func TestCallsEndWithTheirContextThoughSendBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := embedded(t, 1, dmutex.Config{Logger: zap.NewNop(), Priority: 1})
		tr := newTrap(t)
		g.wrap = func(t transport.Transport) transport.Transport { return trappedTransport{Transport: t, send: tr} }
		g.config.Priority = 0
		node := g.join("guest")[0]
		tr.set.Store(true)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		waiter := make(chan error)
		go func() { waiter <- node.Mutex("x").LockContext(ctx) }()
		_, err := node.Status(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, <-waiter, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestASendThatBlocksForOnePeerCostsNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t, dmutex.Config{Voters: addresses(3), Logger: zap.NewNop()})
		tr := newTrap(t)
		g.wrap = func(t transport.Transport) transport.Transport {
			return trappedTransport{Transport: t, send: tr, only: "m02"}
		}
		nodes := g.join(g.config.Voters...)
		holds := []*dmutex.Hold{acquire(t, nodes[0], "x"), acquire(t, nodes[1], "y")}
		tr.set.Store(true)
		g.isolate(nodes[2], nodes)
		time.Sleep(3 * lease)
		for _, hold := range holds {
			assert.NoError(t, hold.Release())
		}
	})
}

func TestAJoinEndsWithItsContextThoughTheTransportOrTheLoggerBlocks(t *testing.T) {
	for name, install := range map[string]func(*dmutex.Config, *trap){
		"Addr":    func(c *dmutex.Config, tr *trap) { c.Transport = trappedTransport{Transport: c.Transport, addr: tr} },
		"Receive": func(c *dmutex.Config, tr *trap) { c.Transport = trappedTransport{Transport: c.Transport, receive: tr} },
		"Close":   func(c *dmutex.Config, tr *trap) { c.Transport = trappedTransport{Transport: c.Transport, close: tr} },
		"Logger":  func(c *dmutex.Config, tr *trap) { c.Logger = zap.New(trappedCore{tr}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, tr := newGroup(t, dmutex.Config{Voters: addresses(2), Logger: zap.NewNop()}), newTrap(t)
				tr.set.Store(true)
				began := time.Now()
				_, err := g.tryJoin("m00", func(c *dmutex.Config) { install(c, tr) })
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Less(t, time.Since(began), 10*lease+time.Second)
			})
		})
	}
}

func TestAParentContextThatBlocksDelaysNoNotice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, nodes := embedded(t, 3, dmutex.Config{Logger: zap.NewNop()})
		parent := trappedContext{t.Context(), newTrap(t)}
		names, told := []string{"x", "y", "z"}, atomic.Int64{}
		for _, name := range names {
			go func() {
				_ = nodes[2].Do(parent, name, func(ctx context.Context, _ dmutex.Token) error { // it ends with the test
					<-ctx.Done()
					assert.Equal(t, dmutex.ErrLost, context.Cause(ctx))
					told.Add(1)
					return nil
				})
			}()
		}
		time.Sleep(time.Second)
		parent.set.Store(true)
		g.isolate(nodes[2], nodes)

		defer letGo(acquire(t, nodes[0], "x", dmutex.Also(names...)))
		assert.EqualValues(t, len(names), told.Load())
		assert.NoError(t, nodes[2].Close())
	})
}
