package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/logging"
)

// TCP is a [Transport] between processes. It dials a peer when it first has a message for it, and again whenever the
// connection has failed. A connection serves both directions, so a peer that cannot be dialled still gets replies.
//
// Messages are lost when a connection breaks, when a peer cannot be reached for two seconds, and when 4 MiB already
// wait for it.
//
// An address belongs to one process at a time. A second process that advertises it is kept out until the first is gone.
type TCP struct {
	addr        address.Address
	incarnation uint64
	started     time.Time
	security    security
	listener    *net.TCPListener // nil if made by DialTCP
	resolver    *net.Resolver
	ticker      *time.Ticker

	log          reporter
	hasOwnLogger bool

	handle    atomic.Pointer[func(from string, msg []byte)]
	handleSet chan struct{}
	onReset   atomic.Pointer[func(addr string)]
	timeouts  atomic.Pointer[timeouts]
	redials   atomic.Uint64 // calls of Redial so far
	lending   lending

	watchingScheduler atomic.Bool

	// ctx is cancelled by Close, under mu. So a goroutine may be started under mu while ctx has not ended.
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu         sync.RWMutex
	handshakes []*socket                   // accepted and not yet established, oldest first
	conns      map[*conn]bool              // every connection that is being read
	routes     map[address.Key]*conn       // the one to send on, by the address that its peer advertises
	aliases    map[address.Key]address.Key // from an address that was dialled to the different one in routes that answered
	dials      map[address.Key]*dial
	failures   map[address.Key]failure
	ownAddress ownAddressCheck
}

var _ Connector = (*TCP)(nil)

// ListenTCP listens on addr, such as "10.0.0.1:7000", "[::1]:7000" or ":7000". With port 0 the system picks one, and
// [TCP.Addr] gives it.
func ListenTCP(addr string, cfg TCPConfig) (*TCP, error) {
	t, err := listenTCP(addr, cfg)
	if err != nil {
		return nil, fmt.Errorf("transport: %w", err)
	}
	return t, nil
}

func listenTCP(addr string, cfg TCPConfig) (*TCP, error) {
	listen, err := parseHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("listen address: %w", err)
	}
	advertise, err := cfg.advertised(listen)
	if err != nil {
		return nil, err
	}
	security, err := newSecurity(cfg, true)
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
	return startTCP(advertise.String(), listener, security, cfg.Logger), nil
}

// DialTCP returns a transport that opens no port, for a client. It connects to an address when it first has a message
// for it, and keeps the connection open, since peers can reach it in no other way. Its [TCP.Addr] is a unique name under
// .invalid, which nobody dials.
func DialTCP(cfg TCPConfig) (*TCP, error) {
	if strings.TrimSpace(cfg.Advertise) != "" {
		return nil, errors.New("transport: TCPConfig.Advertise is set, but DialTCP opens no port: leave it empty")
	}
	security, err := newSecurity(cfg, false)
	if err != nil {
		return nil, fmt.Errorf("transport: %w", err)
	}
	return startTCP(fmt.Sprintf("client-%016x.invalid:1", rand.Uint64()), nil, security, cfg.Logger), nil
}

func startTCP(addr string, listener *net.TCPListener, security security, logger *zap.Logger) *TCP {
	limits := timeoutsFor(0)
	t := &TCP{
		lending:      lending{period: loanPeriod},
		addr:         address.New(addr),
		incarnation:  rand.Uint64(),
		started:      time.Now(),
		security:     security,
		listener:     listener,
		resolver:     net.DefaultResolver,
		ticker:       time.NewTicker(limits.tick),
		log:          reporter{start: time.Now()},
		hasOwnLogger: logger != nil,
		handleSet:    make(chan struct{}),
		conns:        make(map[*conn]bool),
		routes:       make(map[address.Key]*conn),
		aliases:      make(map[address.Key]address.Key),
		dials:        make(map[address.Key]*dial),
		failures:     make(map[address.Key]failure),
	}
	t.timeouts.Store(limits)
	t.log.setLogger(logging.OrDefault(logger).With(zap.String("addr", addr)))
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.goroutines.Go(t.monitor)
	if listener != nil {
		t.goroutines.Go(t.accept)
	}
	return t
}

// Addr returns the advertised address.
func (t *TCP) Addr() string { return t.addr.String() }

// Send tries to deliver msg to the member at the given host:port. It never blocks, and does not keep msg.
func (t *TCP) Send(to string, msg []byte) {
	if err := t.send(keyOf(to), msg); err != nil {
		t.log.report("dropped a message", to, err)
	}
}

func (t *TCP) send(to address.Key, msg []byte) error {
	if len(msg) > MaxMessage {
		return refusal{fmt.Errorf("a message of %d bytes is over the limit of %d", len(msg), MaxMessage)}
	}
	t.mu.RLock()
	c := t.routeTo(to)
	t.mu.RUnlock()
	if c != nil {
		if err := c.send(msg); err == nil || errors.Is(err, errQueueFull) {
			return err
		}
	}
	return t.sendLater(to, msg)
}

