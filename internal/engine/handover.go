package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// Each view starts its algorithm from scratch, so the algorithm knows nothing of who held or waited before. The
// hand-over is a second, short-lived queue for each name, ahead of the algorithm's:
//
//  1. The view's first member, the gatherer, asks for reports.
//  2. Each member reports a claim for every name that it holds, and one for every name that it awaits.
//  3. With all reports in, the gatherer publishes the claims, holders first and then waiters by seniority, and opens
//     the view. Nothing is granted before that.
//  4. A waiter's claim is served once no claim ahead of it conflicts. The algorithm's grant is served once no claim
//     at all conflicts.
//  5. A member ends a claim by telling the gatherer, who tells everybody. That also carries the Lamport time from
//     each holder to the next.
const gatherer = 0

type claim struct {
	member  int
	mode    algorithm.Mode
	holding bool // otherwise waiting; a member has at most one of each for a name
}

// claims is the hand-over's queue for one name.
type claims struct {
	queue []claim

	// This member's own claims, until it asks to end them.
	holding  bool
	waiting  bool
	served   bool // the waiter's claim, now that of a holder
	waitMode algorithm.Mode
}

// block reports whether a grant of the algorithm has to wait.
func (c *claims) block(mode algorithm.Mode) bool {
	return c != nil && slices.ContainsFunc(c.queue, func(other claim) bool { return other.mode.Conflicts(mode) })
}

// awaited reports whether this member's first waiter will be served by a claim, and so needs no grant.
func (c *claims) awaited() bool { return c != nil && c.waiting }

// due reports whether nothing ahead of a member's waiting claim conflicts with it.
func (c *claims) due(member int) bool {
	for _, other := range c.queue {
		if other.member == member && !other.holding {
			return true
		}
		if other.mode.Conflicts(c.waitMode) {
			break
		}
	}
	return false
}

func (l *lock) ensureClaims() *claims {
	if l.claims == nil {
		l.claims = new(claims)
	}
	return l.claims
}

// gathering is the gatherer's state until it opens the view.
type gathering struct {
	reported []bool
	missing  int
	claims   []reportedClaim
}

type reportedClaim struct {
	claim
	name      string
	seniority int64 // lower goes first
}

// maybeReport reports once the gatherer has asked and the algorithm exists. So when the view opens, every member can
// take the algorithm's messages.
func (s *session) maybeReport() {
	if s.reported || !s.reportAsked || s.algorithm == nil {
		return
	}
	s.reported = true
	for _, l := range s.engine.locks {
		if l.carried > 0 {
			s.engine.counters.CarriedOver++
			l.ensureClaims().holding = true
			mode := l.holders.front.value.request.mode
			s.send(gatherer, &message{topic: topicReportClaim, name: l.name, mode: mode, holding: true})
		}
		if next := l.next(); next != nil {
			s.noteAsking(l)
			c := l.ensureClaims()
			c.waiting, c.waitMode = true, next.mode
			s.send(gatherer, &message{
				topic: topicReportClaim, name: l.name, mode: next.mode,
				stamp: l.askedStamp, age: s.engine.now - l.since,
			})
		}
	}
	s.send(gatherer, &message{topic: topicReportDone})
}

// seniority orders waiters as the algorithm had. Two of them order by stamp. The other two go by arrival, of which
// stamps say nothing, as requests that never met have unrelated Lamport times; the time spent waiting does.
func (s *session) seniority(stamp uint64, age time.Duration) int64 {
	if a := s.engine.config.Algorithm; a == RicartAgrawala || a == Maekawa {
		return int64(stamp)
	}
	return int64(s.engine.now - age)
}

func (s *session) handleReport(from int, m *message) {
	g := s.gathering
	if g == nil || g.reported[from] {
		return
	}
	if m.topic == topicReportClaim {
		c := claim{member: from, mode: m.mode, holding: m.holding}
		g.claims = append(g.claims, reportedClaim{claim: c, name: m.name, seniority: s.seniority(m.stamp, m.age)})
		return
	}
	g.reported[from] = true
	if g.missing--; g.missing == 0 {
		s.gathering = nil
		s.publish(g.claims)
	}
}

func (s *session) publish(reported []reportedClaim) {
	announce := func(c reportedClaim) {
		s.broadcast(&message{topic: topicClaim, name: c.name, member: c.member, mode: c.mode, holding: c.holding})
	}
	waiters := reported[:0]
	for _, c := range reported {
		if c.holding {
			announce(c)
		} else {
			waiters = append(waiters, c)
		}
	}
	slices.SortStableFunc(waiters, func(a, b reportedClaim) int {
		return cmp.Or(cmp.Compare(a.seniority, b.seniority), cmp.Compare(a.member, b.member))
	})
	for _, c := range waiters {
		announce(c)
	}
	s.broadcast(&message{topic: topicOpen})
}

// handleGatherer handles what only the gatherer says.
func (s *session) handleGatherer(m *message) {
	switch {
	case m.topic == topicAskReport:
		s.reportAsked = true
		s.maybeReport()
	case !s.reported: // the rest follows this member's report
	case m.topic == topicClaim && !s.open:
		c := s.engine.lockNamed(m.name).ensureClaims()
		c.queue = append(c.queue, claim{member: m.member, mode: m.mode, holding: m.holding})
	case m.topic == topicOpen:
		s.open = true
		for _, l := range s.engine.locks {
			s.engine.touch(l)
		}
	case m.topic == topicClaimEnded:
		if c := s.engine.lockNamed(m.name).claims; c != nil {
			c.queue = slices.DeleteFunc(c.queue, func(q claim) bool { return q.member == m.member && q.holding == m.holding })
		}
	}
}

func (s *session) handleEndClaim(from int, m *message) {
	if s.view.Self == gatherer && s.gathering == nil {
		s.broadcast(&message{topic: topicClaimEnded, name: m.name, member: from, holding: m.holding})
	}
}

// serveClaims serves this member's waiting claim when it is due, and ends the claims that it no longer needs.
func (s *session) serveClaims(l *lock) {
	c := l.claims
	if c == nil {
		return
	}
	end := func(own *bool, holding bool) {
		if *own {
			*own = false
			s.send(gatherer, &message{topic: topicEndClaim, name: l.name, holding: holding})
		}
	}
	if c.waiting {
		switch next := l.next(); {
		case next == nil || next.mode != c.waitMode:
			end(&c.waiting, false)
		case c.due(s.view.Self) && !l.heldAgainst(c.waitMode) && s.hasTokens():
			c.waiting, c.served = false, true
			s.engine.admit(l, true)
		}
	}
	if l.carried == 0 {
		end(&c.holding, true)
		end(&c.served, false)
	}
	if len(c.queue) == 0 && !c.holding && !c.waiting && !c.served {
		l.claims = nil
	}
}
