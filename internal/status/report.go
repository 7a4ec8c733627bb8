// Package status finds out who holds and awaits what. A member asks each of the others for its own claims, and a
// process outside the group asks one member to do that for it. Nothing that the locks promise depends on it.
package status

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A Report is one member's own claims and coordinator, or all that it has gathered about its group.
type Report struct {
	Coordinator string
	Members     []Member // in a member's own report, only those that it cannot reach
	Voters      []Voter
	VoterChange *VoterChange // nil unless one is under way
	Problem     string       // why something may be missing
	Entries     []Entry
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
	Holding bool // otherwise waiting
	Claim
}

// A Claim is one request's part in a lock. Its Addr is empty in a member's report of its own claims.
type Claim struct {
	Addr   string
	Shared bool
	Token  int64
	Age    time.Duration
}

// A Lock is the claims on one name, each list the oldest first.
type Lock struct {
	Name             string
	Holders, Waiters []Claim
}

// A SilenceError names the members whose claims are missing.
type SilenceError struct {
	Addrs []string
	Err   error
}

func (e *SilenceError) Error() string { return e.Err.Error() }
func (e *SilenceError) Unwrap() error { return e.Err }

// Locks groups the entries by name. The lock with the longest wait comes first, and equals go by name.
func (r *Report) Locks() []Lock {
	locks, positions := make([]Lock, 0, len(r.Entries)), make(map[string]int, len(r.Entries))
	for _, e := range r.Entries {
		at, ok := positions[e.Lock]
		if !ok {
			at, positions[e.Lock] = len(locks), len(locks)
			locks = append(locks, Lock{Name: e.Lock, Holders: []Claim{}, Waiters: []Claim{}})
		}
		if e.Holding {
			locks[at].Holders = append(locks[at].Holders, e.Claim)
		} else {
			locks[at].Waiters = append(locks[at].Waiters, e.Claim)
		}
	}
	oldestFirst := func(a, b Claim) int { return cmp.Or(cmp.Compare(b.Age, a.Age), strings.Compare(a.Addr, b.Addr)) }
	for i := range locks {
		locks[i].Holders = withoutSucceeded(locks[i].Holders)
		slices.SortStableFunc(locks[i].Holders, oldestFirst)
		slices.SortStableFunc(locks[i].Waiters, oldestFirst)
	}
	slices.SortFunc(locks, func(a, b Lock) int {
		return cmp.Or(cmp.Compare(b.longestWait(), a.longestWait()), strings.Compare(a.Name, b.Name))
	})
	return locks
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
