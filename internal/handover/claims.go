package handover

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A claim is one member's place in the hand-over's queue for a name. This release reports one for a name. The first
// release may report two, as a holder and as a waiter.
type claim struct {
	seniority int64 // known only to the gatherer
	member    int32
	mode      algorithm.Mode
	holding   bool // as it was reported; a waiter's claim keeps false after it is granted
}

// A claimedName is a name that the hand-over concerns. It is forgotten when its last claim has ended, and from then on
// requests for the name go straight to the algorithm.
type claimedName struct {
	name  string
	queue []claim

	own     ownClaim
	request ownRequest
	mode    algorithm.Mode // of both
	wanted  bool           // what the algorithm has said about the request

	toReview list.Element[*claimedName]

	// These are the gatherer's.
	index     uint64 // the name's place in the order of publishing, from one
	published list.Element[*claimedName]
}

// ownClaim is the state of this member's claim for a name.
type ownClaim uint8

const (
	noClaim ownClaim = iota
	claimWaiting
	claimGranted // it was reported as waiting
	claimHolding // it was reported as holding
)

// ownRequest is the state of this member's request to the algorithm for a name that has claims.
type ownRequest uint8

const (
	noRequest ownRequest = iota
	requestMade
	requestHeldBack // the algorithm has granted it, but a claim conflicts
)

func (n *claimedName) find(member int, holding bool) int {
	return slices.IndexFunc(n.queue, func(c claim) bool { return int(c.member) == member && c.holding == holding })
}

// conflictsWith reports whether one of the first count claims conflicts with this member's mode.
func (n *claimedName) conflictsWith(count int) bool {
	return slices.ContainsFunc(n.queue[:count], func(c claim) bool { return c.mode.Conflicts(n.mode) })
}

// claimedName returns the record of a name, making it if need be.
func (r *Run) claimedName(name string) *claimedName {
	n, ok := r.claimed.Get(name)
	if !ok {
		n = &claimedName{name: name}
		n.toReview.Value, n.published.Value = n, n
		r.claimed.Set(name, n)
	}
	return n
}

// lookUp returns the record of a name, or nil. Long after a hand-over there are none, and it costs nothing.
func (r *Run) lookUp(name string) *claimedName {
	if r.claimed.Len() == 0 {
		return nil
	}
	n, _ := r.claimed.Get(name)
	return n
}

// adopt takes note of a claim that this member reports.
//
// The algorithm does not know of claims, so it cannot tell when one keeps another member waiting. The engine is
// therefore told that every claim is wanted: it starts no further hold on it, and gives it back as soon as it can.
func (r *Run) adopt(c grant.Claim) grant.Claim {
	n := r.claimedName(c.Name)
	if n.own, n.mode = claimHolding, c.Mode; !c.Holding {
		n.own = claimWaiting
		r.toReview.PushBack(&n.toReview)
	}
	r.config.Host.Wanted(c.Name, true)
	return c
}

// Request implements grant.Source.
func (r *Run) Request(name string, mode algorithm.Mode) {
	if n := r.lookUp(name); n != nil {
		n.request, n.mode, n.wanted = requestMade, mode, false
	}
	r.algorithm.Request(name, mode, r.clock.Tick())
}

// Extend implements grant.Source. The readers move from their claim to a grant of the algorithm, once there is one.
func (r *Run) Extend(name string) {
	if n := r.lookUp(name); n != nil && n.own != noClaim && n.request == noRequest {
		r.Request(name, algorithm.Shared)
	}
}

// Release implements grant.Source.
func (r *Run) Release(name string) {
	n := r.lookUp(name)
	if n == nil || n.request != noRequest {
		r.algorithm.Release(name)
	}
	if n != nil {
		n.request = noRequest
		r.endOwnClaim(n)
		r.review(n)
	}
}

func (r *Run) endOwnClaim(n *claimedName) {
	if n.own != noClaim {
		r.send(gathererPosition, &message{topic: wire.TopicEndClaim, name: n.name, holding: n.own == claimHolding})
		n.own = noClaim
	}
}

func (r *Run) removeClaim(n *claimedName, member int, holding bool) {
	if at := n.find(member, holding); at >= 0 {
		n.queue = slices.Delete(n.queue, at, at+1)
	}
	r.review(n)
}

// review grants what a name's queue now allows, and forgets the name if no claim is left.
func (r *Run) review(n *claimedName) {
	r.config.Budget.Spend()
	host := r.config.Host
	switch {
	case !r.open:
	case n.own == claimWaiting:
		if at := n.find(r.config.Self, false); at >= 0 && !n.conflictsWith(at) {
			n.own = claimGranted
			host.Granted(n.name)
		}
	case n.request == requestHeldBack && !n.conflictsWith(len(n.queue)):
		n.request = requestMade
		r.endOwnClaim(n)
		host.Wanted(n.name, n.wanted)
		host.Granted(n.name)
	}
	if n.own != claimWaiting && n.toReview.Listed() {
		r.toReview.Remove(&n.toReview)
	}
	if len(n.queue) == 0 && n.own == noClaim {
		r.claimed.Delete(n.name)
	}
}

// reviewWaiting reviews this member's waiting claims once the view is open, and reports whether there were any.
func (r *Run) reviewWaiting() (worked bool) {
	for ; r.open && !r.toReview.Empty() && r.config.Budget.Left(); worked = true {
		n := r.toReview.Front().Value
		r.toReview.Remove(&n.toReview)
		r.review(n)
	}
	return worked
}

// An algorithmHost is a Run as its algorithm sees it.
type algorithmHost Run

// Granted implements algorithm.Host.
func (h *algorithmHost) Granted(name string) {
	r := (*Run)(h)
	if n := r.lookUp(name); n != nil {
		n.request = requestHeldBack
		r.review(n)
	} else {
		r.config.Host.Granted(name)
	}
}

// Wanted implements algorithm.Host.
func (h *algorithmHost) Wanted(name string, wanted bool) {
	n := (*Run)(h).lookUp(name)
	if n != nil {
		n.wanted = wanted
	}
	if n == nil || n.own == noClaim {
		h.config.Host.Wanted(name, wanted)
	}
}

// Send implements algorithm.Host.
func (h *algorithmHost) Send(to algorithm.Member, m algorithm.Message) {
	h.config.Budget.Spend()
	h.config.Counters.CountMessage(m.Kind, int(to) == h.config.Self)
	h.writer.Reset()
	h.writer.Topic(wire.TopicAlgorithm)
	m.Encode(h.writer)
	h.link.Send(int(to), h.writer.Record())
}
