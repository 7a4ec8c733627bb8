package transport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
)

// A dial is the effort to connect to one address, over as many attempts as it takes. TCP.mu guards it.
type dial struct {
	addr     address.Key
	target   hostPort
	waiting  messageQueue
	finished chan struct{} // closed when a connection has taken the waiting messages, whichever side dialled it

	step      string // what the present attempt is waiting for
	stepBegan time.Time

	// A dial that is to replace a silent connection goes on even without messages, until that is heard or closed.
	replaces      *conn
	replacedHeard <-chan struct{}
}

// A failure is why the last attempt to reach an address failed.
type failure struct {
	err error
	at  time.Time
}

func (d *dial) finish(c *conn) {
	if msgs := d.waiting.takeAll(); len(msgs) > 0 {
		_ = c.send(msgs...) // lost if c has failed already, as they would be a moment later
	}
	close(d.finished)
}

// stillReplacing reports whether the dial is to replace a connection that is still open and silent.
func (d *dial) stillReplacing() bool {
	select {
	case <-d.replacedHeard:
		return false
	default:
		return d.replaces != nil && !d.replaces.socket.isClosed()
	}
}

// sendLater keeps msg until there is a connection to addr, and sees to it that one is dialled.
func (t *TCP) sendLater(addr address.Key, msg []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil
	}
	if c := t.routeTo(addr); c != nil && !c.socket.isClosed() { // it came while Send held no lock
		return c.send(msg)
	}
	if !isDialable(addr) && addr != t.addr.Key() {
		return nil // clients come and go all the time, and replies to one that has gone are no fault
	}
	d, err := t.startDial(addr)
	if err != nil {
		t.recordFailure(addr, err)
		return err
	}
	return d.waiting.add(msg)
}

// dialReplacement dials a second connection where the silent c was made, if c is in use.
func (t *TCP) dialReplacement(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	addr := c.dialledAt
	if t.routeTo(addr) != c {
		addr = c.peerKey
	}
	if t.ctx.Err() != nil || t.routeTo(addr) != c || !isDialable(addr) {
		return
	}
	if d, err := t.startDial(addr); err == nil { // otherwise c is closed in time, and the next Send reports the error
		d.replaces, d.replacedHeard = c, c.liveness.whenHeard()
	}
}

// startDial returns the dial to addr, which it starts if there is none. The caller holds t.mu, and has seen that the
// transport is open.
func (t *TCP) startDial(addr address.Key) (*dial, error) {
	if d := t.dials[addr]; d != nil {
		return d, nil
	}
	target, err := parseHostPort(string(addr))
	switch {
	case err != nil:
		return nil, misconfiguration{err}
	case target.host == "" || target.port == 0:
		return nil, misconfiguration{fmt.Errorf("%q names no member: it needs a host, and a port other than 0", addr)}
	case len(t.dials) >= maxDials:
		return nil, refusal{fmt.Errorf("the limit of %d unreachable addresses is reached", maxDials)}
	}
	d := &dial{addr: addr, target: target, finished: make(chan struct{})}
	t.dials[addr] = d
	if addr == t.addr.Key() && t.listener == nil {
		t.goroutines.Go(func() { t.deliverToSelf(d) })
	} else {
		t.goroutines.Go(func() { t.keepDialling(d) })
	}
	return d, nil
}

// deliverToSelf stands in for a connection to a transport that has no port.
func (t *TCP) deliverToSelf(d *dial) {
	for {
		t.mu.Lock()
		msgs := d.waiting.takeAll()
		if len(msgs) == 0 {
			delete(t.dials, d.addr)
			t.mu.Unlock()
			return
		}
		t.mu.Unlock()
		for _, msg := range msgs {
			t.deliver(t.addr.String(), msg, nil)
		}
	}
}

