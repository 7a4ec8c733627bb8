package membership

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/storecall"
)

// A lister decides when the store is listed, and which replies count. Listings are the store's costliest calls, and a
// large group that repeated them freely would keep it too busy to answer any.
type lister struct {
	*environment
	store *storeClient

	needed    bool          // a listing should start as soon as notBefore allows
	pending   []listing     // under way; the first to succeed counts
	startedAt time.Duration // of the last
	currentAt time.Duration // when the last listing that counted began; it shows every write from before then
	notBefore time.Duration
	patience  time.Duration // with a listing, before another starts beside it; it grows while the store is slow

	// The latest hint that a newer view exists.
	hintedEpoch uint64
	hintedAt    time.Duration
	hintIsNewer bool // than the listings under way, which may therefore miss the view
}

type listing struct {
	callID    uint64
	startedAt time.Duration
}

// forget drops the listings under way, because the store has been replaced.
func (l *lister) forget() { *l = lister{environment: l.environment, store: l.store, needed: true} }

// request asks for a listing. One that is under way will do.
func (l *lister) request() { l.needed = true }

// requestFresh asks for a listing that begins after this moment.
func (l *lister) requestFresh() { l.needed, l.pending, l.notBefore = true, nil, 0 }

// postpone gives another call time to make the requested listing needless.
func (l *lister) postpone() { l.notBefore = l.now.Mono + l.lease.StoreOverlap() }

// requestUrgently asks for a listing without the patience that a slow store has earned, as the lease depends on it.
func (l *lister) requestUrgently() {
	l.needed, l.notBefore = true, min(l.notBefore, l.startedAt+l.lease.StoreOverlap())
}

// requestUnlessRecent asks for a listing unless one has only just started.
func (l *lister) requestUnlessRecent() {
	l.needed = l.needed || l.since(l.startedAt) >= l.lease.UrgentListing()
}

// hint asks for a listing that shows a view of at least the given epoch. The listings under way are kept although they
// may be too old, because dropping them whenever views come fast would let none finish.
func (l *lister) hint(epoch uint64) {
	if epoch <= l.hintedEpoch && l.since(l.hintedAt) < l.lease.StoreOverlap() {
		return
	}
	l.hintedEpoch, l.hintedAt, l.hintIsNewer = epoch, l.now.Mono, len(l.pending) > 0
	l.needed = true
}

// step starts a listing if one is needed, or if the last began an interval ago. The interval may be never.
func (l *lister) step(interval time.Duration) {
	at := l.notBefore
	if !l.needed {
		if interval == never {
			return
		}
		at = max(at, l.startedAt+interval)
	}
	if !l.reached(at) {
		l.wakeAt(at)
		return
	}
	if len(l.pending) > 0 {
		l.setPatience(2 * l.patience)
	}
	l.pending = append(l.pending, listing{callID: l.store.call(storecall.Call{}), startedAt: l.now.Mono})
	l.startedAt, l.notBefore = l.now.Mono, l.now.Mono+max(l.patience, l.lease.StoreOverlap())
	l.wakeAt(l.notBefore)
}

func (l *lister) setPatience(d time.Duration) {
	l.patience = min(max(d, l.lease.StoreOverlap()), l.lease.StoreTimeout())
}

// accept reports whether a result is a listing that should be applied. If so, the caller must then call applied.
func (l *lister) accept(result storecall.Result) bool {
	at := slices.IndexFunc(l.pending, func(p listing) bool { return p.callID == result.ID })
	if at < 0 {
		return false
	}
	took := l.since(l.pending[at].startedAt)
	l.setPatience(2 * took)
	if result.Err != nil {
		l.pending, l.needed = slices.Delete(l.pending, at, at+1), true
		if took < l.lease.StoreOverlap() {
			l.notBefore = min(l.notBefore, l.startedAt+l.lease.StoreRetry())
		}
		return false
	}
	// The listings that overlapped this one are dropped, as they might show an earlier instant.
	l.currentAt, l.pending, l.notBefore = l.pending[at].startedAt, nil, 0
	return true
}

// applied takes the view that is known after a listing, or nil.
func (l *lister) applied(view *View) {
	l.needed = l.hintIsNewer && (view == nil || view.Epoch < l.hintedEpoch)
	l.hintIsNewer = false
}
