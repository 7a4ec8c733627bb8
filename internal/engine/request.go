package engine

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A State is how far a Request has come.
type State uint8

// The states. A request waits, and then is either refused for one of three reasons or held.
const (
	Waiting State = iota
	Held
	Lost // and not yet released
	Released
	Busy
	NoLease
	Closed
)

// Options modify a request.
type Options struct {
	Shared  bool
	Also    []string
	Limited bool // MaxWait applies
	MaxWait time.Duration
	MinHold time.Duration
}

// A Request is one acquisition, from asking to release. The caller allocates it, and uses it once.
type Request struct {
	Owner any // the caller's own

	first seat
	extra *extra        // nil for a plain request, which keeps those small
	since time.Duration // when it began to wait, and then when it was granted
	token int64
	state State
	mode  algorithm.Mode
}

// extra is the part of a Request that only options need.
type extra struct {
	// Names are taken one at a time, in sorted order, so that no two requests can wait for each other.
	names []string
	seats []seat // for names[1:]
	taken int

	minHold time.Duration
	timer   timer // MaxWait while waiting, and MinHold after release
	try     try
	bar     bar
}

// State returns the request's state.
func (r *Request) State() State { return r.state }

// Token returns the fencing token, or zero if the request was never granted.
func (r *Request) Token() int64 { return r.token }

// Names returns the names of a request that waits, is held or is lost.
func (r *Request) Names() []string {
	if r.extra != nil && r.extra.names != nil {
		return r.extra.names
	}
	return []string{r.first.value.lock.name}
}

// WaiveMinHold has the request's Release free its names at once.
func (r *Request) WaiveMinHold() {
	if r.extra != nil {
		r.extra.minHold = 0
	}
}

func (r *Request) seat(i int) *seat {
	if i == 0 {
		return &r.first
	}
	return &r.extra.seats[i-1]
}

func (r *Request) seats() int {
	if r.extra == nil {
		return 1
	}
	return 1 + len(r.extra.seats)
}

// taken returns how many of its names a waiting request has. It waits for the one after those.
func (r *Request) taken() int {
	if r.extra == nil {
		return 0
	}
	return r.extra.taken
}

func (r *Request) awaited() *lock { return r.seat(r.taken()).value.lock }

// Acquire starts r. The Host hears the answer, perhaps before Acquire returns.
func (e *Engine) Acquire(now time.Duration, r *Request, name string, options Options) {
	e.now, r.since = now, now
	if options.Shared {
		r.mode = algorithm.Shared
	}
	if len(options.Also) > 0 || options.Limited || options.MinHold > 0 {
		r.extra = &extra{minHold: options.MinHold}
	}
	if len(options.Also) > 0 {
		all := append([]string{name}, options.Also...)
		slices.Sort(all)
		r.extra.names = slices.Compact(all)
		r.extra.seats = make([]seat, len(r.extra.names)-1)
		name = r.extra.names[0]
	}
	e.counters.Waiting++
	e.enqueue(r, name)
	e.reviewBar(r)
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

// Release ends r, whether it waits, is held or is lost. On any other it does nothing.
func (e *Engine) Release(now time.Duration, r *Request) {
	e.now = now
	switch r.state {
	case Waiting:
		e.withdraw(r)
	case Held, Lost:
		e.counters.Held--
		e.counters.Released++
		e.counters.HoldTime += now - r.since
		if r.state == Held && r.extra != nil && now-r.since < r.extra.minHold && !e.closing {
			e.timers.set(r, after(r.since, r.extra.minHold))
		} else {
			e.vacate(r, r.seats())
		}
		if r.state == Lost {
			e.unreleasedLost--
			e.reviewBars()
		}
	default:
		return
	}
	r.state = Released
	e.settle()
}

// Close refuses all waiters and later requests, and ends every MinHold. Holds stay valid.
func (e *Engine) Close(now time.Duration) {
	e.now, e.closing = now, true
	for _, r := range e.requests() {
		switch r.state {
		case Waiting:
			e.refuse(r, Closed)
		case Released:
			e.endMinHold(r)
		}
	}
	e.settle()
}

// Holds returns the requests that are held, or lost and not released.
func (e *Engine) Holds() []*Request {
	return slices.DeleteFunc(e.requests(), func(r *Request) bool { return r.state != Held && r.state != Lost })
}

// requests returns every request that has a seat, once.
func (e *Engine) requests() []*Request {
	var all []*Request
	for _, l := range e.locks {
		for _, seats := range []*list[place]{&l.holders, &l.waiters} {
			for p := range seats.all() {
				if p == &p.request.first.value {
					all = append(all, p.request)
				}
			}
		}
	}
	return all
}

func (e *Engine) enqueue(r *Request, name string) {
	s := r.seat(r.taken())
	s.value = place{request: r, lock: e.lockNamed(name)}
	s.value.lock.waiters.pushBack(s)
	s.value.lock.countWriter(r, +1)
}

// admit makes the first waiter a holder. It then goes on to its next name, or is granted.
func (e *Engine) admit(l *lock, carried bool) {
	s := l.waiters.front
	r := s.value.request
	l.removeWaiter(s)
	l.holders.pushBack(s)
	l.askedStamp = 0
	if s.value.carried = carried; carried {
		l.carried++
	} else {
		l.onGrant++
	}

	if x := r.extra; x != nil {
		e.session.endProbe(r, l)
		if x.taken++; x.taken < r.seats() {
			e.enqueue(r, x.names[x.taken])
			if x.try.active {
				e.session.startProbe(r)
			}
			return
		}
		x.try.active = false
		e.timers.stop(r)
		for i := range x.taken {
			e.touch(r.seat(i).value.lock) // a try that has won is a use, which the probes there must hear of
		}
	}
	e.counters.Waiting--
	e.counters.Held++
	e.counters.Acquired++
	e.counters.WaitTime += e.now - r.since
	r.state, r.since, r.token = Held, e.now, e.session.drawToken()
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
	if r.extra != nil {
		e.timers.stop(r)
		e.setBarred(r, false)
		if e.session != nil {
			e.session.endProbe(r, r.awaited())
		}
	}
	e.dequeue(r)
	e.vacate(r, r.taken())
}

func (e *Engine) dequeue(r *Request) {
	s := r.seat(r.taken())
	s.value.lock.removeWaiter(s)
	e.touch(s.value.lock)
	s.value.lock = nil
}

// vacate gives up the first n of r's names.
func (e *Engine) vacate(r *Request, n int) {
	for i := range n {
		s := r.seat(i)
		l := s.value.lock
		l.holders.remove(s)
		switch {
		case r.state == Lost: // rests on nothing
		case s.value.carried:
			l.carried--
		default:
			l.onGrant--
		}
		e.touch(l)
		s.value.lock = nil
	}
}

// startOver sends a request that has some of its names back to the first, where it was ahead of all who wait now.
func (e *Engine) startOver(r *Request) {
	first := r.first.value.lock
	e.dequeue(r)
	e.vacate(r, r.extra.taken)
	r.extra.taken = 0
	r.first.value = place{request: r, lock: first}
	first.waiters.pushFront(&r.first)
	first.countWriter(r, +1)
}

func (e *Engine) timeUp(r *Request) {
	if r.state == Waiting {
		e.beginTry(r)
	} else {
		e.endMinHold(r)
	}
}

func (e *Engine) endMinHold(r *Request) {
	e.timers.stop(r)
	e.vacate(r, r.seats())
}
