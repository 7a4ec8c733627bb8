package dmutex

import (
	"context"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A Token is a hold's fencing token: a positive number, greater than that of every earlier conflicting hold of the
// name, across failures and restarts.
//
// A process can be paused just after it has checked its hold, and write when it wakes. To be safe from that, the
// resource must remember the highest token that it has seen, and refuse any lower one.
//
// A read-modify-write must show its token at the read as well as at the write. Otherwise a late holder's write can land
// between its successor's read and write, and be lost.
type Token int64

// A Hold is a granted lock. It is safe for concurrent use.
type Hold struct {
	node    *Node
	request engine.Request

	// The rest is guarded by node.mu.
	wake    chan struct{} // while the caller waits
	context *holdContext  // made on first use
	ending  ending
	lost    bool
	shown   bool // by Mutex.Hold
}

// An ending is the first thing to end a hold's context.
type ending uint8

const (
	notEnded ending = iota
	endedByLoss
	endedByShutdown
	endedByRelease
)

var causes = [...]error{endedByLoss: ErrLost, endedByShutdown: ErrClosed, endedByRelease: context.Canceled}

// Token returns the hold's fencing token.
func (h *Hold) Token() Token { return Token(h.request.Token()) }

// Err returns nil while the hold is valid, which it still is while Shutdown waits for it. After that it returns
// ErrLost if the hold was lost, and context.Canceled if it was released. It reads the clock, so it is right at once
// after a pause.
func (h *Hold) Err() error {
	h.node.member.Check(h.node.lock()) // right at once after a pause
	defer h.node.unlock()
	switch {
	case h.lost:
		return ErrLost
	case h.request.State() == engine.Released:
		return context.Canceled
	}
	return nil
}

// Context returns a context that ends when the hold is lost, when the node begins to shut down, or on Release. Its
// context.Cause is then ErrLost, ErrClosed or context.Canceled. Its Err reads the clock, as that of the hold does.
func (h *Hold) Context() context.Context { return h.contextUnder(context.Background()) }

// Release gives the lock up, and returns ErrLost if it had been lost. A lost hold keeps this node's other goroutines
// out until it is released. A second call frees nothing, and returns the same.
func (h *Hold) Release() error { return h.release(false) }

// release is Release. A Mutex asks to recycle its hold, which happens unless a user has seen it and so may still use it.
func (h *Hold) release(recycle bool) error {
	n := h.node
	n.member.Release(n.lock(), &h.request)
	defer n.unlock()
	h.end(endedByRelease)
	lost := h.lost
	if recycle && !h.shown {
		n.spareHolds = keepSpare(n.spareHolds, h)
	}
	n.sendRelease()
	if lost {
		return ErrLost
	}
	return nil
}

func (h *Hold) end(e ending) {
	if h.ending == notEnded {
		h.ending = e
	}
	if h.context != nil {
		h.context.cancel(causes[h.ending])
	}
}

type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	node   *Node
}

// contextUnder returns the hold's context. If that is yet to be made, it also ends with parent.
func (h *Hold) contextUnder(parent context.Context) context.Context {
	fresh := &holdContext{node: h.node}
	fresh.Context, fresh.cancel = context.WithCancelCause(parent) // may call parent.Err, so not under the lock

	h.node.member.Check(h.node.lock())
	defer h.node.unlock()
	if h.context == nil {
		if h.context = fresh; h.ending != notEnded {
			h.end(h.ending)
		}
	}
	return h.context
}

// Err does not leave it to the timer to notice a lapse: after a pause, the holder may well run first.
func (c *holdContext) Err() error {
	if c.Context.Err() == nil {
		c.node.member.Check(c.node.lock())
		c.node.unlock()
	}
	return c.Context.Err()
}
