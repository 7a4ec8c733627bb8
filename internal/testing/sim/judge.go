package sim

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// The judge sees every request, answer, loss and release, and ends the run at the first broken promise. This file has
// the promises that hold whatever happens, judge_calm.go those that hold while the store works and members can talk, and
// judge_isolation.go the one that holds when a single member fails.
type judge struct {
	world *world
	locks map[string]*ledger
	names []string // the keys of locks, in order of first use

	slotWaiters []*request // in order of asking
	unreleased  []*request // revoked holds, which keep out nobody
	inquiries   []*inquiry // those that have not ended

	calmSince time.Duration     // never while faults may strike or linger
	steadyAt  time.Duration     // the end of the latest death or change of view
	failure   *failure          // nil unless Isolation is being checked
	unserved  absence           // the latest time in which the operator left the clients without a server
	seen      map[string]uint64 // how often each rare case has come before it
	grants    int
	silent    bool // the run breaks the assumptions of the promises, so nothing is checked
}

func (j *judge) failf(format string, args ...any) {
	if !j.silent {
		j.world.failf(format, args...)
	}
}

// A ledger is the history of one name.
type ledger struct {
	live        []*request // waiting, held, or lost and not released; in order of asking
	holds       []*request // believed held by their owners, even dead ones, or released within their MinHold
	granted     []*request // all that ever were
	revocations []*inquiry // all that were ever asked for
	highest     struct{ exclusive, any int64 }

	writers, readers, waitingWriters tally
	lostReleasedAt                   time.Duration              // when a lost hold last stopped keeping out its member's requests
	askingSince                      map[*process]time.Duration // the earliest that each member's present request can have been sent
	keptUntil                        map[*process]time.Duration // the latest that each member may keep the name for the MinHold of a released hold
}

func (j *judge) ledger(name string) *ledger {
	if j.locks[name] == nil {
		j.locks[name] = &ledger{askingSince: map[*process]time.Duration{}, keptUntil: map[*process]time.Duration{}}
		j.names = append(j.names, name)
	}
	return j.locks[name]
}

func (j *judge) asked(r *request) {
	if r.awaitsSlot() {
		j.slotWaiters = append(j.slotWaiters, r)
	}
	for _, name := range r.names {
		l := j.ledger(name)
		if !slices.ContainsFunc(l.live, func(q *request) bool { return q.process == r.process && q.waiting() }) {
			l.askingSince[r.process] = j.world.now
		}
		l.live = append(l.live, r)
		l.countWaiter(r, +1, j.world.now)
		j.noteFirstInLine(l, r.process)
	}
}

func (j *judge) answered(r *request, answer engine.State) {
	j.checkRefusal(r, answer)
	if answer == engine.Held {
		if j.grants++; r.process.client {
			j.seen[clientGranted]++
		}
	}
	if r.awaitsSlot() {
		j.slotAnswered(r, answer)
		return
	}
	j.checkTry(r, answer)
	j.checkIsolation(r)
	for _, name := range r.names {
		l := j.locks[name]
		l.countWaiter(r, -1, j.world.now)
		if answer != engine.Held {
			j.forget(l, r)
			continue
		}
		j.checkLocalOrder(l, r)
		j.checkOrder(l, r)
		j.granted(l, r)
	}
}

func (j *judge) granted(l *ledger, r *request) {
	j.checkExclusion(l, r)
	j.checkToken(l, r)
	l.holds, l.granted = append(l.holds, r), append(l.granted, r)
	l.users(r).add(+1, j.world.now)
	if len(r.names) == 1 {
		l.askingSince[r.process] = j.world.now
	}
}

func (j *judge) lost(r *request, cause error) {
	if !r.held() {
		j.failf("%v is lost though it is %s", r, stateNames[r.state])
	}
	if (j.calm() || j.failure != nil && r.process != j.failure.victim) && !r.process.closing && !j.wasLeftUnserved(r.process) {
		j.failf("Continuity: %v is lost: %v", r, cause)
	}
	for _, name := range r.names {
		l := j.locks[name]
		l.holds = without(l.holds, r)
		l.users(r).add(-1, j.world.now)
	}
}

