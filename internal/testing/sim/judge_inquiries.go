package sim

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/membership"
)

// This file judges watches, revocations and MaxHold. That a revoked hold's owner is told before its successor is granted
// needs no check of its own: until then the hold counts as valid, and checkExclusion objects.

func describes(holder grant.Holder, r *request) bool {
	return holder.Token == r.token && holder.Addr == r.process.addr && holder.Shared == r.Shared && holder.Note == r.Note
}

func includes(answer []grant.Holder, r *request) bool {
	return slices.ContainsFunc(answer, func(holder grant.Holder) bool { return describes(holder, r) })
}

// valid reports whether a hold would pass its owner's check at this instant, even if the owner is paused or dead.
func (r *request) valid() bool { return r.held() && r.process.member.LeaseLeft(r.process.time()) > 0 }

func (j *judge) inquired(q *inquiry) {
	j.inquiries = append(j.inquiries, q)
	if l := j.ledger(q.name); q.token != 0 {
		l.revocations = append(l.revocations, q)
	}
}

func (j *judge) inquiryEnded(q *inquiry) {
	j.inquiries = slices.DeleteFunc(j.inquiries, func(other *inquiry) bool { return other == q })
}

// revocationsOf returns every revocation that was ever aimed at a hold.
func (j *judge) revocationsOf(r *request) (aimed []*inquiry) {
	for _, name := range r.names {
		for _, q := range j.locks[name].revocations {
			if q.token == r.token {
				aimed = append(aimed, q)
			}
		}
	}
	return aimed
}

func (j *judge) revoked(r *request, by string) {
	isBy := func(q *inquiry) bool { return q.process.addr == by }
	switch {
	case !r.held():
		j.failf("Revocation: %v is revoked though it is %s", r, stateNames[r.state])
	case by == "" && (r.MaxHold == 0 || j.world.now < r.answeredAt+atLeast(r.MaxHold)):
		j.failf("MaxHold: %v is revoked after only %v", r, j.world.now-r.answeredAt)
	case by != "" && !slices.ContainsFunc(j.revocationsOf(r), isBy):
		j.failf("Revocation: %v is revoked by %s, who has not asked for that", r, by)
	}
	if r.revokedBy = by; by == "" {
		j.seen[revokedByMaxHold]++
	} else {
		j.seen[revokedByCall]++
	}
	for _, name := range r.names {
		l := j.locks[name]
		l.holds = without(l.holds, r)
		l.users(r).add(-1, j.world.now)
		j.forget(l, r)
	}
	j.unreleased = append(j.unreleased, r)
}

// checkMaxHold checks, as a hold is released, that it has not outlasted its MaxHold in a process that kept running.
func (j *judge) checkMaxHold(r *request) {
	limit := atMost(r.MaxHold) + j.world.limitsDelay()
	if held := j.world.now - r.answeredAt; r.MaxHold > 0 && r.process.wokeAt < r.answeredAt && held > limit {
		j.failf("MaxHold: %v is still valid after %v", r, held)
	}
}

// heard is called before q takes the new state and answer from inner.
func (j *judge) heard(q *inquiry, inner *engine.Inquiry) {
	switch state, steady := inner.State(), q.askedAt > max(j.calmSince, j.steadyAt); {
	case state == engine.Answered && q.token == 0:
		j.checkWatch(q, inner.Holders())
	case state == engine.Answered && q.answers == 0:
		j.checkRevocation(q, inner.Revoked(), steady)
	case state == engine.InquiryClosed && !q.process.closing,
		state == engine.InquiryUnsupported && q.process.member.View().Level() >= membership.TermsLevel,
		state == engine.InquiryNoLease && steady && q.process.joinedAt < q.askedAt && !q.process.closing:
		j.failf("Liveness: %v is refused with state %d", q, state)
	}
}

// checkWatch checks that an answer has only real holds, and leaves out none that it must know of.
func (j *judge) checkWatch(q *inquiry, answer []grant.Holder) {
	l := j.locks[q.name]
	for _, holder := range answer {
		j.seen[holderShown]++
		at := slices.IndexFunc(l.granted, func(r *request) bool { return describes(holder, r) })
		switch {
		case at < 0:
			j.failf("Watch: %v shows %+v, which was never granted", q, holder)
		case l.granted[at].overAt() < q.askedAt:
			j.failf("Watch: %v shows %v, which was over before it began", q, l.granted[at])
		case !holder.Shared && len(answer) > 1:
			j.failf("Watch: %v shows the conflicting holds %+v", q, answer)
		case q.newest == nil || holder.Token > q.newest.token:
			q.newest = l.granted[at]
		case holder.Token < q.newest.token && l.granted[at].conflicts(q.newest):
			j.failf("Watch: %v goes back to %v after showing %v", q, l.granted[at], q.newest)
		}
	}
	for _, h := range l.holds {
		if h.valid() && !includes(answer, h) && (h.answeredAt < q.askedAt || q.shows(h)) {
			j.failf("Watch: %v leaves out %v, which has been valid all along", q, h)
		}
	}
}

func (j *judge) checkRevocation(q *inquiry, revoked, steady bool) {
	if !revoked {
		j.seen[staleRevocation]++
	}
	found := false
	for _, h := range j.locks[q.name].granted {
		if h.token != q.token {
			continue
		}
		found = found || h.overAt() >= q.askedAt
		switch {
		case h.valid() && h.answeredAt < q.askedAt:
			j.failf("Revocation: %v returns %t while %v is valid", q, revoked, h)
		case !revoked && h.revokedBy != "" && len(j.revocationsOf(h)) == 1:
			j.failf("Revocation: %v denies that it has ended %v", q, h)
		}
	}
	if steady && revoked && !found {
		j.failf("Revocation: %v claims to have ended a hold, and there was none", q)
	}
}

// checkInquiries checks that in a calm every inquiry is answered, and every watch shows the true holders, within a few
// round trips of the last change.
func (j *judge) checkInquiries() {
	settled := j.world.now - 4*j.reach()
	for _, q := range j.inquiries {
		l := j.locks[q.name]
		if max(j.calmSince, j.steadyAt, q.askedAt, q.process.joinedAt) >= settled || q.process.closing ||
			q.process.member.View().Level() < membership.TermsLevel {
			continue
		}
		if !q.answered() {
			j.failf("Liveness: %v has no answer", q)
		}
		changedAt := max(l.writers.endedAt, l.readers.endedAt)
		if len(l.granted) > 0 {
			changedAt = max(changedAt, l.granted[len(l.granted)-1].answeredAt)
		}
		if q.token != 0 || changedAt >= settled {
			continue
		}
		j.seen[watchConverged]++
		holds := slices.DeleteFunc(slices.Clone(l.live), func(r *request) bool { return !r.held() })
		if len(holds) != len(q.holders) || slices.ContainsFunc(holds, func(h *request) bool { return !q.shows(h) }) {
			j.failf("Watch: %v still shows %+v, and the holds are %v", q, q.holders, holds)
		}
	}
}
