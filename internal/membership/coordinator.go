package membership

import (
	"slices"
	"time"
)

// An appointment is the coordinator's choice of a deputy. If the coordinator fails, the next term believes whoever the
// store names as its deputy. So whenever the store names one, the coordinator's own grants must be waiting for it:
//
//  1. A write names only the appointed member, and only once that member is informed. Other writers copy the deputy
//     from the view that they replace.
//  2. The appointment lasts until the coordinator knows a view that does not name the member, and is later than the
//     last view over which it tried to name it. A write whose reply was lost may land at any time until then, and
//     compare-and-swap refuses it from then on.
type appointment struct {
	member    Member // zero if there is no appointment
	namedOver uint64 // the epoch of the base of the last write that names the member; zero if there was none
	wasNamed  bool   // a view has named the member

	ending bool
	ousted bool // it is ending because the member is silent or slow
}

// A review is the coordinator's look at whether it or its deputy should make way for a better member.
type review struct {
	running bool
	nextAt  time.Duration
}

func (o *office) stepAsCoordinator() *officeChange {
	o.maybeEndAppointment()
	o.maybeStartReview()
	open := o.host.HandOverComplete()
	o.poll.step(o.needsPoll(open))

	var candidates []candidate
	if open && o.poll.settled() {
		candidates = o.candidates()
	}
	o.maybeDismissDeputy(candidates)
	o.maybeEndAppointment()
	o.maybeAppoint(candidates)
	o.stepHeartbeat(o.appointment.member)

	change := o.succession(candidates)
	if change == nil {
		change = o.deputyChange()
		o.review.running = o.review.running && !o.poll.endedWithin(o.ranking.patience())
	}
	o.poll.step(o.needsPoll(open))
	return change
}

func (o *office) needsPoll(open bool) bool {
	lacksDeputy := open && o.appointment.member.Key == "" && o.presence.hasPeers()
	return lacksDeputy || o.leaving || o.review.running || o.heartbeat.suspected || o.testsLinks
}

func (o *office) maybeAppoint(candidates []candidate) {
	if o.appointment.member.Key != "" || o.leaving {
		return
	}
	if candidates = filter(candidates, o.ranking.mayBeDeputy); candidates != nil {
		o.appointment = appointment{member: best(candidates).Member}
		o.host.AppointDeputy(o.appointment.member.Key)
	}
}

func (o *office) maybeDismissDeputy(candidates []candidate) {
	a, h := &o.appointment, &o.heartbeat
	if a.member.Key == "" || a.ending || h.partner.Key != a.member.Key {
		return
	}
	// A coordinator that is cut off must not drop its deputy, which is about to stand in for it. But if that has not
	// happened after a long time, then it is the others who are dead.
	overdue := o.since(h.heardAt) >= 4*o.ranking.patience()
	switch {
	case h.silent() && (a.namedOver == 0 || overdue || o.poll.thirdAnswered(a.member.Key)):
		a.ending, a.ousted = true, true
	case h.fitness.pace == slow && o.review.running && slices.ContainsFunc(candidates, isFastReplacement):
		a.ending, a.ousted = true, true
	case h.fitness.leaving:
		a.ending = true
	}
}

// maybeEndAppointment keeps rule 2 of the appointment.
func (o *office) maybeEndAppointment() {
	a, view := &o.appointment, o.presence.view
	if a.member.Key == "" {
		return
	}
	if view.Term.Deputy == a.member.Key {
		a.wasNamed = true
		return
	}
	a.ending = a.ending || a.wasNamed || view.Position(a.member.Key) < 0
	if !a.ending || view.Epoch <= a.namedOver {
		return
	}
	if a.ousted && a.namedOver == 0 {
		o.ranking.noteOusting(a.member.Key) // no view will tell of it
	}
	*a = appointment{}
	o.heartbeat.watch(Member{})
	o.poll.restart()
	o.host.AppointDeputy("")
}

// deputyChange keeps rule 1 of the appointment.
func (o *office) deputyChange() *officeChange {
	switch a := o.appointment; {
	case a.ending:
		change := &officeChange{counter: &o.counters.DeputiesDropped}
		if a.ousted && o.presence.view.Position(a.member.Key) >= 0 {
			change.ousted = a.member.Key
		}
		return change
	case a.member.Key != "" && !a.wasNamed && o.host.DeputyInformed():
		return &officeChange{deputy: a.member.Key, counter: &o.counters.DeputiesNamed}
	}
	return nil
}

// maybeStartReview needs no timer of its own, as the lease wakes the member often enough.
func (o *office) maybeStartReview() {
	if o.review.running || !o.reached(o.review.nextAt) || !o.host.HandOverComplete() {
		return
	}
	o.review.nextAt = o.now.Mono + o.lease.OfficeReview()
	preferred := func(p Member) bool {
		return p.Priority > o.config.Priority && o.ranking.candidate(p, prompt).standing == established
	}
	if o.pace.current() == slow || o.heartbeat.fitness.pace == slow || slices.ContainsFunc(o.presence.peers(), preferred) {
		o.review.running = true
		if !o.poll.running {
			o.poll.restart()
		}
	}
}

// succession returns the change by which the coordinator makes way for one of the candidates, or nil if it stays.
func (o *office) succession(candidates []candidate) *officeChange {
	if o.leaving && candidates != nil {
		return &officeChange{candidates: candidates, counter: &o.counters.TermsForLeaving}
	}
	if !o.review.running {
		return nil
	}
	own := o.pace.current()
	if faster := filter(candidates, isFastReplacement); own == slow && faster != nil {
		return &officeChange{candidates: faster, ousted: o.presence.key(), counter: &o.counters.TermsForSlowness}
	}
	preferred := filter(candidates, func(c candidate) bool {
		return c.standing == established && c.Priority > o.config.Priority && c.pace <= own
	})
	if preferred != nil {
		return &officeChange{candidates: preferred, counter: &o.counters.TermsForPriority}
	}
	return nil
}

func isFastReplacement(c candidate) bool { return c.standing == established && c.pace == prompt }

func filter(candidates []candidate, keep func(candidate) bool) (kept []candidate) {
	for _, c := range candidates {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}
