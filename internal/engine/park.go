package engine

import "github.com/godmutex/go-dmutex/internal/list"

// A lost hold keeps this member's requests for its name out until it is released, which may be never. A request for
// several names must not take its first ones and then wait for that, as it would keep everybody else from them. So it is
// parked: it stands in no queue, and starts again when the lost hold has been released.

// parkIfBlocked parks a waiting request that has none of its names yet, if one of its later names has a lost hold.
func (e *Engine) parkIfBlocked(r *Request) {
	if r.state != Waiting || r.parked() || r.taken() > 0 {
		return
	}
	if blocker := e.blockingLock(r); blocker != nil {
		e.dequeue(r)
		e.park(r, blocker)
	}
}

// blockingLock returns the first of a request's later names that has a lost hold, or nil.
func (e *Engine) blockingLock(r *Request) *lock {
	if e.unreleasedLost == 0 || r.nameCount() == 1 {
		return nil
	}
	for _, name := range r.options.names[1:] {
		e.budget.Spend()
		if l, ok := e.locks.Get(name); ok && l.lost() {
			return l
		}
	}
	return nil
}

func (e *Engine) park(r *Request, blocker *lock) {
	if e.parked[blocker] == nil {
		e.parked[blocker] = new(list.List[*Request])
	}
	r.options.blockedBy, r.options.parked.Value = blocker, r
	e.parked[blocker].PushBack(&r.options.parked)
}

func (e *Engine) removeParked(r *Request) {
	blocker := r.options.blockedBy
	r.options.blockedBy = nil
	if e.parked[blocker].Remove(&r.options.parked); e.parked[blocker].Empty() {
		delete(e.parked, blocker)
		e.touch(blocker)
	}
}

// unpark starts the requests that l has stopped blocking, and reports whether any are still parked there. It starts one
// even if the budget is spent, so that a postponed lock always gets on.
func (e *Engine) unpark(l *lock) bool {
	for started := 0; e.parked[l] != nil && !l.lost(); started++ {
		if started > 0 && !e.budget.Left() {
			e.postpone(l)
			break
		}
		e.budget.Spend()
		r := e.parked[l].Front().Value
		e.removeParked(r)
		e.start(r, r.options.names[0])
	}
	return e.parked[l] != nil
}
