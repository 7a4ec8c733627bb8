package membership

import (
	"errors"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// maxChangeBytes is the largest change of view that is sent in a message. After a larger one the members list.
const maxChangeBytes = 16 << 10

// A viewWriter replaces the snapshot's view in the store, and tells the other processes.
type viewWriter struct {
	*environment
	store    *storeClient
	snapshot *snapshot
	outbox   *outbox

	pending       []viewWrite
	triedRevision uint64 // of the snapshot, at the last write
	triedAt       time.Duration
}

type viewWrite struct {
	callID     uint64
	base, view *View   // base is nil if the store had no view
	counter    *uint64 // counts the write if it succeeds; may be nil
}

// forget drops the writes under way, because the store has been replaced.
func (w *viewWriter) forget() { w.pending = nil }

// possible reports whether this process can write views at all, as things stand.
func (w *viewWriter) possible() bool {
	return !w.config.Client && w.snapshot.listed && w.snapshot.unreadable == nil && w.snapshot.lastEpoch < MaxEpoch
}

// allowedAt returns when the next write may start, or never if it has to wait for a listing. Each state of the
// snapshot is good for one try, except that an urgent write is repeated if it hangs or fails.
func (w *viewWriter) allowedAt(urgent bool) time.Duration {
	switch {
	case w.triedRevision != w.snapshot.revision && urgent:
		return w.snapshot.nextViewAt
	case w.triedRevision != w.snapshot.revision:
		return max(w.snapshot.nextViewAt, w.triedAt+w.lease.CrowdBatch(len(w.snapshot.members())))
	case urgent:
		return max(w.snapshot.nextViewAt, w.triedAt+w.lease.StoreOverlap())
	}
	return never
}

// newView returns a view that may follow the snapshot's. It has no term yet.
func (w *viewWriter) newView(settings Settings, members []Member) *View {
	view := &View{Epoch: w.snapshot.lastEpoch + 1, ID: w.config.Rand.Uint64(), Settings: settings, Members: members}
	if w.snapshot.view == nil {
		view.Epoch = max(view.Epoch, firstEpoch(w.now.Wall))
	}
	if lease, known := w.snapshot.commonLease(members); known && w.config.Level >= TermsLevel {
		view.Settings.Lease = lease
	}
	return view
}

func (w *viewWriter) write(view *View, counter *uint64) {
	w.triedRevision, w.triedAt = w.snapshot.revision, w.now.Mono
	id := w.store.call(storecall.Call{Key: viewKey, Old: w.snapshot.viewVersion, Value: view.encode()})
	w.pending = append(w.pending, viewWrite{callID: id, base: w.snapshot.view, view: view, counter: counter})
}

// spreadsAsChange reports whether the members can take the written view from a message, without a listing.
func (w *viewWriter) spreadsAsChange(write viewWrite) bool {
	return w.config.Level >= TermsLevel && write.base != nil && write.view.Level() >= TermsLevel
}

// handleResult reports whether the result is that of a write of the view, and whether the snapshot has adopted it.
func (w *viewWriter) handleResult(result storecall.Result) (isWrite, adopted bool) {
	at := slices.IndexFunc(w.pending, func(p viewWrite) bool { return p.callID == result.ID })
	if at < 0 {
		return false, false
	}
	write := w.pending[at]
	w.pending = slices.Delete(w.pending, at, at+1)

	switch {
	case result.Err == nil:
		w.confirm(write, result.Version)
		if adopted = w.spreadsAsChange(write) && w.snapshot.view == write.base; adopted {
			w.snapshot.adopt(write.view, result.Version)
		}
	case !errors.Is(result.Err, store.ErrConflict):
		w.announce(write, nil) // it may have been written all the same
	}
	return true, adopted
}

// handleListing tells of a write that the listing shows to have succeeded, as its reply may be lost.
func (w *viewWriter) handleListing() {
	view := w.snapshot.view
	at := slices.IndexFunc(w.pending, func(p viewWrite) bool { return view != nil && p.view.ID == view.ID })
	if at >= 0 && w.spreadsAsChange(w.pending[at]) {
		w.confirm(w.pending[at], w.snapshot.viewVersion)
		w.pending = slices.Delete(w.pending, at, at+1)
	}
}

func (w *viewWriter) confirm(write viewWrite, version int64) {
	if write.counter != nil {
		*write.counter++
	}
	var change []byte
	if w.spreadsAsChange(write) {
		if change = newViewChange(write.base, write.view, version).encode(); len(change) > maxChangeBytes {
			change = nil
		}
	}
	w.announce(write, change)
}

// announce tells the members of a view, and those who wait to join it. Those that can take the change are sent it, if
// there is one, and the rest are asked to list the store.
func (w *viewWriter) announce(write viewWrite, change []byte) {
	view := write.view
	// Within a term, a view concerns only the clients that it admits.
	sameTerm, admitted := view.Term != nil && view.Term.ID != view.ID, map[string]bool{}
	if sameTerm {
		for _, member := range view.Members[len(write.base.Members)-len(removedPositions(write.base, view)):] {
			admitted[member.Key] = true
		}
	}
	for _, member := range w.audience(view) {
		switch {
		case member.Addr == "" || w.ownsKey(member.Key):
		case member.IsClient() && sameTerm && !admitted[member.Key]:
		case change != nil && member.Level() >= TermsLevel && !member.IsClient():
			w.outbox.send(member, message{kind: kindViewChange, epoch: view.Epoch, change: change})
		default:
			w.outbox.send(member, message{kind: kindViewWritten, epoch: view.Epoch})
		}
	}
}

// audience returns the owners of the listed records, and the members of a view that were admitted since that listing.
func (w *viewWriter) audience(view *View) []Member {
	audience := make([]Member, 0, len(w.snapshot.keys))
	for _, key := range w.snapshot.keys {
		audience = append(audience, w.snapshot.records[key].member)
	}
	for _, member := range view.Members {
		if w.snapshot.records[member.Key] == nil {
			audience = append(audience, member)
		}
	}
	return audience
}
