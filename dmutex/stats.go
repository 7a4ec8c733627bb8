package dmutex

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// Stats are one node's counters since it joined, and its present state.
type Stats struct {
	Acquired uint64 // holds granted
	Released uint64 // holds released, lost ones included
	Lost     uint64 // holds lost, revoked ones included
	Busy     uint64 // requests that failed with ErrBusy

	WaitTime time.Duration // from request to grant, summed over Acquired
	HoldTime time.Duration // from grant to release, summed over Released

	// LockMessages counts the algorithm's messages sent to other members: no acknowledgements, repeats or membership.
	LockMessages uint64

	Views  uint64 // views entered; each join, leave or death of a member makes one
	Lapses uint64 // times that the lease ran out, or was given up over a cut link

	Waiting int // requests that wait now
	Held    int // holds not yet released
	Members int // in the newest view that this node has read

	// LeaseLeft is how long the holds would stay valid without another renewal. On a healthy node it stays between
	// 0.6 and 0.8 Lease. A witness has none.
	LeaseLeft time.Duration
}

// Stats returns the node's counters. It asks nobody.
func (n *Node) Stats() (stats Stats) {
	n.driver.Inspect(func(m *member.Member, now member.Time) { stats = statsOf(m, now) })
	return stats
}

func statsOf(m *member.Member, now member.Time) Stats {
	counters := m.Counters()
	locks := counters.Engine
	stats := Stats{
		Acquired: locks.Acquired, Released: locks.Released, Lost: locks.Lost, Busy: locks.Busy,
		WaitTime: locks.WaitTime, HoldTime: locks.HoldTime, LockMessages: locks.LockMessages,
		Views: locks.Views, Lapses: counters.Membership.Lapses,
		Waiting: locks.Waiting, Held: locks.Held, LeaseLeft: m.LeaseLeft(now),
	}
	stats.Members = m.GroupSize()
	return stats
}
