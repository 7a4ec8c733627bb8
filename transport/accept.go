package transport

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

var errCrowdedOut = fmt.Errorf("a newer connection took its place, under the limit of %d handshakes", maxHandshakes)

func (t *TCP) accept() {
	for {
		tcp, err := t.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		t.mu.Lock()
		// A failure most likely means that file descriptors have run out. Unauthenticated peers must not keep those.
		evicted := (err != nil || len(t.handshakes) == maxHandshakes) && t.evictHandshake()
		if err == nil {
			s := newSocket(tcp)
			t.handshakes = append(t.handshakes, s)
			t.goroutines.Go(func() { t.serveAccepted(s) })
		}
		t.mu.Unlock()
		if err != nil && !evicted {
			t.log.report("cannot accept connections", "", err)
			time.Sleep(minBackoff)
		}
	}
}

// evictHandshake closes an unfinished handshake to make room for a new one, and reports whether there was any. Refusing
// the new one instead would let silent connections keep members out. It picks the oldest whose peer has not spoken the
// protocol, or else the oldest of all. The caller holds t.mu.
func (t *TCP) evictHandshake() bool {
	if len(t.handshakes) == 0 {
		return false
	}
	i := max(0, slices.IndexFunc(t.handshakes, func(s *socket) bool { return !s.speaksProtocol.Load() }))
	t.handshakes[i].abort(errCrowdedOut)
	t.handshakes = slices.Delete(t.handshakes, i, i+1)
	return true
}

func (t *TCP) serveAccepted(s *socket) {
	c, err := t.handshake(t.ctx, s, "", func(c *conn) (hello, error) {
		return helloAsAcceptor(c.stream, c.frames, t.ownHello(), t.admit)
	})
	t.mu.Lock()
	t.handshakes = slices.DeleteFunc(t.handshakes, func(other *socket) bool { return other == s })
	t.mu.Unlock()
	switch {
	case err == nil:
		if t.attach(c) {
			t.serve(c)
		}
	case t.ctx.Err() == nil && !isHangUp(err): // health checks and clients that give up simply hang up
		host, _, _ := net.SplitHostPort(fmt.Sprint(s.RemoteAddr())) // the port differs on every attempt
		t.log.report("refused a connection", host, err)
	}
}
