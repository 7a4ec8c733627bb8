package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/list"
)

// A Walk visits the requests that existed when it started and still do, oldest first. It may be kept from one event to
// the next, and must be closed unless Next has returned nil.
type Walk = list.Walk[*Request]

// Walk starts a walk over the requests that wait, are held, are lost, or are released and within their MinHold.
func (e *Engine) Walk() *Walk { return e.requests.Walk() }

// A Use is one request's part in one name, as an operator sees it.
type Use struct {
	Name    string
	Shared  bool
	Holding bool          // otherwise waiting
	Token   int64         // zero until the request has all its names
	Age     time.Duration // since the grant, or since the request if there is none yet
}

// AppendUses appends what the request holds and awaits. A lost hold is left out: it keeps out no other member.
func (r *Request) AppendUses(uses []Use, now time.Duration) []Use {
	if r.state == Lost {
		return uses
	}
	use := Use{Shared: r.mode == algorithm.Shared, Token: r.token, Age: now - r.since}
	if r.parked() {
		use.Name = r.options.blockedBy.name
		return append(uses, use)
	}
	for l := range r.locks() {
		use.Name, use.Holding = l.name, r.state != Waiting || l != r.awaited()
		uses = append(uses, use)
	}
	return uses
}

// Idle reports whether the engine remembers nothing about any name.
func (e *Engine) Idle() bool {
	return e.locks.Len() == 0 && e.requests.Empty() && len(e.timers) == 0 && len(e.parked) == 0 && len(e.tries.byProbe) == 0
}
