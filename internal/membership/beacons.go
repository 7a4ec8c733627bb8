package membership

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/timing"
)

// beacons keep the average member's reads from growing with the group. Only the watchers list the store all the time,
// and each sends the others a beacon when it has. A member that hears none lists the store itself.
type beacons struct {
	*environment
	presence *presence
	outbox   *outbox

	// pace is the shortest lease in the view. A watcher lists by that and not by its own, so that a member with a short
	// lease hears beacons in time, and is evicted in time.
	pace    timing.Lease
	nextAt  time.Duration // at a watcher: the earliest time for the next beacon
	heardAt time.Duration // elsewhere: the last beacon, or the entry into the view
}

func (b *beacons) handleEntry() { b.heardAt = b.now.Mono }

func (b *beacons) handleBeacon(epoch uint64) {
	if b.presence.entered() && epoch == b.presence.view.Epoch {
		b.heardAt = b.now.Mono
	}
}

// handleListing sends the beacons for a listing that has shown the given view.
func (b *beacons) handleListing(view *View, shortest timing.Lease) {
	b.pace = shortest
	if !b.presence.isWatcher() || !b.reached(b.nextAt) {
		return
	}
	b.nextAt = b.now.Mono + b.pace.Beacon()
	for position, member := range b.presence.view.Members {
		if b.presence.reliesOnBeacons(position) {
			b.outbox.send(member, message{kind: kindBeacon, epoch: view.Epoch})
		}
	}
}

func (b *beacons) overdueAt() time.Duration { return b.heardAt + b.lease.BeaconTimeout() }

func (b *beacons) armTimer() {
	if b.presence.entered() && b.presence.reliesOnBeacons(b.presence.self) {
		b.wakeAt(b.overdueAt())
	}
}

// listingInterval returns how often a member of the view lists the store when nothing else calls for it, or never.
func (b *beacons) listingInterval() time.Duration {
	switch {
	case b.presence.isWatcher():
		return b.pace.WatcherListing()
	case !b.config.Client && b.reached(b.overdueAt()):
		return b.lease.UrgentListing()
	}
	return never
}
