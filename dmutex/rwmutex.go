package dmutex

import (
	"context"
	"fmt"
	"sync"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// An RWMutex is a handle on a named lock, to be used as a sync.RWMutex is: any number of readers in the whole group,
// or one writer. A Mutex of the same name is a writer.
//
// No writer starves. A waiting writer stops new readers on its own node at once, and on the others as soon as its own
// node's readers have left. So a goroutine must not take a second read lock while it has one.
type RWMutex struct {
	writer Mutex

	// RUnlock does not say whose hold it ends, and need not: those of one name on one node are lost together, and no
	// new one starts until the lost ones are released.
	mu      sync.Mutex
	readers []*Hold
}

// RWMutex returns a handle on a name. It sends nothing, and needs no closing.
func (n *Node) RWMutex(name string) *RWMutex { return &RWMutex{writer: Mutex{node: n, name: name}} }

// Lock is Mutex.Lock.
func (rw *RWMutex) Lock() { rw.writer.Lock() }

// LockContext is Mutex.LockContext.
func (rw *RWMutex) LockContext(ctx context.Context) error { return rw.writer.LockContext(ctx) }

// TryLock is Mutex.TryLock.
func (rw *RWMutex) TryLock() bool { return rw.writer.TryLock() }

// Unlock is Mutex.Unlock.
func (rw *RWMutex) Unlock() { rw.writer.Unlock() }

// Hold returns the writer's hold or, between RLock and RUnlock, one that lasts until this handle's last RUnlock.
// At other times it returns nil.
func (rw *RWMutex) Hold() *Hold {
	rw.mu.Lock()
	defer rw.mu.Unlock()
	if len(rw.readers) > 0 {
		return rw.readers[0]
	}
	return rw.writer.Hold()
}

// RLock is Lock for a reader.
func (rw *RWMutex) RLock() { rw.addReader(rw.writer.mustAcquire(true)) }

// RLockContext is LockContext for a reader.
func (rw *RWMutex) RLockContext(ctx context.Context) error {
	hold, err := rw.writer.node.acquire(ctx, rw.writer.name, engine.Options{Shared: true})
	rw.addReader(hold)
	return err
}

// TryRLock is TryLock for a reader. It fails if a writer has the lock, or has stopped new readers.
func (rw *RWMutex) TryRLock() bool { return rw.addReader(rw.writer.try(true)) }

// RUnlock releases one read lock that was taken through this handle. It panics if there is none.
func (rw *RWMutex) RUnlock() {
	rw.mu.Lock()
	last := len(rw.readers) - 1
	if last < 0 {
		rw.mu.Unlock()
		panic(fmt.Sprintf("dmutex: RUnlock of %q, which is not locked for reading through this handle", rw.writer.name))
	}
	hold := rw.readers[last]
	rw.readers[last], rw.readers = nil, rw.readers[:last]
	rw.mu.Unlock()
	_ = hold.Release()
}

// RLocker returns a sync.Locker whose Lock and Unlock are RLock and RUnlock.
func (rw *RWMutex) RLocker() sync.Locker { return (*readLocker)(rw) }

func (rw *RWMutex) addReader(hold *Hold) bool {
	if hold == nil {
		return false
	}
	rw.mu.Lock()
	defer rw.mu.Unlock()
	rw.readers = append(rw.readers, hold)
	return true
}

type readLocker RWMutex

func (r *readLocker) Lock()   { (*RWMutex)(r).RLock() }
func (r *readLocker) Unlock() { (*RWMutex)(r).RUnlock() }
