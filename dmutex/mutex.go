package dmutex

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A Mutex is a handle on a named lock, to be used as a sync.Mutex is. All handles of a name exclude each other, in this
// process and in the rest of the group. Goroutines may share one.
//
// If a hold is revoked, those who lock through its handle wait for its Unlock, which frees nobody else. Other handles
// of the name do not wait.
type Mutex struct {
	node *Node
	name string
	hold atomic.Pointer[Hold]
}

// Mutex returns a handle on a name. It sends nothing, and needs no closing.
func (n *Node) Mutex(name string) *Mutex { return &Mutex{node: n, name: name} }

// Lock waits for the lock, through outages too, and never returns without it: on a closed node it logs an error and
// blocks. It panics on an invalid name or a witness. LockContext returns those errors instead.
func (m *Mutex) Lock() { mustLock(m, false) }

// LockContext is Lock with the errors of Node.Acquire.
func (m *Mutex) LockContext(ctx context.Context) error { return lock(ctx, m, engine.Options{}) }

// TryLock takes the lock unless it is in use, and reports whether it did. It takes a round trip to the other members,
// or up to about a Lease if one has just died. To learn why it failed, use Node.Acquire with MaxWait(0).
func (m *Mutex) TryLock() bool { return tryLock(m, false) }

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
//
// Releasing the hold takes the place of Unlock. Never do both, since that Unlock could end another goroutine's hold.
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

func (m *Mutex) target() (*Node, string) { return m.node, m.name }

func (m *Mutex) adopt(hold *Hold, _ bool) bool {
	if m.hold.CompareAndSwap(nil, hold) {
		return true
	}
	// The handle has another hold. One of the two is revoked, or else the other was released without Unlock.
	other := m.Hold()
	return !hold.inner().Displaced() && !other.awaitsLateRelease() && m.hold.CompareAndSwap(other, hold)
}

func (m *Mutex) revokedHold() *Hold {
	if hold := m.Hold(); hold.awaitsLateRelease() {
		return hold
	}
	return nil
}
