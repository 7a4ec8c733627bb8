// Package engine runs one member's locks: the table of names, the local queues, the cache, tries, fencing tokens and
// the hand-over between views.
//
// It is passive: an event and the time go in, and calls to the Host come out. Every event changes a little state and
// marks the locks it touched; settle then decides, for each of those, what follows.
package engine

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const never = time.Duration(math.MaxInt64)

// An Algorithm selects one of the four backends.
type Algorithm int

// The backends.
const (
	Centralized Algorithm = iota
	TokenRing
	RicartAgrawala
	Maekawa
)

var algorithmNames = [...]string{"centralized", "token-ring", "ricart-agrawala", "maekawa"}

// String returns the algorithm's name, which is also how a view records it.
func (a Algorithm) String() string { return algorithmNames[a] }

// Config is the same for all members of a group, but for NoCache.
type Config struct {
	Algorithm Algorithm
	Election  election.Algorithm
	Lease     time.Duration
	NoCache   bool
}

// A Host takes an Engine's output. It never calls back into the engine from these methods.
type Host interface {
	// Transmit sends a packet to a member of the current view, or loses it. It does not keep the packet.
	Transmit(to int, packet []byte)

	// Answered says that r has stopped waiting, other than by Release: it is Held, Busy, NoLease or Closed.
	Answered(r *Request)

	// Lost says that r was Held and is now Lost.
	Lost(r *Request, cause error)
}

// Counters describe an engine's work since it was made.
type Counters struct {
	Acquired, Lost, Busy, Released uint64
	LockMessages                   uint64
	WaitTime, HoldTime             time.Duration // summed over Acquired, and over Released
	Waiting, Held                  int           // now; a lost hold counts as held until it is released

	Views, CarriedOver, VotesGivenBack, Rollovers uint64
}

// An Engine is one member's locks. It is not safe for concurrent use.
type Engine struct {
	config   Config
	host     Host
	now      time.Duration
	counters Counters

	session *session // nil without a lease and a view

	byName  names.Table[*lock]
	locks   []*lock // the same locks, in an order that does not depend on a map
	touched []*lock // to be settled before the event ends
	cache   cache
	timers  timers

	unreleasedLost int
	barred         list[*Request]
	closing        bool

	writer, packetWriter *wire.Writer
	reader, packetReader *wire.Reader
}

// New returns an engine that is in no view yet.
func New(config Config, host Host) *Engine {
	return &Engine{
		config: config, host: host,
		writer: wire.NewWriter(), packetWriter: wire.NewWriter(),
		reader: wire.NewReader(nil), packetReader: wire.NewReader(nil),
	}
}

// Counters returns the counters so far.
func (e *Engine) Counters() Counters { return e.counters }

// HasLostHolds reports whether a hold was lost and its owner may still be at work.
func (e *Engine) HasLostHolds() bool { return e.unreleasedLost > 0 }

// Deadline returns a time no later than when Tick is next needed.
func (e *Engine) Deadline() time.Duration {
	deadline := min(e.timers.deadline(), e.cache.deadline())
	if e.session != nil {
		deadline = min(deadline, e.session.link.Deadline())
	}
	return deadline
}

// Tick does what has fallen due.
func (e *Engine) Tick(now time.Duration) {
	e.now = now
	for e.timers.deadline() <= now {
		e.timeUp(e.timers.pop())
	}
	e.expireCache()
	if e.session != nil {
		e.session.link.Tick(now)
	}
	e.settle()
}

// NeedsFlush reports whether messages wait for Flush.
func (e *Engine) NeedsFlush() bool { return e.session != nil && e.session.link.NeedsFlush() }

// Flush transmits the messages of all events since the last Flush, so that they can share packets.
func (e *Engine) Flush(now time.Duration) {
	if e.session != nil {
		e.session.link.Flush(now)
	}
}

// settle ends every event. It runs until no lock is touched and this member has sent itself nothing more.
func (e *Engine) settle() {
	for {
		for i := 0; i < len(e.touched); i++ {
			l := e.touched[i]
			e.touched[i], l.touched = nil, false
			e.settleLock(l)
		}
		e.touched = emptied(e.touched)
		s := e.session
		if s == nil {
			return
		}
		if !s.deliverOwn() {
			if s.spreadProbes(); !s.resumeStalled() {
				return
			}
		}
	}
}

func (e *Engine) touch(l *lock) {
	if !l.touched {
		l.touched = true
		e.touched = append(e.touched, l)
	}
}

func (e *Engine) settleLock(l *lock) {
	if l.waiters.empty() {
		l.askedStamp = 0
	}
	if s := e.session; s != nil {
		if s.open {
			s.serveClaims(l)
			s.serveGrant(l)
		}
		s.answerProbes(l)
	}
	if l.unused() {
		e.forget(l)
	}
}

// keptCapacity is the most slots that an emptied slice keeps, so that one burst does not cost memory for good.
const keptCapacity = 1024

func emptied[T any](s []T) []T { return trimmed(s[:0]) }

// trimmed returns s, moved to a smaller array if it fills little of a large one.
func trimmed[T any](s []T) []T {
	if cap(s) > keptCapacity && len(s) < cap(s)/8 {
		return append([]T(nil), s...)
	}
	return s
}
