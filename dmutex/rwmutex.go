package dmutex

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// An RWMutex is a handle on a named lock, to be used as a sync.RWMutex is: any number of readers in the whole group,
// or one writer. A Mutex of the same name is a writer.
//
// No writer starves. A waiting writer stops new readers on its own node at once, and on the others as soon as its own
// node's readers have left. So a goroutine must not take a second read lock while it has one.
//
// After a revocation, readers and writers alike who lock through the same handle wait, as with a Mutex. Each reader has
// a hold of its own, and RUnlock releases a revoked one first, so it never leaves another reader without the lock.
type RWMutex struct {
	writer Mutex

	// RUnlock does not say whose hold it ends, and need not. Those of one name on one node are lost together, and no
	// new one starts until the lost ones are released. Revoked ones are released first, so that the valid ones go on
	// covering whoever is still inside.
	mu          sync.Mutex
	readers     []*Hold
	revoked     []*Hold
	revocations uint64 // the node's count when readers was last searched for revoked holds
}

// RWMutex returns a handle on a name. It sends nothing, and needs no closing.
func (n *Node) RWMutex(name string) *RWMutex { return &RWMutex{writer: Mutex{node: n, name: name}} }

// Lock is Mutex.Lock.
func (rw *RWMutex) Lock() { mustLock(rw, false) }

// LockContext is Mutex.LockContext.
func (rw *RWMutex) LockContext(ctx context.Context) error { return lock(ctx, rw, engine.Options{}) }

// TryLock is Mutex.TryLock.
func (rw *RWMutex) TryLock() bool { return tryLock(rw, false) }

// Unlock is Mutex.Unlock.
func (rw *RWMutex) Unlock() { rw.writer.Unlock() }

// Hold returns the writer's hold or, between RLock and RUnlock, one that lasts until this handle's last RUnlock
// unless it is revoked. At other times it returns nil.
//
// The readers share that hold, so end a read lock only with RUnlock, and never with the hold's Release.
func (rw *RWMutex) Hold() *Hold {
	rw.mu.Lock()
	defer rw.mu.Unlock()
	if len(rw.readers) > 0 {
		return rw.readers[0]
	}
	if len(rw.revoked) > 0 {
		return rw.revoked[0]
	}
	return rw.writer.Hold()
}

// RLock is Lock for a reader.
func (rw *RWMutex) RLock() { mustLock(rw, true) }

// RLockContext is LockContext for a reader.
func (rw *RWMutex) RLockContext(ctx context.Context) error {
	return lock(ctx, rw, engine.Options{Shared: true})
}

// TryRLock is TryLock for a reader. It fails if a writer has the lock, or has stopped new readers.
func (rw *RWMutex) TryRLock() bool { return tryLock(rw, true) }

// RUnlock releases one read lock that was taken through this handle. It panics if there is none.
func (rw *RWMutex) RUnlock() {
	rw.mu.Lock()
	holds := &rw.readers
	rw.findRevoked()
	if len(rw.revoked) > 0 {
		holds = &rw.revoked
	}
	last := len(*holds) - 1
	if last < 0 {
		rw.mu.Unlock()
		panic(fmt.Sprintf("dmutex: RUnlock of %q, which is not locked for reading through this handle", rw.writer.name))
	}
	hold := (*holds)[last]
	*holds = slices.Delete(*holds, last, last+1)
	rw.mu.Unlock()
	_ = hold.Release()
}

// RLocker returns a sync.Locker whose Lock and Unlock are RLock and RUnlock.
func (rw *RWMutex) RLocker() sync.Locker { return (*readLocker)(rw) }

func (rw *RWMutex) target() (*Node, string) { return rw.writer.target() }

func (rw *RWMutex) adopt(hold *Hold, shared bool) bool {
	rw.mu.Lock()
	defer rw.mu.Unlock()
	// The new hold is checked second, so that findRevoked has not counted a revocation that it may yet suffer.
	if rw.firstRevoked() != nil || hold.inner().Displaced() {
		return false
	}
	if !shared {
		return rw.writer.adopt(hold, shared)
	}
	rw.readers = append(rw.readers, hold)
	return true
}

func (rw *RWMutex) revokedHold() *Hold {
	rw.mu.Lock()
	defer rw.mu.Unlock()
	return rw.firstRevoked()
}

// firstRevoked is revokedHold for a caller that has rw.mu.
func (rw *RWMutex) firstRevoked() *Hold {
	rw.findRevoked()
	if rw.revocations == 0 {
		return nil
	}
	if at := slices.IndexFunc(rw.revoked, (*Hold).awaitsLateRelease); at >= 0 {
		return rw.revoked[at]
	}
	return rw.writer.revokedHold()
}

// findRevoked moves the revoked holds from readers to revoked. It looks only if the node has had a revocation since it
// last did, because there may be very many readers. The caller has rw.mu.
func (rw *RWMutex) findRevoked() {
	revocations := rw.writer.node.driver.Revocations()
	if revocations == rw.revocations {
		return
	}
	rw.revocations = revocations
	rw.readers = slices.DeleteFunc(rw.readers, func(hold *Hold) bool {
		revoked := hold.inner().Displaced()
		if revoked {
			rw.revoked = append(rw.revoked, hold)
		}
		return revoked
	})
}

type readLocker RWMutex

func (r *readLocker) Lock()   { (*RWMutex)(r).RLock() }
func (r *readLocker) Unlock() { (*RWMutex)(r).RUnlock() }
