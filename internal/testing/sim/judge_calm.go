package sim

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
)

// beCalm begins a calm: a time in which the store works and members can talk, though they may join, leave or die.
// Liveness, Ordering and Continuity are promised only then.
func (j *judge) beCalm() {
	j.world.logf("the calm begins")
	j.calmSince = j.world.now
	j.disturb(0)
}

// endCalm says that faults may strike again.
func (j *judge) endCalm() {
	j.world.logf("the calm ends")
	j.calmSince, j.failure = never, nil
}

func (j *judge) calm() bool { return j.calmSince != never }

// An absence ends at never while it lasts.
type absence struct{ from, until time.Duration }

// wasLeftUnserved reports whether p is a client whose only server has lately been away for over half a lease, which is
// more than a hold is promised to survive.
func (j *judge) wasLeftUnserved(p *process) bool {
	w := j.world
	end := min(j.unserved.until, w.now)
	return p.client && end-j.unserved.from > w.Lease/2 && w.now-end < w.Lease
}

// disturb suspends the checks of order and of a try's speed for d, and for the hand-over that follows.
func (j *judge) disturb(d time.Duration) { j.steadyAt = max(j.steadyAt, j.world.now+d+4*j.reach()) }

// reach returns the longest time that a request takes to become known to every member that it concerns.
func (j *judge) reach() time.Duration {
	w, hops := j.world, 3
	if w.Algorithm == catalog.TokenRing {
		hops = 3 * len(w.machines)
	} else if w.clients > 0 {
		hops *= 2 // each may be by way of a relay
	}
	return time.Duration(hops+len(w.machines)) * (w.latency + w.jitter + w.flushDelay + w.limitsDelay())
}

// A tally counts one kind of use of a name, and remembers when the last ended.
type tally struct {
	count   int
	endedAt time.Duration
}

func (t *tally) add(n int, at time.Duration) {
	if t.count += n; n < 0 {
		t.endedAt = max(t.endedAt, at)
	}
}

func (t *tally) seenSince(at time.Duration) bool { return t.count > 0 || t.endedAt >= at }

func (l *ledger) users(r *request) *tally {
	if r.Shared {
		return &l.readers
	}
	return &l.writers
}

// countWaiter counts a request that begins or ends waiting, unless it is a try. A waiter for several names counts as a
// user of each, because the judge cannot see which of them it has taken already.
func (l *ledger) countWaiter(r *request, n int, now time.Duration) {
	if !r.isTry() && len(r.names) > 1 {
		l.users(r).add(n, now)
	}
	if !r.isTry() && !r.Shared {
		l.waitingWriters.add(n, now)
	}
}

func (j *judge) endUse(l *ledger, r *request) {
	switch now := j.world.now; {
	case r.waiting():
		l.countWaiter(r, -1, now)
	case r.held():
		l.users(r).add(-1, max(now, r.minHoldDueAt()))
	default:
		l.lostReleasedAt = now
	}
}

// woke notes that a suspend has put off the end of each MinHold for which a process still keeps a name.
func (j *judge) woke(p *process) {
	for _, name := range j.names {
		l := j.locks[name]
		for _, h := range l.granted {
			if h.process != p || h.releasedAt == 0 || h.overAt() <= j.world.now {
				continue
			}
			l.users(h).endedAt = max(l.users(h).endedAt, h.minHoldDueAt())
			l.keptUntil[p] = max(l.keptUntil[p], h.minHoldDueAt())
			for _, q := range l.live {
				if q.process == p {
					q.firstInLineAt = max(q.firstInLineAt, h.minHoldDueAt())
				}
			}
		}
	}
}

// inUseSince reports whether anything but r itself has given r a reason to fail on this name since the given time.
func (l *ledger) inUseSince(r *request, at time.Duration) bool {
	others := *l
	if !r.awaitsSlot() {
		others.countWaiter(r, -1, 0)
	}
	return l.keptOut(r) || others.writers.seenSince(at) ||
		others.readers.seenSince(at) && (!r.Shared || others.waitingWriters.seenSince(at))
}

// keptOut reports whether r's member has a lost hold of the name that is not released.
func (l *ledger) keptOut(r *request) bool {
	return slices.ContainsFunc(l.live, func(q *request) bool { return q.process == r.process && q.state == engine.Lost })
}

// checkRefusal checks that a request is refused only if its member is closing or its time is up.
func (j *judge) checkRefusal(r *request, answer engine.State) {
	timeIsUp := r.Limited && j.world.now >= r.askedAt+atLeast(r.MaxWait)
	if answer == engine.Closed && !r.process.closing || (answer == engine.Busy || answer == engine.NoLease) && !timeIsUp {
		j.failf("Liveness: %v is %s", r, stateNames[answer])
	}
}

