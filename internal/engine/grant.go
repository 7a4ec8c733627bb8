package engine

import "github.com/godmutex/go-dmutex/internal/algorithm"

// serveGrant moves a lock's request to the source along. It gives back a grant that is of no more use, serves waiters
// from one that is, and asks for one if a waiter needs it. Where the source has no room or no token, the lock is
// stalled. It then costs no message however often its waiters come and go, which bounds the link's queues while a peer
// is dead.
func (e *Engine) serveGrant(l *lock) {
	g, hasRoom, stalled := &l.grant, e.source.HasRoom(), false
	if g.asked && !l.held() && e.shouldReleaseGrant(l) {
		if stalled = !hasRoom; hasRoom {
			e.releaseGrant(l)
		}
	}
	if e.source.Open() {
		e.admitWaiters(l)
	}

	next := e.nextWaiter(l)
	switch {
	case next == nil:
	case !hasRoom || !e.source.Clock().HasTokens():
		stalled = true
		if !g.asked && !l.held() {
			e.noteAsking(l)
		}
	case !g.asked:
		e.noteAsking(l)
		e.cache.noteMiss(l.name, e.now)
		*g = grantState{asked: true, mode: next.mode}
		e.source.Request(l.name, next.mode)
	case g.granted && g.wanted && g.mode == algorithm.Shared && next.mode == algorithm.Shared:
		e.source.Extend(l.name)
	}

	idle := g.granted && !l.held() && next == nil && !stalled
	if l.cached && !idle {
		e.cache.remove(l)
	}
	e.setStalled(l, stalled)
	if idle && !l.cached {
		e.addToCache(l)
	}
}

// shouldReleaseGrant reports whether a grant on which no holder rests, or a request for one, is of no more use.
func (e *Engine) shouldReleaseGrant(l *lock) bool {
	switch g, next := l.grant, e.nextWaiter(l); {
	case g.used && (g.wanted || g.singleUse || e.cache.disabled):
		return true
	case next != nil:
		// An exclusive grant would cover a reader, but would keep out the readers of other members.
		return next.mode != g.mode
	default:
		return !g.used
	}
}

// admitWaiters starts as many holds as the grant allows. No new hold starts on a grant that is wanted, so a busy member
// starves nobody. But a fresh grant serves its first waiter even so, or two members could pass it back and forth for ever.
func (e *Engine) admitWaiters(l *lock) {
	g := &l.grant
	for admitted := 0; g.granted && (!g.used || !g.wanted) && e.source.Clock().HasTokens(); admitted++ {
		next := e.nextWaiter(l)
		if next == nil || next.mode != g.mode || l.held() && g.mode == algorithm.Exclusive {
			return
		}
		if admitted > 0 && !e.budget.Left() {
			e.postpone(l)
			return
		}
		g.used, g.singleUse = true, next.options != nil && next.options.minHold > 0
		e.admit(l)
	}
}

func (e *Engine) noteAsking(l *lock) {
	if l.askedStamp == 0 {
		e.source.Clock().Tick()
		l.askedStamp, l.askedAt = e.source.Clock().Stamp(), e.now
	}
}

func (e *Engine) releaseGrant(l *lock) {
	if l.cached {
		e.cache.remove(l)
		if l.grant.wanted {
			e.cache.noteRecall()
		}
	}
	l.grant = grantState{}
	e.source.Release(l.name)
}

// dropStaleGrant forgets a grant, or a request for one, that belongs to an earlier source.
func (e *Engine) dropStaleGrant(l *lock) {
	if l.generation != e.generation {
		l.generation, l.grant = e.generation, grantState{}
	}
}

func (e *Engine) setStalled(l *lock, stalled bool) {
	switch {
	case stalled && !l.stalled:
		e.stalled.PushBack(&l.listed)
	case !stalled && l.stalled:
		e.stalled.Remove(&l.listed)
	}
	l.stalled = stalled
}

// resumeStalled lets the longest stalled lock go on if it can, and reports whether it did.
func (e *Engine) resumeStalled() bool {
	if e.stalled.Empty() || !e.budget.Left() || e.source != nil && (!e.source.HasRoom() || !e.source.Clock().HasTokens()) {
		return false
	}
	l := e.stalled.Front().Value
	e.setStalled(l, false)
	e.touch(l)
	return true
}
