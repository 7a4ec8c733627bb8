package membership

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
)

// An evictor deletes the records that have not changed for the lease that is written in them. Each deletion names the
// version that was seen, so it fails if the record has been renewed since.
type evictor struct {
	*environment
	store        *storeClient
	snapshot     *snapshot
	hasLostHolds func() bool

	nextScanAt time.Duration
	pending    []eviction
}

type eviction struct {
	callID uint64
	key    string
	member Member
	sentAt time.Duration
}

// forget drops the deletions under way, because the store has been replaced.
func (e *evictor) forget() { e.pending = nil }

// busy reports whether any deletion is under way.
func (e *evictor) busy() bool { return len(e.pending) > 0 }

func (e *evictor) handleListing() { e.nextScanAt = 0 }

// step takes the key of this process's present incarnation, which may be empty.
func (e *evictor) step(ownKey string) {
	if e.reached(e.nextScanAt) {
		e.scan(ownKey)
	}
	e.wakeAt(e.nextScanAt)
}

func (e *evictor) scan(ownKey string) {
	e.nextScanAt = never
	for _, key := range e.snapshot.keys {
		o := e.snapshot.records[key]
		// What a member saw before it stopped listing has most likely been renewed since, so it is not worth a call.
		horizon := min(e.lease, timing.Lease(max(o.lease, timing.MinLease))).WatcherListing()
		expired := !e.config.Client && e.reached(o.expiresAt) && e.since(e.snapshot.listedAt) < horizon
		// An earlier record of this process need not wait, once no owner of a lost hold may still be at work.
		abandoned := e.ownsKey(key) && key != ownKey && !e.hasLostHolds()
		if abandoned || expired {
			e.evict(key, o.version, o.member)
		}
		if !e.reached(o.expiresAt) && o.expiresAt-e.now.Mono < horizon {
			e.nextScanAt = min(e.nextScanAt, o.expiresAt)
		}
	}
}

// evict returns the ID of the call that it makes, or zero if one is under way. It does not wait for a late deletion of
// this process's own record: that may have gone to a dead relay, and others wait for the names meanwhile.
func (e *evictor) evict(key string, version int64, member Member) (callID uint64) {
	underWay := func(p eviction) bool {
		return p.key == key && (!e.ownsKey(key) || e.since(p.sentAt) < e.lease.StoreOverlap())
	}
	if !slices.ContainsFunc(e.pending, underWay) {
		callID = e.store.call(storecall.Call{Key: key, Old: version})
		e.pending = append(e.pending, eviction{callID: callID, key: key, member: member, sentAt: e.now.Mono})
	}
	return callID
}

// handleResult reports whether the result is that of a deletion.
func (e *evictor) handleResult(result storecall.Result) bool {
	at := slices.IndexFunc(e.pending, func(p eviction) bool { return p.callID == result.ID })
	if at < 0 {
		return false
	}
	if evicted := e.pending[at]; result.Err == nil && !e.ownsKey(evicted.key) {
		e.counters.Evictions++
		e.config.Logger.Warn("evicted a member whose lease ran out",
			zap.String("member", evicted.member.Addr), zap.String("name", evicted.member.Name))
	}
	e.pending = slices.Delete(e.pending, at, at+1)
	return true
}
