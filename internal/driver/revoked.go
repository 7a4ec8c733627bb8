package driver

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/engine"
)

var errMaxHold = fmt.Errorf("%w when its MaxHold ran out", ErrRevoked)

// A revocation is what a hold knows once it is revoked.
type revocation struct {
	err       error
	byMaxHold bool
	released  chan struct{} // closed when the owner releases the hold
}

// Revoked tells the owner. The engine frees the names as soon as this returns, so the hold's context has to end here,
// under the mutex. That runs no code of the user's: see ContextUnder.
//
// Handles read the hold and the count without the mutex, so the order matters. Whoever sees the new count finds the hold
// displaced, and a holder whom this call has told sees the new count.
func (h *memberHost) Revoked(r *engine.Request, by string) {
	hold := r.Owner.(*Hold)
	why := &revocation{err: errMaxHold, byMaxHold: by == "", released: make(chan struct{})}
	if by != "" {
		why.err = fmt.Errorf("%w by %q", ErrRevoked, by)
	}
	hold.revocation.Store(why)
	h.revocations.Add(1)
	f := hold.decide(revoked)
	hold.maybeEndContext() // whatever the fate, since the goroutine that decided it may not have got this far
	switch f {
	case lost:
		hold.reportLoss()
	case revoked:
		h.logger.Warn("a hold was revoked",
			zap.String("lock", r.Names()[0]), zap.Int64("token", r.Token()), zap.Error(why.err))
		if hold.reportable {
			hold.reportRevocation()
		}
	}
}

// reportRevocation queues the revocation for OnLost. The caller has the mutex.
func (h *Hold) reportRevocation() {
	h.reportable = false
	h.lease.losses.addRevoked(h.lease.driver, h.request.Names(), h.revocation.Load().err)
}

// Revocations returns how many holds have been displaced so far. It waits for nothing.
func (d *Driver) Revocations() uint64 { return d.revocations.Load() }

// Revoked reports whether the holder is told that the hold was revoked. It waits for nothing.
func (h *Hold) Revoked() bool { return h.fate.Load() == revoked }

func (h *Hold) outlivedMaxHold() bool { return h.Revoked() && h.revocation.Load().byMaxHold }

// Displaced reports whether a revocation has freed the hold's names, or is about to. That is so even if a check found the
// lease over a moment earlier, so that the holder is told of that instead. It waits for nothing.
func (h *Hold) Displaced() bool { return h.revocation.Load() != nil }

// AwaitsLateRelease reports whether the hold is displaced and not yet released. It waits for nothing.
func (h *Hold) AwaitsLateRelease() bool {
	if !h.Displaced() {
		return false
	}
	select {
	case <-h.revocation.Load().released:
		return false
	default:
		return true
	}
}

// AwaitRelease waits until a displaced hold is released. It gives up, and reports false, if ctx ends or Shutdown begins.
func (h *Hold) AwaitRelease(ctx context.Context) bool {
	select {
	case <-h.revocation.Load().released:
		return true
	case <-ctx.Done():
	case <-h.lease.driver.draining:
	}
	return false
}
