package sim

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/timing"
)

// A request for a semaphore has no names while it waits. Once it is granted, the judge treats it as a hold of its slot's
// name. That checks that no two holds share a slot and that each slot's tokens rise. No slot is beyond the size, so no
// more than that many holds are valid.

func (r *request) awaitsSlot() bool { return r.Slots > 0 && r.names == nil }

// slots returns the ledgers of the slots that would satisfy a request.
func (j *judge) slots(r *request) []*ledger {
	ledgers := make([]*ledger, r.Slots)
	for slot := range ledgers {
		ledgers[slot] = j.ledger(names.Slot(r.name, slot))
	}
	return ledgers
}

// searchTime returns the longest time that a request takes to ask about all its slots in a calm.
func (j *judge) searchTime(r *request) time.Duration { return time.Duration(4*r.Slots) * j.reach() }

func (j *judge) slotAnswered(r *request, answer engine.State) {
	w := j.world
	if answer == engine.Held {
		j.checkSlotOrder(r)
	}
	j.slotWaiters = without(j.slotWaiters, r)
	triedAt, unused := r.askedAt+atLeast(r.MaxWait), -1
	if answer == engine.Busy {
		j.seen[slotsBusy]++
		unused = slices.IndexFunc(j.slots(r), func(l *ledger) bool { return !l.inUseSince(r, triedAt) })
	}
	switch {
	case r.askedAt < j.calmSince:
	case unused >= 0:
		j.failf("Try: %v is busy, though nobody has used slot %d meanwhile", r, unused)
	case r.Limited && r.askedAt > j.steadyAt && w.now > r.askedAt+atMost(r.MaxWait)+j.searchTime(r):
		j.failf("Try: %v is answered only after %v", r, w.now-r.askedAt)
	}
	if answer != engine.Held {
		return
	}

	j.seen[slotGranted]++
	slot := r.inner.Slot()
	if slot < 0 || slot >= r.Slots {
		j.failf("Safety: %v is granted slot %d", r, slot)
	}
	r.names = []string{names.Slot(r.name, slot)}
	l := j.ledger(r.names[0])
	l.live = append(l.live, r)
	j.granted(l, r)
}

// checkSlotOrder checks that granting r starves nobody. A member serves its own waiters in order. Another member may pass
// a waiter at each slot, but only a few times, since it goes to the back of that slot's line each time.
func (j *judge) checkSlotOrder(r *request) {
	w := j.world
	for _, q := range j.slotWaiters[:slices.Index(j.slotWaiters, r)] {
		if q.name != r.name || q.Limited {
			continue
		}
		if q.process == r.process && q.Slots == r.Slots && !r.Limited {
			j.failf("Ordering: %v is granted before %v", r, q)
		}
		first := slices.IndexFunc(j.slotWaiters, func(other *request) bool { return other.process == q.process })
		knownAt := max(j.calmSince, j.steadyAt, q.askedAt, q.process.joinedAt)
		if j.slotWaiters[first] != q || r.askedAt-j.searchTime(q) <= knownAt || r.inner.Slot() >= q.Slots ||
			j.slots(q)[r.inner.Slot()].keptOut(q) {
			continue
		}
		if q.timesPassed++; q.timesPassed > 3*len(w.machines)*q.Slots {
			j.failf("Ordering: %v is passed %d times, now by %v", q, q.timesPassed, r)
		}
	}
}

// checkSlotWaiters checks that in a calm no slot stays free while a request could use it.
func (j *judge) checkSlotWaiters() {
	for _, q := range j.slotWaiters {
		since := j.world.now - j.searchTime(q) - atMost(timing.Lease(j.world.Lease).ScoutPatience())
		if max(j.calmSince, j.steadyAt, q.askedAt, q.process.joinedAt) >= since {
			continue
		}
		for slot, l := range j.slots(q) {
			if !l.inUseSince(q, since) && l.lostReleasedAt < since {
				j.failf("Liveness: %v waits while slot %d is free", q, slot)
			}
		}
	}
}
