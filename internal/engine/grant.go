package engine

import "github.com/godmutex/go-dmutex/internal/algorithm"

// serveGrant moves a lock's request to the algorithm along: it gives back a grant that is spent, serves waiters from
// one that is not, and asks for one if a waiter needs it.
func (s *session) serveGrant(l *lock) {
	e, g := s.engine, &l.grant
	if g.asked && l.onGrant == 0 && s.spent(l) {
		e.giveBack(l)
	}

	// A fresh grant serves its first waiter even if it is wanted. Otherwise two members could pass it for ever.
	for g.granted && (!g.used || !g.wanted) && !l.claims.block(g.mode) && s.hasTokens() {
		next := l.next()
		if next == nil || next.mode != g.mode || l.heldAgainst(g.mode) {
			break
		}
		g.used = true
		e.admit(l, false)
	}

	next := l.next()
	needsGrant := next != nil && !g.asked && !l.claims.awaited()
	if needsGrant && !s.link.Congested() {
		needsGrant = false
		s.ask(l, next.mode)
	}

	idle := g.granted && l.onGrant == 0 && next == nil
	if l.cached && !idle {
		e.cache.remove(l)
	}
	s.setStalled(l, needsGrant)
	if idle && !l.cached {
		e.keep(l)
	}
}

// spent reports whether a grant on which no holder rests, or a request for one, is of no more use.
func (s *session) spent(l *lock) bool {
	g, next := l.grant, l.next()
	switch {
	case g.used && (g.wanted || s.engine.config.NoCache):
		return true
	case next != nil:
		// An exclusive grant would cover a reader, but would keep out the readers of other members.
		return next.mode != g.mode
	default:
		return !g.used
	}
}

func (s *session) ask(l *lock, mode algorithm.Mode) {
	stamp := s.clock.Tick()
	s.noteAsking(l)
	l.grant = grant{asked: true, mode: mode}
	s.algorithm.Request(l.name, mode, stamp)
}

func (s *session) noteAsking(l *lock) {
	if l.askedStamp == 0 {
		l.askedStamp, l.since = s.stamp(), s.engine.now
	}
}

func (e *Engine) giveBack(l *lock) {
	if l.cached {
		e.cache.remove(l)
	}
	l.grant = grant{}
	e.session.algorithm.Release(l.name)
}

// setStalled records whether a lock has held back its request because the link is congested. Such a lock costs nothing
// more however often its waiters come and go, which bounds the link's queues while a peer is dead.
func (s *session) setStalled(l *lock, stalled bool) {
	switch {
	case stalled && !l.stalled:
		if l.cached {
			s.engine.cache.remove(l)
		}
		s.stalled.pushBack(&l.listed)
	case !stalled && l.stalled:
		s.stalled.remove(&l.listed)
	}
	l.stalled = stalled
}

// resumeStalled lets the longest stalled lock go on if it can, and reports whether it did.
func (s *session) resumeStalled() bool {
	if s.stalled.empty() || s.link.Congested() {
		return false
	}
	l := s.stalled.front.value
	s.setStalled(l, false)
	s.engine.touch(l)
	return true
}

// Granted implements algorithm.Host.
func (s *session) Granted(name string) {
	if l, ok := s.engine.byName.Get(name); ok && l.grant.asked {
		l.grant.granted = true
		s.engine.touch(l)
	}
}

// Wanted implements algorithm.Host.
func (s *session) Wanted(name string, wanted bool) {
	if l, ok := s.engine.byName.Get(name); ok && l.grant.asked {
		l.grant.wanted = wanted
		s.engine.touch(l)
	}
}
