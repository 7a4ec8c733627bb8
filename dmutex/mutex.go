package dmutex

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A Mutex is a handle on a named lock, to be used as a sync.Mutex is. All handles of a name exclude each other, in this
// process and in the rest of the group. Goroutines may share one.
type Mutex struct {
	node *Node
	name string
	hold atomic.Pointer[Hold]
}

// Mutex returns a handle on a name. It sends nothing, and needs no closing.
func (n *Node) Mutex(name string) *Mutex { return &Mutex{node: n, name: name} }

// Lock waits for the lock, through outages too, and never returns without it: on a closed node it logs an error and
// blocks. It panics on an invalid name or a witness. LockContext returns those errors instead.
func (m *Mutex) Lock() { m.hold.Store(m.mustAcquire(false)) }

// LockContext is Lock with the errors of Node.Acquire.
func (m *Mutex) LockContext(ctx context.Context) error {
	hold, err := m.node.acquire(ctx, m.name, engine.Options{})
	if err == nil {
		m.hold.Store(hold)
	}
	return err
}

// TryLock takes the lock unless it is in use, and reports whether it did. It takes a round trip to the other members,
// or about a Lease if one has just died. To learn why it failed, use Node.Acquire with MaxWait(0).
func (m *Mutex) TryLock() bool {
	hold := m.try(false)
	if hold != nil {
		m.hold.Store(hold)
	}
	return hold != nil
}

// Unlock releases the lock that was taken through this handle, from any goroutine. It panics if there is none.
// Config.OnLost hears if the lock had been lost, and so does whoever asks Hold.
func (m *Mutex) Unlock() {
	hold := m.hold.Swap(nil)
	if hold == nil {
		panic(fmt.Sprintf("dmutex: Unlock of %q, which is not locked through this handle", m.name))
	}
	hold.inner().Discard()
}

// Hold returns the hold between Lock and Unlock, for its token and to learn of a loss. At other times it returns nil.
func (m *Mutex) Hold() *Hold {
	for {
		hold := m.hold.Load()
		if hold == nil {
			return nil
		}
		// If the hold is still this handle's once it is pinned, no concurrent Unlock can have passed it on for reuse.
		if hold.inner().Pin(); m.hold.Load() == hold {
			return hold
		}
	}
}

func (m *Mutex) mustAcquire(shared bool) *Hold {
	hold, err := m.node.acquire(context.Background(), m.name, engine.Options{Shared: shared})
	if err == nil {
		return hold
	}
	if errors.Is(err, ErrClosed) {
		// Returning would let the caller in without the lock, and a panic would break an orderly shutdown.
		m.node.driver.Logger().Error("Lock on a closed node blocks for ever; LockContext returns ErrClosed instead",
			zap.String("lock", m.name))
		select {}
	}
	panic(err)
}

func (m *Mutex) try(shared bool) *Hold {
	// The timeout is long enough for a dead member to be evicted. Only a cut link, which takes longer to mend, reaches it.
	ctx, cancel := context.WithTimeout(context.Background(), m.node.lease.TryLockTimeout())
	defer cancel()
	hold, err := m.node.acquire(ctx, m.name, engine.Options{Shared: shared, Limited: true})
	if errors.Is(err, ErrInvalidName) || errors.Is(err, errWitness) {
		m.node.driver.Logger().Error("this try can never succeed", zap.Error(err))
	}
	return hold
}
