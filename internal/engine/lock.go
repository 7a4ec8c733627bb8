package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
)

// A lock is all that this member knows about one name. It exists only while there is something to know.
type lock struct {
	name    string
	holders list.List[queueEntry] // all in one mode, and either all lost or none
	waiters list.List[queueEntry] // first come, first served

	// When this member began to ask on behalf of its first waiter. Both outlive the source, to keep its place in line.
	askedStamp uint64 // zero if it has not
	askedAt    time.Duration

	idleSince time.Duration       // while the lock is cached
	listed    list.Element[*lock] // in the cache or among the stalled; a lock is never both

	waitingWriters int32  // exclusive waiters that are not tries
	generation     uint32 // the engine's, when grant was last valid
	grant          grantState

	cached, stalled, touched bool
}

// A grantState is this member's one request to the source for a name.
type grantState struct {
	asked, granted bool
	used           bool // it has served a waiter
	wanted         bool // another member waits for it
	singleUse      bool // it has served a MinHold, whose name is not soon locked again, so it is not worth caching
	mode           algorithm.Mode
}

// A queueEntry is one request's part in one lock.
type queueEntry struct {
	request *Request
	lock    *lock
}

func (l *lock) firstHolder() *Request { return l.holders.Front().Value.request }

// lost reports whether the lock's holds are lost and not yet released. They keep out this member's other callers, and
// no other member.
func (l *lock) lost() bool { return !l.holders.Empty() && l.firstHolder().state == Lost }

// held reports whether the lock has holders that rest on its grant.
func (l *lock) held() bool { return !l.holders.Empty() && l.firstHolder().state != Lost }

func (l *lock) unused() bool {
	return l.holders.Empty() && l.waiters.Empty() && !l.grant.asked && !l.touched
}

// countWriter counts a request that begins or ends waiting for l, if it is a writer that is prepared to wait.
func (l *lock) countWriter(r *Request, change int32) {
	if r.mode == algorithm.Exclusive && !r.trying() {
		l.waitingWriters += change
	}
}

// use returns what a probe finds. The partial holds of a try with Also do not count, or two tries could both fail.
func (l *lock) use() (use grant.Use) {
	if l.lost() {
		return use
	}
	for holder := range l.holders.All() {
		if !holder.request.trying() {
			use[algorithm.Exclusive], use[algorithm.Shared] = grant.FoundBusy, grant.FoundBusy
			if holder.request.mode == algorithm.Shared {
				use[algorithm.Shared] = grant.FoundReader
			}
			break
		}
	}
	if l.waitingWriters > 0 {
		use[algorithm.Shared] |= grant.FoundWriterWaiting
	}
	return use
}

// nextWaiter returns the request to serve next, or nil. Waiters behind a lost hold cannot be served, so this member
// must not ask for the name on their behalf.
func (e *Engine) nextWaiter(l *lock) *Request {
	if l.waiters.Empty() || l.lost() || e.closing {
		return nil
	}
	return l.waiters.Front().Value.request
}

// lockNamed returns the lock of a name, making it if need be. It is touched, and so forgotten if it stays unused.
func (e *Engine) lockNamed(name string) *lock {
	l, ok := e.locks.Get(name)
	if !ok {
		l = &lock{name: name, generation: e.generation}
		l.listed.Value = l
		e.locks.Set(name, l)
	}
	e.touch(l)
	return l
}

func (e *Engine) forget(l *lock) {
	// A postponed lock may be settled once more after it was forgotten, and its name may have a new lock by then.
	if current, _ := e.locks.Get(l.name); current == l {
		e.locks.Delete(l.name)
	}
}
