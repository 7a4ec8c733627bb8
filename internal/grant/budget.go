package grant

import "cmp"

// visitsPerEvent takes about a millisecond, which is all that a pass may add to an event.
const visitsPerEvent = 1024

// A Budget bounds the work of one event, during which no lease is renewed. The engine and its source share one.
//
// Whatever looks at a lock, a request, a claim or a probe spends one visit. A pass over many of those stops when the
// budget is spent, and goes on in the next event.
type Budget struct {
	perEvent      uint64
	visits, limit uint64
}

// NewBudget returns a budget that is spent until the first Refill.
func NewBudget(limits Limits) Budget {
	return Budget{perEvent: cmp.Or(limits.VisitsPerEvent, visitsPerEvent)}
}

// Refill begins an event.
func (b *Budget) Refill() { b.limit = b.visits + b.perEvent }

// Spend counts one visit.
func (b *Budget) Spend() { b.visits++ }

// Left reports whether a pass may go on.
func (b *Budget) Left() bool { return b.visits < b.limit }

// Visits returns the number of visits in all events so far.
func (b *Budget) Visits() uint64 { return b.visits }
