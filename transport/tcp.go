package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/logging"
)

// TCP is a [Transport] between processes. It dials a peer when it first has a message for it, and again whenever the
// connection has failed. A connection serves both directions, so a peer that cannot be dialled still gets replies.
//
// Messages are lost when a connection breaks, when a peer cannot be reached for two seconds, and when 4 MiB already
// wait for it.
type TCP struct {
	addr        string
	incarnation uint64
	security    security
	listener    *net.TCPListener
	log         reporter

	handle    atomic.Pointer[func(from string, msg []byte)]
	handleSet chan struct{}

	ctx        context.Context // ends on Close, under mu
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu       sync.RWMutex
	arrivals []*socket        // accepted and still in their handshake, oldest first
	conns    map[*conn]bool   // every connection that is being read
	routes   map[string]*conn // the one to send on, by canonical address
	dials    map[string]*dial // by canonical address; none that has an open route
}

var _ Transport = (*TCP)(nil)

// ListenTCP listens on addr, such as "10.0.0.1:7000", "[::1]:7000" or ":7000". With port 0 the system picks one, and
// [TCP.Addr] gives it.
func ListenTCP(addr string, cfg TCPConfig) (*TCP, error) {
	t, err := listenTCP(addr, cfg, time.Tick(tickInterval))
	if err != nil {
		return nil, fmt.Errorf("transport: %w", err)
	}
	return t, nil
}

func listenTCP(addr string, cfg TCPConfig, ticks <-chan time.Time) (*TCP, error) {
	listen, err := parseHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("listen address: %w", err)
	}
	advertise, err := cfg.advertised(listen)
	if err != nil {
		return nil, err
	}
	security, err := newSecurity(cfg)
	if err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", listen.String())
	if err != nil {
		return nil, fmt.Errorf("listen address: %w", err)
	}
	if err := security.permit(resolved); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	if advertise.port == 0 {
		advertise.port = listener.Addr().(*net.TCPAddr).Port
	}

	t := &TCP{
		addr:        advertise.String(),
		incarnation: rand.Uint64(),
		security:    security,
		listener:    listener,
		handleSet:   make(chan struct{}),
		conns:       make(map[*conn]bool),
		routes:      make(map[string]*conn),
		dials:       make(map[string]*dial),
	}
	t.log = reporter{logger: logging.OrDefault(cfg.Logger).With(zap.String("addr", t.addr)), start: time.Now()}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.goroutines.Go(t.accept)
	t.goroutines.Go(func() { t.watch(ticks) })
	return t, nil
}

// Addr returns the advertised address.
func (t *TCP) Addr() string { return t.addr }

// Send tries to deliver msg to the member at the given host:port. It never blocks, and does not keep msg.
func (t *TCP) Send(to string, msg []byte) {
	if err := t.send(canonical(to), msg); err != nil {
		t.log.report("dropped a message", to, err)
	}
}

func (t *TCP) send(to string, msg []byte) error {
	if len(msg) > MaxMessage {
		return refusal{fmt.Errorf("a message of %d bytes is over the limit of %d", len(msg), MaxMessage)}
	}
	t.mu.RLock()
	c := t.routes[to]
	t.mu.RUnlock()
	if c != nil {
		if err := c.send(msg); err == nil || errors.Is(err, errQueueFull) {
			return err
		}
	}
	return t.sendLater(to, msg)
}

// Receive sets the handler, which runs on the goroutine that reads the sender's connection. Messages that come earlier
// wait for it. A second call panics.
func (t *TCP) Receive(handle func(from string, msg []byte)) {
	if !t.handle.CompareAndSwap(nil, &handle) {
		panic("transport: Receive called twice")
	}
	close(t.handleSet)
}

// Close gives the messages already sent on open connections up to half a second to arrive, frees the port, and returns
// when no handler runs. It is safe to repeat.
func (t *TCP) Close() (err error) {
	t.mu.Lock()
	if t.ctx.Err() == nil {
		t.cancel()
		err = t.listener.Close()
		for c := range t.conns {
			c.socket.finish()
		}
	}
	t.mu.Unlock()
	t.goroutines.Wait()
	return err
}

// hello introduces this member to one more peer, or refuses it.
func (t *TCP) hello() hello {
	h := hello{oldest: oldestVersion, newest: newestVersion, incarnation: t.incarnation, addr: t.addr}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if len(t.conns) >= maxConnections {
		h.refusal = fmt.Sprintf("%s is at the limit of %d connections", t.addr, maxConnections)
	}
	return h
}

// serve makes c the route to the given canonical addresses, and reads it until it ends.
func (t *TCP) serve(c *conn, addrs ...string) {
	err := net.ErrClosed
	if t.attach(c, addrs) {
		err = c.receive(t.deliver)
	}
	expected := c.socket.isClosed() || errors.Is(err, io.EOF)
	aborted := context.Cause(c.socket.ctx)
	c.socket.abort(err)
	t.detach(c, addrs)
	c.socket.flushers.Wait()
	if t.ctx.Err() == nil && (aborted != nil || !expected) {
		t.log.report("lost a connection", c.peer.addr, context.Cause(c.socket.ctx))
	}
}

func (t *TCP) deliver(c *conn, msg []byte) {
	if t.handle.Load() == nil {
		select {
		case <-t.handleSet:
		case <-t.ctx.Done():
			return
		case <-c.socket.ctx.Done():
			return
		}
	}
	if t.ctx.Err() == nil {
		(*t.handle.Load())(c.peer.addr, msg)
	}
}

func (t *TCP) watch(ticks <-chan time.Time) {
	for {
		select {
		case <-ticks:
			t.tick()
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *TCP) tick() {
	t.mu.RLock()
	conns := slices.Collect(maps.Keys(t.conns))
	t.mu.RUnlock()
	for _, c := range conns {
		c.tick()
	}
}
