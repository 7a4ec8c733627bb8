package dmutex

import (
	"context"

	"github.com/godmutex/go-dmutex/internal/driver"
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
type Hold driver.Hold

func (h *Hold) inner() *driver.Hold { return (*driver.Hold)(h) }

// Token returns the hold's fencing token.
func (h *Hold) Token() Token { return Token(h.inner().Token()) }

// Slot returns the slot that a Semaphore has given this hold, from 0 to its size-1. For a lock it returns zero.
func (h *Hold) Slot() int { return h.inner().Slot() }

// Err returns nil while the hold is valid, which it still is while Shutdown waits for it. After that it returns
// ErrLost if the hold was lost, an error that matches both ErrLost and ErrRevoked if it was revoked, and
// context.Canceled if it was released.
//
// It reads the clock and waits for nothing, so it is right at once after a pause, however busy the node is. A hold that
// it has once called lost stays lost.
func (h *Hold) Err() error { return h.inner().Err() }

// Context returns a context that ends when the hold is lost, when the node begins to shut down, or on Release. Its
// context.Cause is then the error of Hold.Err, or ErrClosed.
//
// Each call of its Err or Done reads the clock, as Hold.Err does. A goroutine that is already blocked on the channel,
// and a context derived with WithCancel or WithTimeout, are told by a timer instead. That fires a fifth of a Lease before
// anybody else can have the lock, but a paused or starved process runs it late. So call Err on this context, or on the
// hold, just before a step that must not overlap with a successor. If that finds a loss, the derived contexts have
// ended when it returns.
func (h *Hold) Context() context.Context { return h.inner().Context() }

// Release gives the lock up, and returns the error of Hold.Err if it had been lost or revoked. A hold that was lost
// with the lease keeps this node's other goroutines out until it is released; a revoked one does not, and releasing it
// frees nobody. A second call frees nothing, and returns the same.
func (h *Hold) Release() error { return h.inner().Release() }
