package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// Messages are routed by the sender's advertised address, so a second process that advertises a member's address would
// take that member's messages, and with them its lease. Yet a member that restarts looks just the same, and must get in
// quickly. Two checks tell them apart:
//
//  1. Before a process dials anybody, it dials its own address. While another process answers there, it talks to nobody.
//     This protects a member even from peers of version 1, which always prefer the newer connection.
//  2. A peer that already has a connection for the address keeps it for as long as the process behind it answers. This
//     covers a newcomer of version 1, and one that cannot reach its own address.

// ownAddressCheck is the state of the first check. TCP.mu guards it.
type ownAddressCheck struct {
	firstResult chan struct{} // closed once conflict is known; nil until the check starts
	conflict    error         // not nil while another process answers at this member's address
}

var errRestarted = errors.New("the peer has been restarted")

func duplicateError(addr string) error {
	return refusal{fmt.Errorf("another running process already has the address %s: stop it, or advertise an address "+
		"of this process's own", addr)}
}

// startOwnAddressCheck starts the check unless it has been started, and returns the channel of its first result.
func (t *TCP) startOwnAddressCheck() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ownAddress.firstResult == nil {
		t.ownAddress.firstResult = make(chan struct{})
		if t.ctx.Err() != nil || t.listener == nil || !isDialable(t.addr.Key()) ||
			t.addr.String() == t.listener.Addr().String() { // the kernel gives a port to one listener only
			close(t.ownAddress.firstResult)
		} else {
			t.goroutines.Go(t.checkOwnAddress)
		}
	}
	return t.ownAddress.firstResult
}

// checkOwnAddress runs until no other process answers at this member's address. That nobody answers is no obstacle: a
// name may be published only once its host is ready, and many hosts cannot reach their own outside address.
func (t *TCP) checkOwnAddress() {
	for first := true; ; first = false {
		answerer, err := t.identify(t.ctx, t.addr.String(), ownAddressDialTimeout)
		taken := err == nil && answerer.incarnation != t.incarnation && keyOf(answerer.addr) == t.addr.Key()
		if !first && isStalledHandshake(err) {
			taken = true // the process that answered before still has the port, and is only paused
		}
		var conflict error
		if taken {
			conflict = duplicateError(t.addr.String())
			t.log.report("the advertised address is in use", t.addr.String(), conflict)
		}
		t.mu.Lock()
		if t.ownAddress.conflict = conflict; first {
			close(t.ownAddress.firstResult)
		}
		t.mu.Unlock()
		if !taken {
			return
		}
		select {
		case <-time.After(t.timeouts.Load().maxBackoff):
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *TCP) ownAddressConflict() error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.ownAddress.conflict
}

// identify returns the hello of whoever answers at addr, and hangs up without having said who asks.
func (t *TCP) identify(ctx context.Context, addr string, dialTimeout time.Duration) (hello, error) {
	target, err := parseHostPort(addr)
	if err != nil {
		return hello{}, err
	}
	ips, err := t.lookUp(ctx, target)
	if err != nil {
		return hello{}, err
	}
	s, err := dialAny(ctx, ips, dialTimeout)
	if err != nil {
		return hello{}, err
	}
	var answerer hello
	_, err = t.handshake(ctx, s, target.host, func(c *conn) (_ hello, err error) {
		answerer, err = readHello(c.frames)
		return hello{}, cmp.Or(err, errNotNeeded)
	})
	if !errors.Is(err, errNotNeeded) {
		return hello{}, err
	}
	return answerer, nil
}

// admit is the second check. It returns an error if the address that peer advertises belongs to another running process.
// If that process is gone, it closes its connection.
func (t *TCP) admit(peer hello) error {
	key := keyOf(peer.addr)
	t.mu.RLock()
	incumbent := t.routes[key]
	t.mu.RUnlock()
	switch {
	case key == t.addr.Key() && peer.incarnation != t.incarnation:
		return duplicateError(peer.addr)
	case incumbent == nil || incumbent.peer.incarnation == peer.incarnation:
		return nil
	case t.keepsAddress(incumbent, peer):
		return duplicateError(peer.addr)
	}
	incumbent.socket.abort(errRestarted)
	return nil
}

// keepsAddress reports whether the process behind incumbent keeps its address against the challenger. It pings the one,
// and dials the address to see whom that leads to.
//
//   - An incumbent that answers either way keeps the address.
//   - One whose connection ends, or that is silent for the answer timeout, loses it. If the address leads to the
//     challenger, this is most likely a restart on a new host, and restartGrace is silence enough.
//   - But a challenger that has run for longer, and to which the address leads, wins even if the incumbent answers. Then
//     the incumbent is the duplicate, and merely connected to this member first.
func (t *TCP) keepsAddress(incumbent *conn, challenger hello) bool {
	challengerIsOlder := time.Now().Add(-challenger.uptime).Before(incumbent.peerStarted())
	limits := t.timeouts.Load()
	silentSince := time.Now().Add(-max(0, incumbent.liveness.silence()-limits.tick)) // silence is rounded up
	heard := incumbent.liveness.whenHeard()
	incumbent.ping()

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	leadsTo := make(chan hello, 1) // the zero hello if nobody answers
	t.goroutines.Go(func() {
		answerer, _ := t.identify(ctx, challenger.addr, limits.answer)
		leadsTo <- answerer
	})

	timeout := time.NewTimer(time.Until(silentSince.Add(limits.answer)))
	defer timeout.Stop()
	for alive := false; ; {
		select {
		case <-heard:
			if !challengerIsOlder || leadsTo == nil {
				return true
			}
			alive, heard = true, nil
		case answerer := <-leadsTo:
			leadsTo = nil
			switch answered := answerer.addr != ""; {
			case answered && answerer.incarnation == challenger.incarnation:
				if challengerIsOlder {
					return false
				}
				timeout.Reset(time.Until(silentSince.Add(restartGrace)))
			case alive, answered && answerer.incarnation == incumbent.peer.incarnation:
				return true
			}
		case <-timeout.C:
			return alive
		case <-incumbent.socket.ctx.Done():
			return false
		case <-ctx.Done():
			return true
		}
	}
}
