package dmutex

import (
	"context"
	"errors"
	"fmt"
)

// Do runs fn under a lock, and releases the lock when fn returns or panics, never earlier. It waits as Acquire does.
//
// The context of fn is that of the hold (see Hold.Context), and also ends with ctx. If the hold was lost, the error
// matches ErrLost as well as any that fn returned. That does not mean that fn's work was undone.
func (n *Node) Do(ctx context.Context, name string, fn func(context.Context, Token) error, opts ...Option) error {
	if fn == nil {
		return errNilFunc
	}
	hold, err := n.Acquire(ctx, name, opts...)
	if err != nil {
		return err
	}
	return withLoss(hold.run(ctx, fn))
}

// withLoss returns an error that matches both the loss of a hold and the error of its function. Either may be nil.
func withLoss(loss, err error) error {
	switch {
	case loss == nil || errors.Is(err, loss):
		return err
	case err == nil:
		return loss
	default:
		return fmt.Errorf("%w: %w", loss, err)
	}
}

// Lead makes this process the one that runs fn, whenever it can: it is Do, and campaigns again after a loss. Each run
// of fn has a greater token, and should return soon after its context ends.
//
// Lead returns ctx.Err() once ctx has ended, ErrClosed on shutdown, and otherwise fn's result if fn returns with the
// lock still valid.
func (n *Node) Lead(ctx context.Context, name string, fn func(context.Context, Token) error) error {
	if fn == nil {
		return errNilFunc
	}
	for {
		hold, err := n.Acquire(ctx, name)
		if err != nil {
			return err
		}
		loss, err := hold.run(ctx, fn)
		interruption := ctx.Err()
		if interruption == nil && errors.Is(n.Err(), ErrClosed) {
			interruption = ErrClosed
		}
		switch {
		case interruption == nil && loss != nil:
			continue
		case interruption == nil:
			return err
		case err == nil || errors.Is(err, interruption) || errors.Is(err, context.Canceled):
			return interruption
		default:
			return fmt.Errorf("%w: %w", interruption, err)
		}
	}
}

// run calls fn and releases the hold. It skips fn if the hold is revoked already, as a very short MaxHold can have it.
func (h *Hold) run(ctx context.Context, fn func(context.Context, Token) error) (loss, err error) {
	ctx, detach := h.inner().ContextUnder(ctx)
	defer detach()
	defer func() { loss = h.Release() }()
	if h.inner().Revoked() {
		return nil, nil
	}
	return nil, fn(ctx, h.Token())
}
