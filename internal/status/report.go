// Package status finds out who holds and awaits what. A member asks each of the others for its own claims, and a
// process outside the group asks one member to do that for it. Nothing that the locks promise depends on it.
package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/names"
)

// A Query says which claims a report is to have. A member of the first release asks the zero Query, and ignores any other.
type Query struct {
	Lock string // if not empty, only this name, and the semaphore that has it
	Lost bool   // lost holds too, which an asker of the first release would take for waiters
}

// Covers reports whether the query is about a lock.
func (q Query) Covers(lock string) bool {
	if q.Lock == "" || q.Lock == lock {
		return true
	}
	semaphore, _, ok := names.ParseSlot(lock)
	return ok && semaphore == q.Lock
}

// A Report is one member's own claims and coordinator, or all that it has gathered about its group.
type Report struct {
	Coordinator string
	Members     []Member // in a member's own report, only those that it cannot reach
	Voters      []Voter
	VoterChange *VoterChange // nil unless one is under way
	Problem     string       // why something may be missing

	// Entries are pointers, as are the locks made from them, so that millions of them need no huge allocation. One that
	// jumps the garbage collector's goal makes every goroutine stop and mark, also the one that holds the node's mutex.
	// Only the public list of locks is allocated whole, and by then the heap is several times its size.
	Entries []*Entry
}

// A Member is a process that takes part in locking.
type Member struct {
	Addr, Name  string
	Unreachable string // who cannot reach it, and why; empty if nobody is known to fail
}

// A Voter is one of the voters in force.
type Voter struct {
	Addr    string
	Answers bool
}

// A VoterChange is a move to another list of voters.
type VoterChange struct {
	To         []string
	WaitingFor []string `json:",omitempty"`
}

// An Entry is a claim on a lock.
type Entry struct {
	Lock    string
	Holding bool // otherwise waiting, unless it is Lost
	Lost    bool // with the lease or by revocation, and not yet released
	Claim
}

// A Claim is one request's part in a lock. Its Addr is empty in a member's report of its own claims. Of the entries of
// one member only the first has the Info, which may be far larger than the rest of an entry.
type Claim struct {
	Addr   string
	Shared bool
	Token  int64
	Age    time.Duration
	Info   string `json:",omitempty"`
	Note   string `json:",omitempty"`
}

// A Lock is the claims on one name, each list the oldest first.
type Lock struct {
	Name             string
	Holders, Waiters []Claim
	Lost             []Claim `json:",omitempty"`
}

// A SilenceError names the members whose claims are missing.
type SilenceError struct {
	Addrs []string
	Err   error
}

func (e *SilenceError) Error() string { return e.Err.Error() }
func (e *SilenceError) Unwrap() error { return e.Err }

// Locks groups the entries by name. The lock with the longest wait comes first, and equals go by name. The
// names of a semaphore stay together, in the place of its longest wait: first its waiters, and then its slots in order.
func (r *Report) Locks() []*Lock {
	locks, byName := make([]*Lock, 0, len(r.Entries)), make(map[string]*Lock, len(r.Entries))
	infos := map[string]string{}
	for _, e := range r.Entries {
		if e.Info != "" {
			infos[e.Addr] = e.Info
		}
		l, claim := byName[e.Lock], e.Claim
		claim.Info = infos[e.Addr]
		if l == nil {
			l = &Lock{Name: e.Lock, Holders: []Claim{}, Waiters: []Claim{}}
			locks, byName[e.Lock] = append(locks, l), l
		}
		switch {
		case e.Lost:
			l.Lost = append(l.Lost, claim)
		case e.Holding:
			l.Holders = append(l.Holders, claim)
		default:
			l.Waiters = append(l.Waiters, claim)
		}
	}
	oldestFirst := func(a, b Claim) int { return cmp.Or(cmp.Compare(b.Age, a.Age), strings.Compare(a.Addr, b.Addr)) }
	for _, l := range locks {
		l.Holders = withoutSucceeded(l.Holders)
		slices.SortStableFunc(l.Holders, oldestFirst)
		slices.SortStableFunc(l.Waiters, oldestFirst)
		slices.SortStableFunc(l.Lost, oldestFirst)
	}
	sortLocks(locks)
	return locks
}

// A rank is what decides a lock's place in the list.
type rank struct {
	wait   time.Duration
	family string // the name of the semaphore, or else the lock's own
	slot   int    // as names.ParseSlot gives it, or noSlot
	lock   *Lock
}

const noSlot = -2

func sortLocks(locks []*Lock) {
	ranks, semaphoreWaits := make([]*rank, len(locks)), map[string]time.Duration{}
	for i, l := range locks {
		ranks[i] = &rank{wait: l.longestWait(), family: l.Name, slot: noSlot, lock: l}
		if semaphore, slot, ok := names.ParseSlot(l.Name); ok {
			ranks[i].family, ranks[i].slot = semaphore, slot
			if wait, known := semaphoreWaits[semaphore]; !known || wait < l.longestWait() {
				semaphoreWaits[semaphore] = l.longestWait()
			}
		}
	}
	for _, r := range ranks {
		if r.slot != noSlot {
			r.wait = semaphoreWaits[r.family]
		}
	}
	slices.SortFunc(ranks, func(a, b *rank) int {
		return cmp.Or(cmp.Compare(b.wait, a.wait), strings.Compare(a.family, b.family), cmp.Compare(a.slot, b.slot))
	})
	for i, r := range ranks {
		locks[i] = r.lock
	}
}

func (l *Lock) longestWait() time.Duration {
	if len(l.Waiters) == 0 {
		return -1
	}
	return l.Waiters[0].Age
}

// withoutSucceeded drops the holds that a conflicting one with a greater token shows to be over. Members answer at
// different instants, so a lock that moves meanwhile is reported by both.
func withoutSucceeded(holders []Claim) []Claim {
	var newest, newestWriter int64
	for _, h := range holders {
		if newest = max(newest, h.Token); !h.Shared {
			newestWriter = max(newestWriter, h.Token)
		}
	}
	return slices.DeleteFunc(holders, func(h Claim) bool {
		return h.Token != 0 && (h.Token < newestWriter || !h.Shared && h.Token < newest)
	})
}
