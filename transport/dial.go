package transport

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"syscall"
	"time"
)

// waitingOverhead is what a waiting message costs beyond its bytes, so that empty ones are bounded too.
const waitingOverhead = 64

// A dial holds the messages for an address that has no connection. TCP.mu guards it.
type dial struct {
	msgs      [][]byte
	sentAt    []time.Time // of each of msgs
	size      int
	connected chan struct{} // closed when a connection has taken msgs, whichever side dialled it
}

func (d *dial) add(msg []byte) error {
	if d.size+len(msg)+waitingOverhead > maxQueued {
		return errQueueFull
	}
	d.msgs, d.sentAt = append(d.msgs, bytes.Clone(msg)), append(d.sentAt, time.Now())
	d.size += len(msg) + waitingOverhead
	return nil
}

func (d *dial) dropOlderThan(limit time.Time) {
	for len(d.msgs) > 0 && d.sentAt[0].Before(limit) {
		d.size -= len(d.msgs[0]) + waitingOverhead
		d.msgs[0] = nil
		d.msgs, d.sentAt = d.msgs[1:], d.sentAt[1:]
	}
}

func (d *dial) handOver(c *conn) {
	_ = c.send(d.msgs...) // lost if c has failed already, as they would be a moment later
	d.msgs, d.sentAt = nil, nil
	close(d.connected)
}

// sendLater keeps msg until there is a connection to the canonical address, and sees to it that one is dialled.
func (t *TCP) sendLater(to string, msg []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return nil
	}
	if c := t.routes[to]; c != nil && !c.socket.isClosed() { // it came while Send held no lock
		return c.send(msg)
	}
	d := t.dials[to]
	if d == nil {
		target, err := parseHostPort(to)
		switch {
		case err != nil:
			return refusal{err}
		case target.host == "" || target.port == 0:
			return refusal{fmt.Errorf("%q names no member: it needs a host, and a port other than 0", to)}
		case len(t.dials) == maxDials:
			return refusal{fmt.Errorf("the limit of %d unreachable addresses is reached", maxDials)}
		}
		d = &dial{connected: make(chan struct{})}
		t.dials[to] = d
		t.goroutines.Go(func() { t.keepDialling(d, to, target) })
	}
	return d.add(msg)
}

// keepDialling tries until there is a connection, or no message waits for one.
func (t *TCP) keepDialling(d *dial, to string, target hostPort) {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		c, err := t.connect(to, target)
		if err == nil {
			t.serve(c, to, canonical(c.peer.addr)) // they differ if to is an alias
			return
		}
		if t.ctx.Err() != nil {
			return
		}
		t.log.report("cannot connect", to, err)
		select {
		case <-time.After(backoff - rand.N(backoff/2)):
		case <-d.connected:
			return
		case <-t.ctx.Done():
			return
		}
		if !t.stillWanted(d, to, began) {
			return
		}
	}
}

// stillWanted drops the messages that were old already when the failed attempt began, and reports whether any remain.
// So one slow attempt alone costs no message.
func (t *TCP) stillWanted(d *dial, to string, began time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	d.dropOlderThan(began.Add(-maxWait))
	if len(d.msgs) == 0 && t.dials[to] == d {
		delete(t.dials, to)
	}
	return len(d.msgs) > 0
}

// connect resolves the name anew each time, as a member may come back under another IP address.
func (t *TCP) connect(to string, target hostPort) (*conn, error) {
	address := target.String()
	switch {
	case to == canonical(t.addr):
		address = t.listener.Addr().String() // the advertised address need not work from here
	case strings.HasSuffix(target.host, ".invalid"):
		return nil, errors.New("a host under .invalid is reached only over a connection that it opened")
	}
	dialer := net.Dialer{
		Timeout: dialTimeout,
		Control: func(network, resolved string, _ syscall.RawConn) error {
			addr, err := net.ResolveTCPAddr(network, resolved)
			if err != nil {
				return err
			}
			return t.security.permit(addr)
		},
	}
	tcp, err := dialer.DialContext(t.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return handshake(t.ctx, newSocket(tcp.(*net.TCPConn)), t.security, t.hello(), target.host)
}
