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
func (h *memberHost) Revoked(r *engine.Request, by string) {
	hold := r.Owner.(*Hold)
	hold.revocation = &revocation{err: errMaxHold, byMaxHold: by == "", released: make(chan struct{})}
	if by != "" {
		hold.revocation.err = fmt.Errorf("%w by %q", ErrRevoked, by)
	}
	h.revocationsBegun.Add(1)
	f := hold.decide(revoked)
	h.revocationsDone.Add(1)
	hold.maybeEndContext() // whatever the fate, since the goroutine that decided it may not have got this far
	switch f {
	case lost:
		hold.reportLoss()
	case revoked:
		h.logger.Warn("a hold was revoked",
			zap.String("lock", r.Names()[0]), zap.Int64("token", r.Token()), zap.Error(hold.revocation.err))
		if hold.reportable {
			hold.reportRevocation()
		}
	}
}

// reportRevocation queues the revocation for OnLost. The caller has the mutex.
func (h *Hold) reportRevocation() {
	h.reportable = false
	h.lease.losses.addRevoked(h.lease.driver, h.request.Names(), h.revocation.err)
}

// RevocationsBegun returns a count that includes every revocation that anybody can have seen. It waits for nothing.
func (d *Driver) RevocationsBegun() uint64 { return d.revocationsBegun.Load() }

// RevocationsDone returns how many of the revocations already show in their holds. It waits for nothing.
func (d *Driver) RevocationsDone() uint64 { return d.revocationsDone.Load() }

// Revoked reports whether the hold has been revoked. It waits for nothing.
func (h *Hold) Revoked() bool { return h.fate.Load() == revoked }

func (h *Hold) outlivedMaxHold() bool { return h.Revoked() && h.revocation.byMaxHold }

// AwaitsLateRelease reports whether the hold is revoked and not yet released. It waits for nothing.
func (h *Hold) AwaitsLateRelease() bool {
	if !h.Revoked() {
		return false
	}
	select {
	case <-h.revocation.released:
		return false
	default:
		return true
	}
}

// AwaitRelease waits until a revoked hold is released. It gives up, and reports false, if ctx ends or Shutdown begins.
func (h *Hold) AwaitRelease(ctx context.Context) bool {
	select {
	case <-h.revocation.released:
		return true
	case <-ctx.Done():
	case <-h.lease.driver.draining:
	}
	return false
}
