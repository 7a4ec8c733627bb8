// Package engine runs one member's locks: the table of names, the queue of callers for each, their options, the cache
// and fencing tokens. Which member has a name is decided by a grant.Source, which the engine asks on its callers' behalf.
//
// The engine is passive: an event and the time go in, and calls to the Host and the source come out. An event changes a
// little state and marks the locks that it has touched. Settle then decides, for each of those, what follows. Work that
// concerns many names, such as a lapse, is a pass that goes on over as many events as it needs (pass.go).
package engine

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
)

const never = time.Duration(math.MaxInt64)

// A Host hears what becomes of requests. It never calls back into the engine from these methods.
type Host interface {
	// Answered says that r has stopped waiting, other than by Release: it is Held, Busy, NoLease or Closed.
	Answered(r *Request)

	// Lost says that r was Held and is now Lost. After a lapse with many holds, that may take several events.
	Lost(r *Request, cause error)

	// Revoked says that r was Held and is now Revoked, by the member at the given address or, if that is empty, by its
	// own MaxHold. Its names are freed when this returns, so its owner must have been told by then.
	Revoked(r *Request, by string)

	// Heard says that an inquiry's state or holders have changed.
	Heard(q *Inquiry)
}

// Config describes the engine's member.
type Config struct {
	Addr, Info string // shown with its holds
	NoCache    bool   // give every grant back after one use
	Limits     grant.Limits

	// FullCache keeps the cache at its largest size. It is for a group in which a member's death blocks every request for a
	// lease, so that a small cache would spare the others nothing.
	FullCache bool

	// ScoutPatience is how long a semaphore waits to hear of one slot before it asks for another as well.
	ScoutPatience time.Duration
	Seed          uint64 // picks slots
}

// Counters describe an engine's work since it was made, and that of its sources.
type Counters struct {
	Acquired, Lost, Busy, Released uint64
	WaitTime, HoldTime             time.Duration // summed over Acquired, and over Released
	Waiting, Held                  int           // now; a lost hold counts as held until it is released

	Revoked     uint64 // they count as Lost too
	CarriedOver uint64 // held names that were claimed in a hand-over
	Visits      uint64 // see grant.Budget

	grant.Counters
}

// An Engine is one member's locks. It is not safe for concurrent use.
type Engine struct {
	config   Config
	host     Host
	now      time.Duration
	budget   grant.Budget
	counters Counters

	source     grant.Source // nil while there is none
	generation uint32       // counts the changes of source, so that each lock can drop its old grant when next touched
	leased     bool         // from the first Attach until a Lapse

	locks    names.Table[*lock]
	requests list.Walkable[*Request] // all that wait, are held, are lost, or are within their MinHold; oldest first

	touched    []*lock          // to be settled before the event ends
	unfinished []*lock          // to be settled again in the next event, because this one's budget ran out
	stalled    list.List[*lock] // to be settled again when the source has room
	hasWork    bool             // the last event's budget ran out

	cache  cache
	timers timers
	tries  tries
	parked map[*lock]*list.List[*Request] // by the lock whose lost hold blocks them
	passes passes

	semaphores semaphores
	inquiries  inquiries

	unreleasedLost, unreleasedRevoked int
	closing                           bool
}

// New returns an engine that has no source yet.
func New(config Config, host Host) *Engine {
	return &Engine{
		config: config, host: host, budget: grant.NewBudget(config.Limits), cache: newCache(config),
		parked:     map[*lock]*list.List[*Request]{},
		semaphores: semaphores{shared: map[poolKey]*pool{}, random: config.Seed},
	}
}

// Environment returns what a source needs from this engine. The caller adds the lease.
func (e *Engine) Environment() grant.Environment {
	return grant.Environment{Host: (*sourceHost)(e), Budget: &e.budget, Counters: &e.counters.Counters, Limits: e.config.Limits}
}

// Attach replaces the source. Holds and waiters carry over; grants and the cache do not. With a nil source the member
// keeps its lease and its holds, and nothing is granted until there is another.
func (e *Engine) Attach(now time.Duration, source grant.Source) {
	e.replaceSource(source)
	if e.leased = true; source != nil {
		e.passes.claiming = e.requests.Walk()
	}
	e.Settle(now)
}

