package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A lock is all that this member knows about one name. It exists only while there is something to know.
type lock struct {
	name    string
	holders list[place] // all in one mode, and either all lost or none
	waiters list[place] // first come, first served

	claims *claims // nil unless the hand-over concerns this name
	probes *probes // nil unless somebody tries it

	// When this member began to ask on behalf of its first waiter. Both outlive the view, to keep its place in line.
	askedStamp uint64        // zero if it has not
	since      time.Duration // or, while the lock is cached, when it became idle

	// A lock with waiters may be stalled, and one with nobody may be cached, so one element serves both lists.
	listed element[*lock]

	// The narrow fields are together, so that a lock takes 112 bytes.
	index          int32 // in Engine.locks
	waitingWriters int32 // see countWriter
	carried        int32 // holders that rest on a claim of the hand-over
	onGrant        int32 // holders that rest on the grant
	grant          grant
	cached         bool
	stalled        bool
	touched        bool
}

// A grant is this member's one request to the algorithm for a name.
type grant struct {
	asked, granted bool
	used           bool // has served a waiter
	wanted         bool
	mode           algorithm.Mode
}

// A place is one request's part in one lock.
type place struct {
	request *Request
	lock    *lock
	carried bool
}

type seat = element[place]

func (l *lock) lost() bool { return !l.holders.empty() && l.holders.front.value.request.state == Lost }

// next returns the request to serve next, or nil. A lost hold keeps this member's waiters out until it is released,
// and meanwhile they must not keep out other members.
func (l *lock) next() *Request {
	if l.waiters.empty() || l.lost() || l.waiters.front.value.request.barred() {
		return nil
	}
	return l.waiters.front.value.request
}

func (l *lock) removeWaiter(s *seat) {
	l.waiters.remove(s)
	l.countWriter(s.value.request, -1)
}

func (l *lock) heldAgainst(mode algorithm.Mode) bool {
	return !l.holders.empty() && l.holders.front.value.request.mode.Conflicts(mode)
}

func (l *lock) unused() bool {
	return l.holders.empty() && l.waiters.empty() && !l.grant.asked && l.claims == nil && l.probes == nil && !l.touched
}

// lockNamed returns the lock of a name, making it if need be. It is touched, and so forgotten if it stays unused.
func (e *Engine) lockNamed(name string) *lock {
	l, ok := e.byName.Get(name)
	if !ok {
		l = &lock{name: name, index: int32(len(e.locks))}
		l.listed.value = l
		e.byName.Set(name, l)
		e.locks = append(e.locks, l)
	}
	e.touch(l)
	return l
}

func (e *Engine) forget(l *lock) {
	e.byName.Delete(l.name)
	last := len(e.locks) - 1
	e.locks[l.index] = e.locks[last]
	e.locks[l.index].index = l.index
	e.locks[last] = nil
	e.locks = trimmed(e.locks[:last])
}

// intern turns a name in a packet into a string, without allocating if the name is in use here.
func (e *Engine) intern(name []byte) string {
	if l, ok := e.byName.GetBytes(name); ok {
		return l.name
	}
	return string(name)
}
