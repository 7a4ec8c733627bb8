package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// An interruption is why all the contexts of a lease end at once.
type interruption = uint32

const (
	notInterrupted interruption = iota
	byLoss
	byShutdown
)

// A lease is the member's lease as the holds of one incarnation see it. They are all lost together, so one comparison
// with the clock answers for any number of them, and it needs neither the member nor the driver's mutex.
//
// A check that finds the lease over and a renewal that extends it may race. Both are a compare-and-swap on until, so
// exactly one wins. If the check does, the lease is over for good, and the driver makes the member give up its own.
type lease struct {
	driver *Driver

	until        atomic.Pointer[member.Time] // nil once the lease is over
	interruption atomic.Uint32               // the first, which is the cause of the contexts

	cause  error // of its end; guarded by the driver's mutex
	losses lossQueue

	contextsEnded chan struct{} // closed when an interruption has been passed on to all the contexts

	// mu guards the rest, and the links of the contexts. It is held only for a few instructions.
	mu       sync.Mutex
	contexts *holdContext // the first of those that have not ended
	sealed   bool         // endContexts has taken the list, which nobody may change any more
	watchdog *time.Timer  // nil unless it is set
}

func newLease(d *Driver, until member.Time) *lease {
	l := &lease{driver: d, contextsEnded: make(chan struct{})}
	l.until.Store(&until)
	return l
}

// valid reads the clock, and ends the lease if its time is up.
func (l *lease) valid() bool { return l.validAt(l.driver.clock.now()) }

func (l *lease) validAt(now member.Time) bool {
	for {
		until := l.until.Load()
		if covers(until, now) {
			return true
		}
		if l.until.CompareAndSwap(until, nil) {
			l.interrupt(byLoss)
			return false
		}
	}
}

// covers reports whether a lease that lasts until the given time is valid at now.
func covers(until *member.Time, now member.Time) bool {
	return until != nil && now.Mono < until.Mono && now.Wall < until.Wall
}

// over reports whether somebody has ended the lease. It reads no clock.
func (l *lease) over() bool { return l.until.Load() == nil }

// extend sets the end of the lease, and reports false if it is over already. The caller has the driver's mutex.
func (l *lease) extend(until member.Time) bool {
	old := l.until.Load()
	return old != nil && (*old == until || l.until.CompareAndSwap(old, new(until)))
}

func (l *lease) end() {
	l.until.Store(nil)
	l.interrupt(byLoss)
}

// interrupt has all the contexts end. There may be millions, so the caller does not wait for that.
func (l *lease) interrupt(why interruption) {
	if l.interruption.CompareAndSwap(notInterrupted, why) {
		go l.endContexts()
	}
}

func (l *lease) endContexts() {
	l.mu.Lock()
	first, sealed := l.contexts, l.sealed
	l.contexts, l.sealed = nil, true
	if l.watchdog != nil {
		l.watchdog.Stop()
	}
	l.mu.Unlock()
	if sealed {
		return
	}
	for c := first; c != nil; {
		next := c.next
		c.previous, c.next = nil, nil // so that a context which its user keeps does not keep all the others
		c.cancel(c.hold.contextCause())
		c = next
	}
	close(l.contextsEnded)
}

// add has the lease end a context when it is interrupted. The caller must check the context afterwards, in case that
// has happened already.
func (l *lease) add(c *holdContext) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sealed {
		return
	}
	if c.next = l.contexts; c.next != nil {
		c.next.previous = c
	}
	l.contexts = c
	if l.watchdog == nil {
		l.setWatchdog()
	}
}

// remove undoes add. It is safe to repeat.
func (l *lease) remove(c *holdContext) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.sealed:
		return
	case c.previous != nil:
		c.previous.next = c.next
	case l.contexts == c:
		l.contexts = c.next
	}
	if c.next != nil {
		c.next.previous = c.previous
	}
	c.previous, c.next = nil, nil
}

// setWatchdog sets the timer that tells those who are blocked on a context's Done. It fires before the end of the lease
// too, because no timer notices that the machine was suspended. The caller has l.mu.
func (l *lease) setWatchdog() {
	left := time.Nanosecond // never zero or less: see alarm.set
	if until, now := l.until.Load(), l.driver.clock.now(); covers(until, now) {
		left = min(until.Mono-now.Mono, until.Wall-now.Wall, l.driver.durations.WallClockCheck())
	}
	l.watchdog = time.AfterFunc(left, l.checkForContexts)
}

func (l *lease) checkForContexts() {
	if !l.valid() {
		l.endContexts() // on a starved process, the goroutine that interrupt has started may have to wait for its turn
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchdog = nil; l.contexts != nil {
		l.setWatchdog()
	}
}