// Receive sets the handler, which runs on the goroutine that reads the sender's connection, or in [TCP.Borrow]. Messages
// that come earlier wait for it. A second call panics.
func (t *TCP) Receive(handle func(from string, msg []byte)) {
	if !t.handle.CompareAndSwap(nil, &handle) {
		panic("transport: Receive called twice")
	}
	close(t.handleSet)
}

// SetOwner implements [Connector]. A node calls it when it joins.
func (t *TCP) SetOwner(owner Owner) {
	if owner.Logger != nil && !t.hasOwnLogger {
		t.log.setLogger(owner.Logger)
	}
	t.onReset.Store(&owner.OnReset)
	limits := timeoutsFor(owner.Lease)
	if t.timeouts.Swap(limits).tick != limits.tick {
		t.ticker.Reset(limits.tick)
	}
	t.startOwnAddressCheck() // a node with an outside store may wait for its address without ever sending
}

// Unreachable implements [Connector].
func (t *TCP) Unreachable(addr string) error {
	key, limits := keyOf(addr), t.timeouts.Load()
	t.mu.RLock()
	defer t.mu.RUnlock()
	c, d := t.routeTo(key), t.dials[key]
	switch {
	case key == t.addr.Key() || t.ownAddress.conflict != nil:
		return t.ownAddress.conflict
	case c != nil && c.isSuspect(limits):
		return silenceError(c.liveness.silence())
	case c != nil:
		return nil
	case !isDialable(key):
		return errNotDialable
	case t.failures[key].err != nil:
		return t.failures[key].err
	case d != nil && d.step != "" && time.Since(d.stepBegan) >= limits.tick:
		return delay{fmt.Errorf("waited %v so far for %s", time.Since(d.stepBegan).Round(limits.tick/10), d.step)}
	}
	return nil
}

// Redial implements [Connector].
func (t *TCP) Redial(addr string) {
	key := keyOf(addr)
	t.redials.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.aliases, key)
	// If addr is the member's own, Send goes on finding its connection and would never dial.
	if t.routes[key] != nil && isDialable(key) && t.ctx.Err() == nil {
		_, _ = t.startDial(key) // if it cannot be dialled, the connection stays in use
	}
}

// Close gives the messages already sent on open connections up to half a second to arrive, frees the port, and returns
// when no handler runs. It is safe to repeat.
func (t *TCP) Close() (err error) {
	t.mu.Lock()
	if t.ctx.Err() == nil {
		t.cancel()
		if t.listener != nil {
			err = t.listener.Close()
		}
		for c := range t.conns {
			c.socket.shutDown()
		}
	}
	t.mu.Unlock()
	t.goroutines.Wait()
	t.log.backlog.FlushBriefly()
	return err
}

// serve reads an attached connection until it ends, and then tells the log and the owner if that was not as planned.
func (t *TCP) serve(c *conn) {
	c.socket.abort(t.receiveAll(c))
	lost := t.detach(c)
	c.socket.flushers.Wait()

	switch cause := context.Cause(c.socket.ctx); {
	case t.ctx.Err() != nil || c.socket.endWasPlanned() || errors.Is(cause, errRestarted):
	case isHangUp(cause):
		if c.peer.knowsSignals() { // a peer of version 1 closes an idle connection in just this way
			for _, addr := range lost {
				t.notifyReset(addr)
			}
		}
	case isRefusal(cause) || lost != nil && isDialable(c.peerKey):
		t.log.report("lost a connection", c.peer.addr, cause)
	}
}

// receiveAll delivers the messages of c until it fails.
func (t *TCP) receiveAll(c *conn) error {
	c.frames.onSignal = c.handleSignal
	for {
		if err := t.receiveMessage(c); err != nil {
			return err
		}
		t.lending.maybeStandAside(c)
	}
}

func (t *TCP) receiveMessage(c *conn) error {
	size, err := c.frames.header(MaxMessage)
	if err != nil {
		return err
	}
	c.liveness.beginMessage()
	msg, err := c.frames.body(size)
	if err != nil {
		return err
	}
	c.liveness.beginHandler()
	t.deliver(c.peer.addr, msg, c.socket.ctx.Done())
	c.liveness.endMessage()
	return nil
}

// deliver hands msg to the handler. It waits until there is one, unless abandoned is closed first.
func (t *TCP) deliver(from string, msg []byte, abandoned <-chan struct{}) {
	if t.handle.Load() == nil {
		select {
		case <-t.handleSet:
		case <-t.ctx.Done():
			return
		case <-abandoned:
			return
		}
	}
	if t.ctx.Err() == nil {
		(*t.handle.Load())(from, msg)
	}
}

func (t *TCP) notifyReset(addr string) {
	if onReset := t.onReset.Load(); onReset != nil && *onReset != nil && t.ctx.Err() == nil {
		(*onReset)(addr)
	}
}
