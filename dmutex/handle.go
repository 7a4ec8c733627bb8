package dmutex

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A handle is a Mutex or an RWMutex. Its Unlock does not say which hold it ends, so a handle must take no new hold while
// it has a revoked one. The engine cannot see to that, because it lets a revoked hold keep out nobody.
type handle interface {
	target() (node *Node, name string)

	// revokedHold returns one of the handle's holds that is revoked and not yet released, or nil.
	revokedHold() *Hold

	// adopt makes a new hold the handle's, and reports false if a revocation rules that out.
	adopt(hold *Hold, shared bool) bool
}

// awaitsLateRelease reports whether there is a hold, and it is revoked and not yet released.
func (h *Hold) awaitsLateRelease() bool { return h != nil && h.inner().AwaitsLateRelease() }

// lock takes a lock through a handle. If options.Limited is set, it is a try.
func lock(ctx context.Context, h handle, options engine.Options) error {
	node, name := h.target()
	for {
		if node.driver.Revocations() > 0 {
			switch revoked := h.revokedHold(); {
			case revoked == nil:
			case options.Limited:
				return ErrBusy
			case revoked.inner().AwaitRelease(ctx):
				continue
			}
		}
		// If the wait above was given up, this returns the reason.
		hold, err := node.acquire(ctx, name, options)
		if err != nil || h.adopt(hold, options.Shared) {
			return err
		}
		hold.inner().Discard() // the caller was already in line when the revocation came
	}
}

func mustLock(h handle, shared bool) {
	err := lock(context.Background(), h, engine.Options{Shared: shared})
	if err == nil {
		return
	}
	if errors.Is(err, ErrClosed) {
		// Returning would let the caller in without the lock, and a panic would break an orderly shutdown.
		node, name := h.target()
		node.driver.Logger().Error("Lock on a closed node blocks for ever; LockContext returns ErrClosed instead",
			zap.String("lock", name))
		select {}
	}
	panic(err)
}

func tryLock(h handle, shared bool) bool {
	node, _ := h.target()
	// The timeout is long enough for a dead member to be evicted. Only a cut link, which takes longer to mend, reaches it.
	ctx, cancel := context.WithTimeout(context.Background(), node.lease.TryLockTimeout())
	defer cancel()
	err := lock(ctx, h, engine.Options{Shared: shared, Limited: true})
	if errors.Is(err, ErrInvalidName) || errors.Is(err, errWitness) {
		node.driver.Logger().Error("this try can never succeed", zap.Error(err))
	}
	return err == nil
}
