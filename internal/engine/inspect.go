package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
)

// A Walk visits the requests that existed when it started and still do, oldest first. It may be kept from one event to
// the next, and must be closed unless Next has returned nil.
type Walk = list.Walk[*Request]

// Walk starts a walk over the requests that wait, are held, are lost or revoked, or are released and within their
// MinHold. Some that wait are the engine's own, and have no Owner.
func (e *Engine) Walk() *Walk { return e.requests.Walk() }

// A Use is one request's part in one name, as an operator sees it.
type Use struct {
	Name    string
	Shared  bool
	Holding bool // otherwise waiting, unless it is Lost
	Lost    bool // with the lease or by revocation, and not yet released
	Note    string
	Token   int64         // zero until the request has all its names
	Age     time.Duration // since the grant, or since the request if there is none yet
}

// AppendUses appends what the request holds, awaits or has lost.
func (r *Request) AppendUses(uses []Use, now time.Duration) []Use {
	use := Use{Shared: r.shared(), Token: r.token, Age: now - r.since, Note: r.note()}
	switch {
	case r.isScout():
	case r.pooled():
		use.Name = names.AnySlot(r.options.slot.key.name)
		uses = append(uses, use)
	case r.parked():
		use.Name = r.options.blockedBy.name
		uses = append(uses, use)
	case r.state == Lost || r.state == Revoked:
		use.Lost = true
		for _, use.Name = range r.Names() {
			uses = append(uses, use)
		}
	default:
		for l := range r.locks() {
			use.Name, use.Holding = l.name, r.state != Waiting || l != r.awaited()
			uses = append(uses, use)
		}
	}
	return uses
}

// Idle reports whether the engine remembers nothing about any name.
func (e *Engine) Idle() bool {
	return e.locks.Len() == 0 && e.requests.Empty() && len(e.timers) == 0 && len(e.parked) == 0 && len(e.tries.byProbe) == 0 &&
		len(e.semaphores.shared) == 0 && e.inquiries.all.Empty()
}
