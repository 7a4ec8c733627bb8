package timing

import "time"

// Renewal is the time from one write of a member's record to the next, while they succeed.
func (l Lease) Renewal() time.Duration { return l.Duration() / 5 }

// EarlyRenewal is the least such time for a member whose timers have lately run late.
func (l Lease) EarlyRenewal() time.Duration { return l.Renewal() / 2 }

// WallClockCheck is how often a member with a lease reads the wall clock, because no timer notices a suspend.
func (l Lease) WallClockCheck() time.Duration { return l.Duration() / 10 }

// StoreTimeout is how long a store call may take before it fails.
func (l Lease) StoreTimeout() time.Duration { return l.Duration() / 2 }

// StoreOverlap is how long a store call may be unanswered before another starts beside it. Calls overlap because one
// that hangs must not use up the time in which a renewal has to succeed, while one that is only slow should finish.
func (l Lease) StoreOverlap() time.Duration { return l.Duration() / 16 }

// StoreRetry is the pause after a call that failed at once, so that a broken store is not called in a tight loop.
func (l Lease) StoreRetry() time.Duration { return l.Duration() / 50 }

// WatcherListing is the longest that a watcher lets pass between two listings. It usually lists right after each
// renewal, which is sooner, so that an idle member wakes once for both.
func (l Lease) WatcherListing() time.Duration { return l.Duration() / 4 }

// UrgentListing is the time between the listings of a member that waits for the store to change.
func (l Lease) UrgentListing() time.Duration { return l.Duration() / 10 }

// Beacon is the least time between two beacons of a watcher. It is below Renewal, so every regular listing sends one.
func (l Lease) Beacon() time.Duration { return l.Duration() / 6 }

// BeaconTimeout is how long a member goes without a beacon before it lists the store itself.
func (l Lease) BeaconTimeout() time.Duration { return l.Duration() / 2 }

// Knock is the time between a newcomer's rounds of knocks.
func (l Lease) Knock() time.Duration { return l.Duration() / 20 }

// LongestKnock is the most to which that time grows for a client. It is below WelcomeValidity, so that its application
// does not run out between two rounds.
func (l Lease) LongestKnock() time.Duration { return l.Duration() / 5 }

// WelcomeValidity is how long an answer to a knock shows that the newcomer can reach the member.
func (l Lease) WelcomeValidity() time.Duration { return l.Duration() / 4 }

// CutSilence is how long a peer must be silent before a member reports the link as cut. A peer that was merely paused
// for so long has lost its lease.
func (l Lease) CutSilence() time.Duration { return l.Trust() }

// CutDelay is how long a cut must stand in the records before a member resigns, so that related cuts show as well.
func (l Lease) CutDelay() time.Duration { return l.Duration() * 6 / 10 }

// StillRenewing is how recently a record must have changed for its owner to count as cut off and not as dead.
func (l Lease) StillRenewing() time.Duration { return l.Duration() / 2 }

// FirstRejoinDelay is how long a member stays away after it has resigned. It doubles with each further resignation.
func (l Lease) FirstRejoinDelay() time.Duration { return l.Duration() }

// LongestRejoinDelay is where that doubling stops.
func (l Lease) LongestRejoinDelay() time.Duration { return 8 * l.Duration() }

// ResignationMemory is how long a member must have stayed in the group for its resignations to be forgotten.
func (l Lease) ResignationMemory() time.Duration { return 10 * l.Duration() }