// checkTry checks that a try fails only if one of its names was really in use, and that it does not wait for a holder.
func (j *judge) checkTry(r *request, answer engine.State) {
	w, triedAt := j.world, r.askedAt+atLeast(r.MaxWait)
	inUse := func(name string) bool { return j.locks[name].inUseSince(r, triedAt) }
	switch {
	case r.askedAt < j.calmSince:
	case answer == engine.Busy && !slices.ContainsFunc(r.names, inUse):
		j.failf("Try: %v is busy, though nobody has used the lock meanwhile", r)
	case r.Limited && r.askedAt > j.steadyAt && w.now > r.askedAt+atMost(r.MaxWait)+time.Duration(4*len(r.names))*j.reach():
		j.failf("Try: %v is answered only after %v", r, w.now-r.askedAt)
	}
}

// noteFirstInLine notes when a request has come to the front of its own member's queue. From then on the member must be
// asking the others for the name.
func (j *judge) noteFirstInLine(l *ledger, p *process) {
	at := slices.IndexFunc(l.live, func(q *request) bool { return q.process == p })
	if at < 0 || l.live[at].firstInLineAt != never || len(l.live[at].names) > 1 {
		return
	}
	l.live[at].firstInLineAt = max(j.world.now, l.keptUntil[p])
}

// checkOrder checks that r does not overtake a waiter that was known everywhere before r's member asked. Centralized and
// Ricart-Agrawala never allow that. The token ring allows each member to do it once, as the token goes by. So does
// Maekawa, where a member learns of the waiter's stamp only from the voter that the two share.
//
// A process has no place in line before it has joined. The workload asks that early, but a real caller is still in Join.
func (j *judge) checkOrder(l *ledger, r *request) {
	w, takenAt := j.world, j.world.now
	if l != j.locks[r.names[len(r.names)-1]] {
		takenAt = r.askedAt // the judge sees only when r takes its last name, so it assumes the earliest time
	}
	for _, q := range l.live {
		if !j.calm() || q.process == r.process || !q.waiting() || !q.conflicts(r) ||
			max(q.firstInLineAt, q.process.joinedAt, j.steadyAt) >= l.askingSince[r.process]-j.reach() {
			continue
		}
		at, again := q.overtakenAt[r.process]
		strict := w.Algorithm == catalog.Centralized || w.Algorithm == catalog.RicartAgrawala
		if strict || again && at > j.steadyAt && takenAt > at+j.reach() {
			j.failf("Ordering: %v passes %v, which has been first in line since %v", r, q, q.firstInLineAt)
		}
		if q.overtakenAt == nil {
			q.overtakenAt = map[*process]time.Duration{}
		}
		if at <= j.steadyAt {
			q.overtakenAt[r.process] = w.now
		}
	}
}

// checkProgress checks that no name has stood unused for two leases while a member that has joined waited for it. Only
// a lost hold of its own member, of a name that it asks for, may keep a request waiting so long.
func (j *judge) checkProgress() {
	since := j.world.now - 2*j.world.Lease
	for _, name := range j.names {
		l := j.locks[name]
		if max(j.calmSince, l.writers.endedAt, l.readers.endedAt, l.lostReleasedAt) >= since || j.mayBeTaken(l) {
			continue
		}
		for _, q := range l.live {
			if q.waiting() && max(q.askedAt, q.process.joinedAt) < since && !j.keptOut(q) {
				j.failf("Liveness: %v has waited for two leases while nobody had the lock", q)
			}
		}
	}
}

// mayBeTaken reports whether a name is held, or may have been taken by a request that waits for further names.
func (j *judge) mayBeTaken(l *ledger) bool {
	return slices.ContainsFunc(l.live, func(q *request) bool {
		return q.held() || q.waiting() && len(q.names) > 1 && !j.keptOut(q)
	})
}

// keptOut reports whether r's member has a lost hold, which is not released, of one of r's names.
func (j *judge) keptOut(r *request) bool {
	return slices.ContainsFunc(r.names, func(name string) bool { return j.locks[name].keptOut(r) })
}

// unfinished returns the requests of live processes that are not over.
func (j *judge) unfinished() []*request {
	requests := slices.Concat(j.slotWaiters, j.unreleased)
	for _, name := range j.names {
		requests = append(requests, j.locks[name].live...)
	}
	return requests
}
