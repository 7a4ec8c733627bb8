package transport

import (
	"sync/atomic"
	"time"
)

// liveness measures how long a connection has been silent, and how long idle. TCP itself does not tell a dead peer in
// time: small writes to one succeed for minutes, and the kernel of a frozen process answers keep-alives.
//
// A peer answers every message within one of its ticks, with a heartbeat if it has nothing else to send. So silence
// after a message means trouble, while a connection without messages costs no traffic. Time advances only by ticks. So
// a message touches no clock or timer, and a process that wakes from a pause does not blame its peers for it.
type liveness struct {
	unanswered    atomic.Int64 // 0 if no answer is due, or else 1 plus the nanoseconds for which one has been
	idle          atomic.Int64 // nanoseconds since the connection was last used
	heartbeatOwed atomic.Bool  // a message has come, and none has been sent since
	receiving     atomic.Bool  // a message is arriving or being handled, so later ones go unanswered for now
	handling      atomic.Bool  // the handler runs, so nobody reads what the peer says

	nextHeard atomic.Pointer[chan struct{}] // closed by heard; nil if nobody waits
}

// expectAnswer must be called before the write that asks for one, so that the answer cannot overtake it.
func (l *liveness) expectAnswer() {
	l.unanswered.CompareAndSwap(0, 1)
	l.used()
}

// sendingMessage must be called before the write. The message answers the peer as well as a heartbeat would.
func (l *liveness) sendingMessage() {
	l.expectAnswer()
	l.heartbeatOwed.Store(false)
}

func (l *liveness) used() { l.idle.Store(0) }

// heard records that bytes of any kind have arrived. Only the connection's reader calls it.
func (l *liveness) heard() {
	l.unanswered.Store(0)
	if l.receiving.Load() {
		l.used() // on a slow link, one message can take longer than the idle timeout
	}
	if l.nextHeard.Load() != nil {
		close(*l.nextHeard.Swap(nil))
	}
}

// whenHeard returns a channel that is closed when bytes next arrive.
func (l *liveness) whenHeard() <-chan struct{} {
	fresh := make(chan struct{})
	for !l.nextHeard.CompareAndSwap(nil, &fresh) {
		if shared := l.nextHeard.Load(); shared != nil {
			return *shared
		}
	}
	return fresh
}

func (l *liveness) beginMessage() {
	l.receiving.Store(true)
	l.used()
}

// beginHandler must be called after the message's last byte and before its handler, whose reply then saves a heartbeat.
func (l *liveness) beginHandler() {
	l.heartbeatOwed.Store(true)
	l.handling.Store(true)
}

func (l *liveness) endMessage() {
	l.handling.Store(false)
	l.receiving.Store(false)
}

// advance counts one tick of the given length, and reports whether the caller must now send a heartbeat.
func (l *liveness) advance(tick time.Duration) (sendHeartbeat bool) {
	if !l.handling.Load() {
		if waited := l.unanswered.Load(); waited > 0 {
			l.unanswered.CompareAndSwap(waited, waited+int64(tick))
		}
		l.idle.Add(int64(tick))
	}
	return l.heartbeatOwed.Swap(false) || l.receiving.Load()
}

// silence returns how long an answer has been due, rounded up to the last tick.
func (l *liveness) silence() time.Duration { return time.Duration(max(0, l.unanswered.Load()-1)) }

func (l *liveness) idleTime() time.Duration { return time.Duration(l.idle.Load()) }
