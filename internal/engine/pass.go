package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
)

// passes are the walks over all requests that are under way. Each goes as far as an event's budget allows.
type passes struct {
	// A lapse takes two walks. The first ends every hold. Only then is it known which waiters a lost hold blocks.
	losing, parking *list.Walk[*Request]
	lapseCause      error // nil unless a lapse is under way
	parkingStarted  bool

	closing *list.Walk[*Request]

	claiming *list.Walk[*Request] // for the hand-over, at the pace of the source
	toClaim  []*lock              // of the request that claiming has come to
}

func (p *passes) lapsing() bool { return p.lapseCause != nil }

func (p *passes) stopClaiming() {
	p.claiming.Close()
	p.toClaim = nil
}

// Lapse ends the lease: every hold is lost. Waiters go on waiting for the next source, unless their time is up.
func (e *Engine) Lapse(now time.Duration, cause error) {
	e.replaceSource(nil)
	e.leased = false
	p := &e.passes
	p.losing.Close()
	p.parking.Close()
	// Newest first, because those that start over go to the front of a queue, and should keep their order.
	p.losing, p.lapseCause, p.parkingStarted = e.requests.WalkBackward(), cause, false
	e.Settle(now)
}

// Close refuses all waiters and later requests, and ends every MinHold. Holds stay valid.
func (e *Engine) Close(now time.Duration) {
	if !e.closing {
		e.closing, e.passes.closing = true, e.requests.Walk()
		e.inquiries.restartAll()
	}
	e.Settle(now)
}

// continuePasses visits one more request for a lapse or for Close, and reports whether there was one.
func (e *Engine) continuePasses() bool {
	switch p := &e.passes; {
	case !p.lapsing() && p.closing.Done(), !e.budget.Left():
		return false
	case !p.losing.Done():
		e.lapse(p.losing.Next())
	case p.lapsing() && !p.parkingStarted:
		p.parking, p.parkingStarted = e.requests.Walk(), true
	case !p.parking.Done():
		e.parkIfBlocked(p.parking.Next())
	case p.lapsing():
		p.lapseCause = nil
	default:
		e.close(p.closing.Next())
	}
	e.budget.Spend()
	return true
}

func (e *Engine) lapse(r *Request) {
	switch {
	case r.state == Held:
		e.lose(r)
	case r.state == Released:
		e.endMinHold(r)
	case r.isScout(): // it goes when its pool's last waiter does
	case r.trying():
		e.refuse(r, NoLease)
	case r.state == Waiting && r.taken() > 0:
		e.startOver(r)
	}
}

func (e *Engine) lose(r *Request) {
	r.state = Lost
	e.unreleasedLost++
	e.counters.Lost++
	e.host.Lost(r, e.passes.lapseCause)
}

func (e *Engine) close(r *Request) {
	switch {
	case r.state == Waiting && !r.isScout():
		e.refuse(r, Closed)
	case r.state == Released:
		e.endMinHold(r)
	}
}

// nextClaim returns the next name to report in a hand-over, and from then on counts it as asked for.
//
// No hold starts between Attach and the end of the hand-over, so this walk meets every holder. A waiter that comes too
// late for it is stalled until the source is open.
func (e *Engine) nextClaim() (grant.Claim, bool) {
	for p := &e.passes; !p.lapsing() && e.budget.Left(); e.budget.Spend() {
		if last := len(p.toClaim) - 1; last >= 0 {
			l := p.toClaim[last]
			p.toClaim[last], p.toClaim = nil, p.toClaim[:last]
			if claim, ok := e.claim(l); ok {
				e.budget.Spend()
				return claim, true
			}
			continue
		}
		r := p.claiming.Next()
		if r == nil {
			break
		}
		for l := range r.locks() {
			p.toClaim = append(p.toClaim, l)
		}
		if r.trying() && !r.pooled() {
			e.tries.needProbe(r)
		}
	}
	return grant.Claim{}, false
}

func (e *Engine) claim(l *lock) (claim grant.Claim, ok bool) {
	e.dropStaleGrant(l)
	e.touch(l)
	switch next := e.nextWaiter(l); {
	case l.grant.asked: // through another of its requests
		return claim, false
	case l.held():
		e.counters.CarriedOver++
		l.grant = grantState{asked: true, granted: true, used: true, mode: l.firstHolder().mode}
		return grant.Claim{Name: l.name, Mode: l.grant.mode, Holding: true}, true
	case next != nil:
		e.noteAsking(l)
		l.grant = grantState{asked: true, mode: next.mode}
		return grant.Claim{Name: l.name, Mode: next.mode, Stamp: l.askedStamp, Age: e.now - l.askedAt}, true
	}
	return claim, false
}
