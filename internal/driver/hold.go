package driver

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A fate is how a hold has ended, as its holder is told. It is decided once, so no two checks contradict each other.
type fate = uint32

const (
	undecided fate = iota // valid for as long as its lease is
	lost
	revoked
	released
	releasedDuringShutdown
)

// A Hold is a request, and then the lock that it was granted. It is safe for concurrent use.
type Hold struct {
	holdState

	// pinned says that a user may have the hold, which rules out its reuse. It is not part of holdState, because Pin may
	// race with that reuse.
	pinned atomic.Bool
}

type holdState struct {
	lease      *lease                     // set at the grant
	revocation atomic.Pointer[revocation] // set before the fate becomes revoked
	context    atomic.Pointer[holdContext]
	fate       atomic.Uint32
	slot       uint16 // set at the grant
	waited     bool   // the grant did not come at once; used only by the caller's goroutine

	// The rest is guarded by the driver's mutex.
	reportable  bool          // the caller has got the hold, and no loss of it has been reported
	wake        chan struct{} // while the caller waits
	observation *observation  // nil unless OnEvent is to hear of the release
	request     engine.Request
}

// Token returns the fencing token.
func (h *Hold) Token() int64 { return h.request.Token() }

// Slot returns the slot of a semaphore's hold, and zero for any other.
func (h *Hold) Slot() int { return int(h.slot) }

// decide gives the hold a fate unless it has one, and returns the one that it has.
func (h *Hold) decide(f fate) fate {
	if h.fate.CompareAndSwap(undecided, f) {
		return f
	}
	return h.fate.Load()
}

// decideAtRelease decides the fate of a hold whose lease has just been compared with the clock.
func (h *Hold) decideAtRelease() fate {
	switch {
	case h.lease.over():
		return h.decide(lost)
	case h.Displaced():
		return h.decide(revoked) // RUnlock picks such a hold at once, while another reader may be watching it
	case h.lease.interruption.Load() == byShutdown:
		return h.decide(releasedDuringShutdown)
	}
	return h.decide(released)
}

// check compares the lease with the clock, ends the hold's context if that is due, and returns the hold's fate.
func (h *Hold) check() fate {
	if h.fate.Load() == undecided && !h.lease.valid() {
		h.decide(lost)
	}
	f := h.fate.Load() // first, so that the context has ended for whatever fate is returned
	h.maybeEndContext()
	return f
}

// Err returns nil while the hold is valid, and then its loss or context.Canceled. It waits for nothing.
func (h *Hold) Err() error {
	if f := h.check(); f != undecided {
		return cmp.Or(h.loss(f), context.Canceled)
	}
	return nil
}

// loss returns the error of a hold with the given fate, or nil if that is no loss.
func (h *Hold) loss(f fate) error {
	switch f {
	case lost:
		return ErrLost
	case revoked:
		return h.revocation.Load().err
	}
	return nil
}

// Release gives the lock up, and returns its loss, if any. It is safe to repeat.
func (h *Hold) Release() error { return h.release(false) }

// Discard is Release for a caller that will not use the hold again. Unless it is pinned, it is reused.
func (h *Hold) Discard() {
	_ = h.release(!h.pinned.Load()) // OnLost hears of a loss
}

// Pin keeps a later Discard from reusing the hold.
func (h *Hold) Pin() { h.pinned.Store(true) }

func (h *Hold) release(reuse bool) error {
	// The context ends before a successor can start, and if possible not under the mutex.
	if h.context.Load() != nil {
		h.lease.valid()
		h.decideAtRelease()
		h.maybeEndContext()
	}

	d := h.lease.driver
	now := d.beginEvent()
	// A hold that is to be reused has no other checks to agree with, which spares a cached Unlock the compare-and-swap.
	f := h.fate.Load()
	if !reuse || h.lease.over() {
		f = h.decideAtRelease()
		h.maybeEndContext() // one that was made during the wait for the mutex
	}
	if f == lost {
		h.reportLoss() // the engine may not have come to it yet
	}
	if h.request.State() == engine.Revoked {
		close(h.revocation.Load().released)
	}
	err := h.loss(f)
	d.member.Release(now, &h.request)
	observation := h.observation
	h.observation = nil
	if reuse {
		d.spareHolds = keepSpare(d.spareHolds, h)
	}
	d.endRelease()

	if observation != nil {
		d.observeRelease(observation, err)
	}
	return err
}

// endRelease is endEvent for a release.
func (d *Driver) endRelease() {
	d.pacer.NoteRelease(d.now.Mono)
	if d.finishEvent() {
		d.pacer.NoteReleaseSent(d.clock.now().Mono)
	}
	d.mu.unlock()
}

// reportLoss queues the loss for OnLost, once. The caller has the mutex, and the request is not yet released.
func (h *Hold) reportLoss() {
	if h.reportable {
		h.reportable = false
		h.lease.losses.addLapsed(h.lease.driver, h.request.Names(), cmp.Or(h.lease.cause, errNotRenewed))
	}
}
