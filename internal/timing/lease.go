// Package timing names every duration that is derived from the lease.
//
// Safety depends only on the three durations in this file, and on these inequalities, where clock rates differ by at
// most MaxDriftPercent:
//
//  1. Trust + WallClockCheck on a slow clock < Expiry on a fast one. A holder counts from when it sent a write, and an
//     observer from when it saw that write, which is later. So the holder has noticed its loss before it is evicted.
//  2. Trust + WallClockCheck on a slow clock < FoundingWait on a fast one. So every lease of an earlier embedded store
//     is over before a new one answers.
//
// While a level 1 voter may run, safety also depends on RaftShrinkGuard.
//
// The other files hold durations that decide only how soon something happens. The tests state how they depend on each
// other.
package timing

import "time"

// MaxDriftPercent is the most by which the rates of two clocks are assumed to differ.
const MaxDriftPercent = 5

// MinLease is the shortest lease that a member may have.
const MinLease = 50 * time.Millisecond

// A Lease is a member's Config.Lease, or the store's cap on it.
type Lease time.Duration

// Duration returns the whole lease.
func (l Lease) Duration() time.Duration { return time.Duration(l) }

// Trust is how long a member relies on a write of its record, counted from when it sent the write.
func (l Lease) Trust() time.Duration { return l.Duration() - l.Duration()/5 }

// Expiry is how long an observer must have seen one version of a record before it may delete the record.
func (l Lease) Expiry() time.Duration { return l.Duration() }

// FoundingWait is how long a newly founded embedded store refuses calls.
func (l Lease) FoundingWait() time.Duration { return l.Duration() }
