package driver

import "context"

// A holdContext is the context of a hold. Its Err and Done read the clock, and do not leave it to a timer to notice a
// loss: after a pause, or on a starved process, the holder may well run before any timer does.
//
// Package context recognises the embedded context as one of its own, so cancelling it cancels the contexts derived from
// it before the cancel returns. Their own Err and Done never call ours, so they cannot read the clock.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold

	enclosing      *holdContext // of the hold under whose context this one was taken, or nil
	previous, next *holdContext // in the list of the hold's lease
}

// enclosingKey is the key for which a holdContext's value is itself.
type enclosingKey struct{}

// Context returns a context that ends when the hold is lost or released, or the member begins to shut down.
func (h *Hold) Context() context.Context {
	if c := h.context.Load(); c != nil {
		return c
	}
	return h.makeContext(context.Background())
}

// ContextUnder makes the hold's context, which must not exist yet, so that it also ends with parent. The caller must
// call detach once it has released the hold.
func (h *Hold) ContextUnder(parent context.Context) (ctx context.Context, detach context.CancelFunc) {
	// Cancelling a context calls methods of its parent, which may be the user's and may block. With a context of the
	// standard library in between, only detach calls them, and the goroutine that tells all the holders never does.
	buffer, detach := context.WithCancel(parent)
	return h.makeContext(buffer), detach
}

func (h *Hold) makeContext(parent context.Context) *holdContext {
	c := &holdContext{hold: h}
	c.enclosing, _ = parent.Value(enclosingKey{}).(*holdContext)
	c.Context, c.cancel = context.WithCancelCause(parent)
	h.lease.add(c) // first, as another goroutine may wait on the context from the moment that the hold has it
	if !h.context.CompareAndSwap(nil, c) {
		h.lease.remove(c)
		return h.context.Load()
	}
	h.maybeEndContext()
	return c
}

// contextCause returns why the hold's context must end, or nil. It reads no clock.
func (h *Hold) contextCause() error {
	interruption := h.lease.interruption.Load()
	if interruption == byLoss {
		h.decide(lost) // so that Release agrees with the context
	}
	switch fate := h.fate.Load(); {
	case fate == released:
		return context.Canceled
	case fate == revoked:
		return h.revocation.Load().err
	case interruption == byShutdown || fate == releasedDuringShutdown:
		return ErrClosed
	case fate == lost:
		return ErrLost
	}
	return nil
}

func (h *Hold) maybeEndContext() {
	c := h.context.Load()
	if c == nil {
		return
	}
	if cause := h.contextCause(); cause != nil {
		c.cancel(cause)
		h.lease.remove(c)
	}
}

// check checks this hold and those that enclose it, whose loss ends this context through its parent.
func (c *holdContext) check() {
	for ; c != nil; c = c.enclosing {
		c.hold.check()
	}
}

func (c *holdContext) Err() error {
	c.check()
	err := c.Context.Err()
	if err != nil {
		c.cancel(nil) // this changes nothing, but waits for a goroutine that is still ending the derived contexts
	}
	return err
}

func (c *holdContext) Done() <-chan struct{} {
	c.check()
	return c.Context.Done()
}

func (c *holdContext) Value(key any) any {
	if key == (enclosingKey{}) {
		return c
	}
	return c.Context.Value(key)
}
