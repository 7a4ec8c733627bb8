package engine

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/list"
)

// Acquire starts r. The Host hears the answer, perhaps before Acquire returns.
func (e *Engine) Acquire(now time.Duration, r *Request, name string, options Options) {
	e.begin(now)
	r.since, r.mode, r.listed.Value = now, options.mode(), r
	if !options.plain() {
		r.options = &optionState{minHold: options.MinHold, maxHold: options.MaxHold, note: options.Note}
	}
	if len(options.Also) > 0 {
		all := append([]string{name}, options.Also...)
		slices.Sort(all)
		r.options.names = slices.Compact(all)
		r.options.entries = make([]list.Element[queueEntry], len(r.options.names)-1)
		name = r.options.names[0]
	}
	e.counters.Waiting++
	e.requests.PushBack(&r.listed)
	if options.Slots > 0 {
		r.options.slot = &slotState{key: poolKey{name: name, size: options.Slots}}
		e.joinPool(r, false)
	} else {
		e.start(r, name)
	}
	switch {
	case e.closing:
		e.refuse(r, Closed)
	case options.Limited && options.MaxWait == 0:
		e.beginTry(r)
	case options.Limited:
		e.timers.set(r, after(now, options.MaxWait))
	}
	e.settle()
}

// Release ends r, whether it waits, is held, is lost or is revoked. On any other it does nothing.
func (e *Engine) Release(now time.Duration, r *Request) {
	e.begin(now)
	if r.state == Held && e.passes.lapsing() {
		e.lose(r) // the lapse has not come to it yet
	}
	switch r.state {
	case Waiting:
		e.withdraw(r)
	case Held, Lost, Revoked:
		e.releaseHold(r)
	default:
		return
	}
	r.state = Released
	e.settle()
}

func (e *Engine) countRelease(r *Request) {
	e.counters.Held--
	e.counters.Released++
	e.counters.HoldTime += e.now - r.since
}

func (e *Engine) releaseHold(r *Request) {
	e.countRelease(r)
	o := r.options
	if o != nil {
		if e.timers.stop(r); o.slot != nil {
			*e.semaphores.hint(o.slot.key.name) = o.slot.slot
		}
	}
	switch {
	case r.state == Revoked:
		e.unreleasedRevoked--
		e.end(r, 0)
	case r.state == Lost:
		e.unreleasedLost--
		e.end(r, r.nameCount())
	case o != nil && e.now-r.since < o.minHold && !e.closing:
		e.timers.set(r, after(r.since, o.minHold))
	default:
		e.end(r, r.nameCount())
	}
}

// start puts a request in the queue of its first name, unless it has to be parked.
func (e *Engine) start(r *Request, firstName string) {
	if blocker := e.blockingLock(r); blocker != nil {
		e.park(r, blocker)
	} else {
		e.enqueue(r, firstName)
	}
}

func (e *Engine) enqueue(r *Request, name string) {
	entry, l := r.entry(r.taken()), e.lockNamed(name)
	entry.Value = queueEntry{request: r, lock: l}
	l.waiters.PushBack(entry)
	l.countWriter(r, +1)
}

func (e *Engine) dequeue(r *Request) {
	entry, l := r.entry(r.taken()), r.awaited()
	l.waiters.Remove(entry)
	l.countWriter(r, -1)
	e.touch(l)
	entry.Value.lock = nil
}

// admit makes the first waiter a holder. It then goes on to its next name, or is granted.
func (e *Engine) admit(l *lock) {
	e.budget.Spend()
	if first := l.waiters.Front().Value.request; first.isScout() {
		e.replaceScout(l, first)
	}
	entry := l.waiters.Front()
	r := entry.Value.request
	l.waiters.Remove(entry)
	l.countWriter(r, -1)
	l.holders.PushBack(entry)
	l.askedStamp = 0

	if o := r.options; o != nil {
		e.endProbe(r)
		if o.taken++; o.taken < r.nameCount() {
			e.enqueue(r, o.names[o.taken])
			if o.try.active {
				e.tries.needProbe(r)
			}
			return
		}
		o.try.active = false
		if e.timers.stop(r); o.maxHold > 0 {
			e.timers.set(r, after(e.now, o.maxHold))
		}
		for taken := range r.locks() {
			e.touch(taken) // a try that has won is a use, which the probes there must hear of
		}
	}
	e.counters.Waiting--
	e.beginHold(r)
}

func (e *Engine) beginHold(r *Request) {
	e.counters.Held++
	e.counters.Acquired++
	e.counters.WaitTime += e.now - r.since
	r.state, r.since, r.token = Held, e.now, e.source.Clock().DrawToken()
	e.host.Answered(r)
}

func (e *Engine) refuse(r *Request, reason State) {
	e.withdraw(r)
	if r.state = reason; reason == Busy {
		e.counters.Busy++
	}
	e.host.Answered(r)
}

func (e *Engine) withdraw(r *Request) {
	e.counters.Waiting--
	if r.options != nil {
		e.timers.stop(r)
		e.endProbe(r)
	}
	switch {
	case r.parked():
		e.removeParked(r)
	case r.pooled():
		e.leavePool(r)
	default:
		e.dequeue(r)
	}
	e.end(r, r.taken())
}

// end forgets a request that has the given number of its names.
func (e *Engine) end(r *Request, taken int) {
	e.vacate(r, taken)
	e.requests.Remove(&r.listed)
}

// vacate gives up the first n of r's names.
func (e *Engine) vacate(r *Request, n int) {
	for i := range n {
		entry := r.entry(i)
		entry.Value.lock.holders.Remove(entry)
		e.touch(entry.Value.lock)
		entry.Value.lock = nil
	}
}

// startOver sends a request that has some of its names back to the first, where it was ahead of all who wait now.
func (e *Engine) startOver(r *Request) {
	first := r.first.Value.lock
	e.dequeue(r)
	e.vacate(r, r.options.taken)
	r.options.taken = 0
	r.first.Value.lock = first
	first.waiters.PushFront(&r.first)
	first.countWriter(r, +1)
}

func (e *Engine) timeUp(r *Request) {
	switch {
	case r.isScout():
		e.setProgress(r, overdue)
	case r.state == Waiting:
		e.beginTry(r)
	case r.state == Released:
		e.endMinHold(r)
	case r.state == Held && !e.passes.lapsing(): // a lost hold has no MaxHold
		e.revoke(r, "")
	}
}

func (e *Engine) endMinHold(r *Request) {
	e.timers.stop(r)
	e.end(r, r.nameCount())
}
