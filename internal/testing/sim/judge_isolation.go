package sim

import (
	"slices"
	"time"
)

// A failure is the crash, pause or cut of one member, in a group that is otherwise healthy.
type failure struct {
	victim     *process
	at         time.Duration
	hasCompany bool // another member has failed since, so the others may have to wait, though they keep their holds

	keptByAlso map[string]bool  // names that a request may have kept while it waited for one of the victim's
	misled     map[*process]int // how often the balancer has led each client back to the victim, its only relay
	strandedAt time.Duration    // the latest dial of a client that had been misled more than once
}

// expectIsolation says that the victim fails now, and nobody else does until endCalm. So the others keep their holds,
// and wait for the victim's lease only on its own names.
func (j *judge) expectIsolation(victim *process) {
	j.endCalm()
	j.world.logf("%s is about to fail alone", victim.addr)
	if j.seen[isolatedFailure]++; victim.client {
		j.seen[isolatedClient]++
	} else if slices.ContainsFunc(j.world.liveClients(), func(p *process) bool { return slices.Contains(p.relays(), victim) }) {
		j.seen[isolatedRelay]++
	}
	j.failure = &failure{victim: victim, at: j.world.now, keptByAlso: map[string]bool{}, misled: map[*process]int{}}
}

// noteHalt is told that p stops with a lock still held. It then leaves its record behind, as in a crash, so the victim is
// no longer the only one to fail.
func (j *judge) noteHalt(p *process) {
	if j.failure != nil && p != j.failure.victim {
		j.failure.hasCompany = true
	}
}

// noteBalancing is told where the balancer has led a client. One that is led back to its failed relay again and again can
// reach nobody else, and so is cut off with it. The others' waits then count from its latest dial.
func (j *judge) noteBalancing(client, to *process) {
	f := j.failure
	if f == nil || !slices.Equal(client.relays(), []*process{f.victim}) {
		return
	}
	if to == f.victim {
		f.misled[client]++
	}
	if f.misled[client] > 1 {
		f.strandedAt = j.world.now
	}
}

// mayBeBlocked reports whether a name may have to wait for the victim's lease. The judge cannot see a cache, so that goes
// for any name that the victim has ever asked for.
func (j *judge) mayBeBlocked(name string) bool {
	_, asked := j.locks[name].askingSince[j.failure.victim]
	return asked || j.failure.keptByAlso[name]
}

// noteKeptNames notes the names that a request keeps while it waits for a blocked one. It takes them in sorted order.
func (j *judge) noteKeptNames(r *request) {
	for _, name := range r.names {
		if slices.ContainsFunc(r.names, func(later string) bool { return later > name && j.mayBeBlocked(later) }) {
			j.failure.keptByAlso[name] = true
		}
	}
}

// checkIsolation checks a request that waits, or is being answered. It counts only the time in which nobody had the
// name.
func (j *judge) checkIsolation(r *request) {
	w, f := j.world, j.failure
	if f == nil || f.hasCompany || r.process == f.victim || r.process.closing {
		return
	}
	if len(r.names) != 1 {
		j.noteKeptNames(r)
		return
	}
	l := j.locks[r.names[0]]
	if j.mayBeBlocked(r.names[0]) || l.keptOut(r) {
		return
	}
	since := max(r.askedAt, f.at, f.strandedAt, r.process.joinedAt)
	switch {
	case r.process.joinedAt == never:
		return
	case r.isTry():
	case l.writers.count+l.readers.count > 0:
		return
	default:
		since = max(since, l.writers.endedAt, l.readers.endedAt)
	}
	if w.now-since > w.leases(0.3) {
		j.failf("Isolation: %v has waited %.2f leases for a name that %s never used",
			r, float64(w.now-since)/float64(w.Lease), f.victim.addr)
	}
}

func (j *judge) checkIsolatedWaiters() {
	if j.failure == nil {
		return
	}
	for _, r := range j.unfinished() {
		if r.waiting() {
			j.checkIsolation(r)
		}
	}
}