// keepDialling tries until there is a connection, or nothing needs one.
func (t *TCP) keepDialling(d *dial) {
	for backoff := minBackoff; ; backoff = min(2*backoff, t.timeouts.Load().maxBackoff) {
		began := time.Now()
		c, err := t.connect(d)
		switch {
		case err == nil && t.attach(c):
			t.serve(c)
			return
		case errors.Is(err, errNotNeeded) || t.ctx.Err() != nil:
			return
		case err != nil:
			t.dialFailed(d, err)
		}
		select {
		case <-time.After(backoff - rand.N(backoff/2)):
		case <-d.finished:
			return
		case <-t.ctx.Done():
			return
		}
		if !t.shouldRetry(d, began) {
			return
		}
	}
}

func (t *TCP) dialFailed(d *dial, err error) {
	t.mu.Lock()
	needed := t.dials[d.addr] == d // otherwise the peer has connected meanwhile
	if needed {
		t.recordFailure(d.addr, err)
	}
	t.mu.Unlock()
	if !needed {
		return
	}
	if isNotStarted(err) && time.Since(t.started) < startGrace {
		t.log.inform("waiting for a peer to start", string(d.addr), err)
	} else {
		t.log.report("cannot connect", string(d.addr), err)
	}
	if isPortClosed(err) {
		t.notifyReset(string(d.addr))
	}
}

// recordFailure keeps err for Unreachable, if there is room. The caller holds t.mu.
func (t *TCP) recordFailure(addr address.Key, err error) {
	if _, known := t.failures[addr]; known || len(t.failures) < maxDials {
		t.failures[addr] = failure{err: err, at: time.Now()}
	}
}

// shouldRetry drops the messages that were old already when the failed attempt began, so that one slow attempt alone
// costs none. It reports whether a connection is still needed, and forgets the dial if not.
func (t *TCP) shouldRetry(d *dial, attemptBegan time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dials[d.addr] != d {
		return false
	}
	d.waiting.dropOlderThan(attemptBegan.Add(-maxMessageWait))
	if len(d.waiting.msgs) == 0 && !d.stillReplacing() {
		delete(t.dials, d.addr)
		return false
	}
	return true
}

// connect makes one attempt.
func (t *TCP) connect(d *dial) (*conn, error) {
	ips, err := t.prepareDial(d)
	if err != nil {
		return nil, err
	}
	t.beginStep(d, "a TCP connection")
	s, err := dialAny(t.ctx, ips, t.timeouts.Load().answer)
	if err != nil {
		return nil, err
	}
	t.beginStep(d, "the peer's handshake")
	c, err := t.handshake(t.ctx, s, d.target.host, func(c *conn) (hello, error) {
		return helloAsDialler(c.stream, c.frames, t.ownHello(), func(peer hello) error {
			if t.reuseRoute(d, peer) {
				return errNotNeeded
			}
			return t.admit(peer)
		})
	})
	if err != nil {
		return nil, err
	}
	c.dialledAt = d.addr
	return c, nil
}

// prepareDial returns where to dial, once this member is known to have its address to itself. It looks the name up anew
// each time, as a peer may come back under another IP address.
func (t *TCP) prepareDial(d *dial) ([]*net.TCPAddr, error) {
	if d.addr == t.addr.Key() {
		return []*net.TCPAddr{t.listener.Addr().(*net.TCPAddr)}, nil // the advertised address need not work from here
	}
	checked := t.startOwnAddressCheck()
	t.beginStep(d, "the name servers to look up "+d.target.host)
	ips, err := t.lookUp(t.ctx, d.target)
	if err != nil {
		return nil, err
	}
	t.beginStep(d, "the check that no other process has the address "+t.addr.String())
	<-checked
	return ips, t.ownAddressConflict()
}

func (t *TCP) beginStep(d *dial, step string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d.step, d.stepBegan = step, time.Now()
}

// reuseRoute finishes d with the connection that already leads to the process that answered, if there is one that seems
// to work. So connections do not pile up when a load balancer keeps leading to the same members.
func (t *TCP) reuseRoute(d *dial, peer hello) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.routes[keyOf(peer.addr)]
	if c == nil || c.peer.incarnation != peer.incarnation || c.socket.isClosed() {
		return false
	}
	if heardSince := c == d.replaces && !d.stillReplacing(); c.liveness.silence() > 0 && !heardSince {
		return false
	}
	t.reached(d.addr, c)
	return true
}
