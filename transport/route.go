package transport

import (
	"maps"
	"net"
	"strings"

	"github.com/godmutex/go-dmutex/internal/address"
)

// isDialable reports whether addr may be dialled. A peer that advertises a host under .invalid, which by RFC 2606 never
// resolves, is reached only over a connection that it has opened.
func isDialable(addr address.Key) bool { return !strings.Contains(string(addr), ".invalid:") }

// routeTo returns the connection on which to send to addr, or nil. It may have been closed. The caller holds t.mu.
func (t *TCP) routeTo(addr address.Key) *conn {
	if c := t.routes[addr]; c != nil {
		return c
	}
	return t.routes[t.aliases[addr]]
}

func (t *TCP) isRoute(c *conn) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.routes[c.peerKey] == c
}

// attach offers c as the route to its peer, and sends the messages that waited for that peer. If it returns true, the
// caller must serve c. Otherwise it has closed c.
func (t *TCP) attach(c *conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.routes[c.peerKey]
	if old != nil && old.socket.isClosed() {
		old = nil
	}
	// Two processes with one address may both have been admitted before either was attached. The later will dial again.
	if t.ctx.Err() != nil || old != nil && old.peer.incarnation != c.peer.incarnation {
		c.socket.abort(net.ErrClosed)
		return false
	}
	t.conns[c] = true
	if old == nil || t.supersedes(c, old) {
		t.routes[c.peerKey] = c
	}
	t.reached(c.peerKey, c)
	if c.dialledAt != "" {
		t.reached(c.dialledAt, c)
	}
	return true
}

// reached records that addr leads to the peer of c, and sends the messages that waited for addr. The caller holds t.mu.
func (t *TCP) reached(addr address.Key, c *conn) {
	if addr == c.peerKey {
		delete(t.aliases, addr)
	} else {
		t.aliases[addr] = c.peerKey
	}
	delete(t.failures, addr)
	if d := t.dials[addr]; d != nil {
		delete(t.dials, addr)
		if t.listener == nil {
			d.waiting.dropRepeats()
		}
		d.finish(t.routes[c.peerKey])
	}
}

// supersedes reports whether to send on c from now on, rather than on old, which leads to the same process.
//
// As a rule the newer wins, since a peer dials again only when it doubts the old connection. But two members that dial
// each other at once may see the connections in either order, so both pick the one that the lower address dialled. The
// loser is still read until it falls idle, so nothing on it is lost.
func (t *TCP) supersedes(c, old *conn) bool {
	dialledHere := c.dialledAt != ""
	crossed := dialledHere != (old.dialledAt != "") && c.established.Sub(old.established) < crossingWindow &&
		!old.isSuspect(t.timeouts.Load())
	return !crossed || dialledHere == (t.addr.Key() <= c.peerKey)
}

// detach forgets c, and returns the addresses to which it was the route.
func (t *TCP) detach(c *conn) (lost []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.conns, c)
	if t.routes[c.peerKey] != c {
		return nil
	}
	delete(t.routes, c.peerKey)
	lost = []string{c.peer.addr}
	maps.DeleteFunc(t.aliases, func(alias, peer address.Key) bool {
		if peer == c.peerKey && t.routes[alias] == nil {
			lost = append(lost, string(alias))
		}
		return peer == c.peerKey
	})
	return lost
}
