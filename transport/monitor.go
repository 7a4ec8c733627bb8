package transport

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
)

// The monitor checks every connection once a tick. A peer that owes an answer may be dead, or only slow, so the monitor
// acts in three steps, of which only the last does harm:
//
//  1. It pings the peer, whose own tick may be longer than ours.
//  2. It dials a second connection, which takes over if it is ready before the peer is heard on the first.
//  3. After the giveUp timeout it closes the connection.
const (
	pingAfterTicks    = 2
	replaceAfterTicks = 4
)

func (t *TCP) monitor() {
	defer t.ticker.Stop()
	for {
		select {
		case due := <-t.ticker.C:
			anySilent := t.tick()
			t.maybeWatchScheduler(due)
			if anySilent {
				// On a busy host a timer runs long before a goroutine that reads a socket. Queueing for a processor, as
				// a reader may have to, keeps the monitor from counting that wait as the peer's silence.
				runtime.Gosched()
			}
		case <-t.ctx.Done():
			return
		}
	}
}

// tick checks every connection, and reports whether any has been silent for long enough to be pinged.
func (t *TCP) tick() (anySilent bool) {
	limits := t.timeouts.Load()
	t.mu.Lock()
	conns := slices.Collect(maps.Keys(t.conns))
	maps.DeleteFunc(t.failures, func(_ address.Key, f failure) bool {
		return time.Since(f.at) > max(idleTimeout, limits.lease) // by then its owner would have tried again
	})
	t.mu.Unlock()

	for _, c := range conns {
		if c.liveness.advance(limits.tick) {
			c.signal(signalHeartbeat)
		}
		t.checkSilence(c, limits)
		t.checkIdleness(c, limits)
		anySilent = anySilent || c.liveness.silence() >= pingAfterTicks*limits.tick
	}
	return anySilent
}

func (t *TCP) checkSilence(c *conn, limits *timeouts) {
	if c.isSuspect(limits) {
		if !c.replacementDialled {
			c.replacementDialled = true
			t.dialReplacement(c)
		}
	} else {
		c.replacementDialled = false
	}
	switch silence := c.liveness.silence(); {
	case silence >= limits.giveUp:
		c.socket.abort(silenceError(silence))
	case silence >= pingAfterTicks*limits.tick && c.peer.knowsSignals():
		c.signal(signalPing)
	}
}

// isSuspect reports whether the peer has been silent for long enough to try another connection.
func (c *conn) isSuspect(limits *timeouts) bool {
	if !c.peer.knowsSignals() {
		return c.liveness.silence() >= limits.answer // it cannot be pinged, and ticks only twice a second
	}
	return c.liveness.silence() >= replaceAfterTicks*limits.tick
}

func silenceError(silence time.Duration) error {
	return delay{fmt.Errorf("the peer has not answered for %v", silence)}
}

func (t *TCP) checkIdleness(c *conn, limits *timeouts) {
	if c.socket.hasBacklog() {
		c.liveness.used()
	}
	idle, limit := c.liveness.idleTime(), idleTimeout
	switch {
	case idle < supersededTimeout:
		return
	case !t.isRoute(c) && c.peer.incarnation != t.incarnation: // of a connection to itself, a member has both ends
		limit = supersededTimeout
	case c.liveness.silence() > 0:
		return // checkSilence deals with it
	case t.listener == nil && c.peer.knowsSignals():
		if idle >= keepAliveInterval {
			c.ping() // the peer could not dial another connection, so this one must stay open
		}
		return
	case !isDialable(c.peerKey):
		limit = max(idleTimeout, limits.lease) // such a peer sends keep-alives, unless it is paused
	}
	if idle >= limit {
		c.sayGoodbye()
	}
}