func (j *judge) released(r *request) {
	switch {
	case r.state == engine.Revoked:
		j.unreleased = without(j.unreleased, r)
		return
	case r.awaitsSlot():
		j.slotWaiters = without(j.slotWaiters, r)
	case r.held() && r.inner.Token() != r.token:
		j.failf("Continuity: %v has had its token changed", r)
	case r.held():
		j.checkMaxHold(r)
	}
	r.lapses = r.process.member.Counters().Membership.Lapses
	for _, name := range r.names {
		l := j.locks[name]
		j.endUse(l, r)
		if r.MinHold == 0 {
			l.holds = without(l.holds, r)
		} else if r.held() {
			l.keptUntil[r.process] = max(l.keptUntil[r.process], r.minHoldDueAt())
		}
		j.forget(l, r)
	}
}

func (j *judge) died(p *process) {
	j.disturb(2 * j.world.Lease)
	isOwn := func(r *request) bool { return r.process == p }
	j.slotWaiters, j.unreleased = slices.DeleteFunc(j.slotWaiters, isOwn), slices.DeleteFunc(j.unreleased, isOwn)
	j.inquiries = slices.DeleteFunc(j.inquiries, func(q *inquiry) bool { return q.process == p })
	for _, name := range j.names {
		l := j.locks[name]
		for _, r := range slices.Clone(l.live) {
			if r.process == p {
				j.endUse(l, r)
				l.live = without(l.live, r)
			}
		}
	}
}

func (j *judge) forget(l *ledger, r *request) {
	l.live = without(l.live, r)
	j.noteFirstInLine(l, r.process)
}

func without(requests []*request, r *request) []*request {
	if at := slices.Index(requests, r); at >= 0 {
		return slices.Delete(requests, at, at+1)
	}
	return requests
}

// checkExclusion checks Safety and Notice as r is granted. The other members cannot tell a dead holder from a paused one,
// so the rule is the same for both: if the holder woke at this instant, it would have to find its lease over.
func (j *judge) checkExclusion(l *ledger, r *request) {
	w := j.world
	l.holds = slices.DeleteFunc(l.holds, func(h *request) bool {
		p := h.process
		switch {
		case !h.held() && !j.withinMinHold(h):
			return true
		case !h.conflicts(r):
			return false
		case !h.held() && p.member.LeaseLeft(p.time()) > 0:
			j.failf("MinHold: %v is granted %v after %v", r, w.now-h.answeredAt, h)
		case p.member.LeaseLeft(p.time()) > 0:
			j.failf("Safety: %v is granted while %v is valid", r, h)
		case h.held() && !p.paused && !p.dead && p.stalledUntil < w.now:
			j.failf("Notice: %v is granted before %v has been told of its loss", r, h)
		}
		h.supersededBy = r
		return true
	})
	for _, q := range l.live {
		if q.process == r.process && q.state == engine.Lost {
			j.failf("Safety: %v is granted before its member has released the lost %v", r, q)
		}
	}
}

// withinMinHold reports whether a released hold must still keep others out. A lapse, a shutdown or a revocation
// ends that.
func (j *judge) withinMinHold(h *request) bool {
	p := h.process
	return j.world.now < h.answeredAt+atLeast(h.MinHold) && !p.closing &&
		p.member.Counters().Membership.Lapses == h.lapses && j.revocationsOf(h) == nil
}

func (j *judge) holdsOf(p *process) (holds []*request) {
	for _, name := range j.names {
		for _, r := range j.locks[name].live {
			if r.process == p && r.held() {
				holds = append(holds, r)
			}
		}
	}
	return holds
}

func (j *judge) hasHolds(p *process) bool { return j.holdsOf(p) != nil }

// checked is called after a process has first checked its lease on waking. It must have lost every hold that another
// member was granted meanwhile.
func (j *judge) checked(p *process) {
	for _, h := range j.holdsOf(p) {
		if h.supersededBy != nil {
			j.failf("Notice: %v passes its check after waking, though %v was granted", h, h.supersededBy)
		}
	}
}

func (j *judge) checkToken(l *ledger, r *request) {
	floor := l.highest.any
	if r.Shared {
		floor = l.highest.exclusive
	}
	if r.token <= floor {
		j.failf("Fencing: %v follows a conflicting hold with token %#x", r, floor)
	}
	if l.highest.any = max(l.highest.any, r.token); !r.Shared {
		l.highest.exclusive = r.token
	}
}

// checkLocalOrder checks that a member serves its own callers first come, first served. A request for several names
// joins each queue only when it has taken the earlier names, so others may pass it.
func (j *judge) checkLocalOrder(l *ledger, r *request) {
	for _, q := range l.live[:slices.Index(l.live, r)] {
		if q.process == r.process && q.waiting() && len(q.names) == 1 {
			j.failf("Ordering: %v is granted before %v", r, q)
		}
	}
}