func (e *Engine) replaceSource(source grant.Source) {
	e.source = source
	e.generation++
	e.passes.stopClaiming()
	e.tries.forgetProbes()
	e.inquiries.byWatch = nil
	e.inquiries.restartAll()
	for !e.cache.locks.Empty() {
		l := e.cache.locks.Front().Value
		e.cache.remove(l)
		e.touch(l)
	}
}

// Counters returns the counters so far.
func (e *Engine) Counters() Counters {
	e.counters.Visits = e.budget.Visits()
	return e.counters
}

// Held returns the number of holds that are not released, leaving out the revoked ones, whose owners may be stuck.
func (e *Engine) Held() int { return e.counters.Held - e.unreleasedRevoked }

// HasLostHolds reports whether a hold was lost and its owner may still be at work.
func (e *Engine) HasLostHolds() bool { return e.unreleasedLost > 0 || e.passes.lapsing() }

// Deadline returns a time no later than when Tick is next needed. That is now for as long as a pass goes on.
func (e *Engine) Deadline() time.Duration {
	if e.hasWork {
		return e.now
	}
	return min(e.timers.deadline(), e.cache.deadline())
}

// Tick does what has fallen due, or as much of it as one event may.
func (e *Engine) Tick(now time.Duration) {
	e.begin(now)
	for e.timers.deadline() <= now && e.budget.Left() {
		e.budget.Spend()
		e.timeUp(e.timers.pop())
	}
	e.expireCache()
	e.settle()
}

// Settle acts on whatever the source has told the engine. Call it after giving the source an event.
func (e *Engine) Settle(now time.Duration) {
	e.begin(now)
	e.settle()
}

func (e *Engine) begin(now time.Duration) {
	e.now = now
	e.budget.Refill()
}

// settle ends every event. Touched locks always come first, so that no pass keeps a caller waiting.
func (e *Engine) settle() {
	for _, l := range e.unfinished {
		e.touch(l)
	}
	e.unfinished = emptied(e.unfinished)
	for {
		for i := 0; i < len(e.touched); i++ {
			l := e.touched[i]
			e.touched[i], l.touched = nil, false
			e.settleLock(l)
		}
		e.touched = emptied(e.touched)
		if !e.step() {
			break
		}
	}
	e.hasWork = !e.budget.Left()
}

// step does the most urgent kind of further work, and reports whether there was any.
func (e *Engine) step() bool {
	return e.refuseBusyTries() || e.continuePasses() || e.source != nil && e.source.Step() ||
		e.startProbes() || e.widenPools() || e.resumeStalled() || e.restartInquiries() ||
		e.source != nil && e.source.StepInBackground()
}

func (e *Engine) touch(l *lock) {
	if !l.touched {
		l.touched = true
		e.touched = append(e.touched, l)
	}
}

// postpone has a lock settled again in the next event.
func (e *Engine) postpone(l *lock) { e.unfinished = append(e.unfinished, l) }

func (e *Engine) settleLock(l *lock) {
	e.budget.Spend()
	e.dropStaleGrant(l)
	hasParked := len(e.parked) > 0 && e.unpark(l)
	if l.waiters.Empty() {
		l.askedStamp = 0
	}
	if e.source == nil {
		e.setStalled(l, false)
	} else {
		e.serveGrant(l)
		e.source.UseChanged(l.name)
	}
	if l.unused() && !hasParked {
		e.forget(l)
	}
}

// keptCapacity is the most slots that an emptied slice keeps, so that one burst does not cost memory for good.
const keptCapacity = 2048

func emptied[T any](s []T) []T { return trimmed(s[:0]) }

// trimmed returns s, moved to a smaller array if it fills little of a large one.
func trimmed[T any](s []T) []T {
	if cap(s) > keptCapacity && len(s) < cap(s)/8 {
		return append([]T(nil), s...)
	}
	return s
}
