package transport

// attach offers c as the route to each canonical address, and sends on it what waited for them. It reports false if
// the transport is closed.
func (t *TCP) attach(c *conn, addrs []string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.conns[c] = true
	for _, addr := range addrs {
		if old := t.routes[addr]; old == nil || t.supersedes(c, old) {
			t.routes[addr] = c
		}
		if d := t.dials[addr]; d != nil {
			delete(t.dials, addr)
			d.handOver(c)
		}
	}
	return true
}

// supersedes reports whether to send on c from now on, rather than on old.
//
// As a rule the newer wins: a peer dials again because it has restarted, or has found the old connection dead. But two
// members that dial each other at once may see the connections in either order, so both pick the one that the lower
// address dialled. The loser is still read until it is closed as idle, and nothing on it is lost.
func (t *TCP) supersedes(c, old *conn) bool {
	crossed := c.dialled != old.dialled && c.peer.incarnation == old.peer.incarnation &&
		c.since.Sub(old.since) < crossingWindow && !old.socket.isClosed()
	lower := canonical(t.addr) <= canonical(c.peer.addr)
	return !crossed || c.dialled == lower
}

func (t *TCP) detach(c *conn, addrs []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.conns, c)
	for _, addr := range addrs {
		if t.routes[addr] == c {
			delete(t.routes, addr)
		}
	}
}
