package driver

import (
	"sync"
	"time"
)

// A priorityMutex is a mutex for which urgent goroutines wait ahead of ordinary ones.
//
// A sync.Mutex serves its waiters about in order, so behind 100,000 callers a renewal would wait for 100,000 events.
// Here the ordinary goroutines first queue for another mutex, so that at most one of them waits for the real one. An
// ordinary goroutine that finds the real one free takes it at once, but sync.Mutex stops allowing that when a waiter
// has waited for a millisecond.
type priorityMutex struct {
	mu       sync.Mutex
	ordinary sync.Mutex // held by the ordinary goroutine that waits for mu

	// The rest is guarded by mu.
	measuring   bool
	lockedAt    time.Time
	longestHold time.Duration
}

func (m *priorityMutex) lock(urgent bool) {
	if urgent {
		m.mu.Lock()
	} else if !m.mu.TryLock() {
		m.ordinary.Lock()
		m.mu.Lock()
		m.ordinary.Unlock()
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
