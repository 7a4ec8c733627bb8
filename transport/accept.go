package transport

import (
	"errors"
	"fmt"
	"io"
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
		// A failure most likely means that file descriptors have run out, and strangers must not keep those either.
		evicted := (err != nil || len(t.arrivals) == maxHandshakes) && t.evictArrival()
		if err == nil {
			s := newSocket(tcp)
			t.arrivals = append(t.arrivals, s)
			t.goroutines.Go(func() { t.admit(s) })
		}
		t.mu.Unlock()
		if err != nil && !evicted {
			t.log.report("cannot accept connections", "", err)
			time.Sleep(minBackoff)
		}
	}
}

// evictArrival makes room for a newcomer. Refusing the newcomer instead would let silent connections keep members out.
// The victim is the oldest that has not spoken the protocol, or else the oldest of all. The caller holds t.mu.
func (t *TCP) evictArrival() bool {
	if len(t.arrivals) == 0 {
		return false
	}
	i := max(0, slices.IndexFunc(t.arrivals, func(s *socket) bool { return !s.greeted.Load() }))
	t.arrivals[i].abort(errCrowdedOut)
	t.arrivals = slices.Delete(t.arrivals, i, i+1)
	return true
}

func (t *TCP) admit(s *socket) {
	c, err := handshake(t.ctx, s, t.security, t.hello(), "")
	t.mu.Lock()
	t.arrivals = slices.DeleteFunc(t.arrivals, func(other *socket) bool { return other == s })
	t.mu.Unlock()
	switch {
	case err == nil:
		t.serve(c, canonical(c.peer.addr))
	case t.ctx.Err() == nil && !errors.Is(err, io.EOF): // a health check connects and hangs up
		host, _, _ := net.SplitHostPort(fmt.Sprint(s.RemoteAddr())) // the port differs on every attempt
		t.log.report("refused a connection", host, err)
	}
}
