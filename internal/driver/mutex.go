package driver

import (
	"sync"
	"time"
)

// A priority says in which queue a goroutine waits for a priorityMutex.
type priority int

const (
	forCaller     priority = iota // requests, releases, and the steps of long passes
	forLockPacket                 // apart from callers, because a renewal may be next on the packet's connection
	forClient                     // a thousand connections, which must not take turns with the one from each member
	urgent                        // whatever the lease may depend on
)

// A priorityMutex is a mutex for which urgent goroutines wait ahead of the others.
//
// A sync.Mutex serves its waiters about in order, so behind 100,000 callers a renewal would wait for 100,000 events.
// Here the goroutines that are not urgent first queue for another mutex, so that at most one from each queue waits for
// the real one. One that finds the real mutex free takes it at once, but sync.Mutex stops allowing that when a waiter has
// waited for a millisecond.
type priorityMutex struct {
	mu     sync.Mutex
	queues [urgent]sync.Mutex // each held by the goroutine of that priority that waits for mu

	// The rest is guarded by mu.
	measuring   bool
	lockedAt    time.Time
	longestHold time.Duration
}

func (m *priorityMutex) lock(p priority) {
	if p == urgent {
		m.mu.Lock()
	} else if !m.mu.TryLock() {
		m.queues[p].Lock()
		m.mu.Lock()
		m.queues[p].Unlock()
	}
	if m.measuring {
		m.lockedAt = time.Now()
	}
}

func (m *priorityMutex) unlock() {
	if m.measuring {
		m.longestHold = max(m.longestHold, time.Since(m.lockedAt))
	}
	m.mu.Unlock()
}

// takeLongestHold returns the longest time from a lock to its unlock since the last call, or zero at the first call.
func (m *priorityMutex) takeLongestHold() (longest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.measuring, longest, m.longestHold = true, m.longestHold, 0
	return longest
}
