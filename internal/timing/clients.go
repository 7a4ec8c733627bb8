package timing

import "time"

// RelayPatience is how long a client, or the coordinator that writes to it, waits for a reply through one relay before
// it uses the other as well. It equals StoreOverlap, so that a renewal which is repeated goes the other way.
func (l Lease) RelayPatience() time.Duration { return l.StoreOverlap() }

// ClientResend is the least time for which a client waits for an acknowledgement before it sends a lock packet again.
// A member waits far less, which a thousand clients must not when the coordinator changes. The second time comes just
// as RelayPatience runs out, and so goes through both relays.
func (l Lease) ClientResend() time.Duration { return (l.RelayPatience() + 1) / 2 }

// RelayCallSilence is how long a relay may leave store calls unanswered before the client looks for another.
// A client that has no other relay that works waits only for RelayPatience.
func (l Lease) RelayCallSilence() time.Duration { return l.Duration() / 8 }

// RelayPathSilence is the same for the coordinator's answers through a relay. It is longer than a silent coordinator
// usually stays in office, so that its failure does not make every client dial.
func (l Lease) RelayPathSilence() time.Duration { return l.Duration() / 4 }

// RelayCheck is how often a client tests both its relays, which also keeps them from forgetting it.
func (l Lease) RelayCheck() time.Duration { return l.Duration() }

// RelayMemory is how long a relay remembers a client that it has not heard from.
func (l Lease) RelayMemory() time.Duration { return 3 * l.Duration() }

// RouteMemory is how long a member remembers the way to a silent client, unless it is that client's coordinator.
func (l Lease) RouteMemory() time.Duration { return l.Duration() / 2 }

// FirstRelaySearch is the pause after a client's first attempt to find another relay. It doubles with each attempt.
func (l Lease) FirstRelaySearch() time.Duration { return l.Duration() / 32 }

// UrgentRelaySearch is where that doubling stops while the client hears no relay at all.
func (l Lease) UrgentRelaySearch() time.Duration { return l.Duration() / 8 }

// LongestRelaySearch is where it stops otherwise. The client's addresses may well lead to only one member.
func (l Lease) LongestRelaySearch() time.Duration { return 8 * l.Duration() }

// DepartureDelay is how long after a client has left its relay has it taken out of the view. If another client joins
// meanwhile, one view serves for both.
func (l Lease) DepartureDelay() time.Duration { return l.Duration() / 100 }

// Stretched returns a client's patience with a group whose latest answer took the given time. It stops growing at
// Renewal, where a client that repeats a write costs the store no more than one that renews.
func (l Lease) Stretched(patience, took time.Duration) time.Duration {
	return max(patience, min(2*took, l.Renewal()))
}
