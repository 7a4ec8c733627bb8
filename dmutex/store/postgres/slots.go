package postgres

import (
	"context"
	"sync"
	"time"
)

const (
	maxConnections = 16

	// reclaimStep is what each operation that hangs without a slot adds to the wait for the next reclaim. So their
	// number and that wait both grow with the square root of an outage: to about 270 and 27 s in an hour.
	reclaimStep = 100 * time.Millisecond
)

// slots limits the store's share of the pool. Each connection that the store has, or has asked for, takes one slot.
//
// An operation is abandoned when its caller gives up. It keeps its slot, so that a slow server is not flooded. But with
// lib/pq it may never end, and any fixed number of slots would fill for good. So when none is free, the slots of
// abandoned operations are reclaimed, at a falling rate.
type slots struct {
	mu          sync.Mutex
	taken       int
	abandoned   int // taken slots whose operations are abandoned
	reclaimed   int // operations that have lost their slots since the last success, and still run
	reclaimedAt time.Time
}

func (s *slots) allFree() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken == 0
}

// take reports whether the caller got a slot.
func (s *slots) take() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.taken < maxConnections:
		s.taken++
	case s.abandoned > 0 && time.Since(s.reclaimedAt) >= time.Duration(s.reclaimed)*reclaimStep:
		s.abandoned--
		s.reclaimed++
		s.reclaimedAt = time.Now()
	default:
		return false
	}
	return true
}

func (s *slots) free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
}

// noteSuccess records that the server has answered, so what still hangs is no reason to hold back.
func (s *slots) noteSuccess() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reclaimed = 0
}

// track follows an operation that has a slot, and counts it as abandoned once ctx ends. The operation calls finish when
// it is over, and learns whether it still has a slot. Slots are alike, so it need not be the one that it started with.
func (s *slots) track(ctx context.Context) (finish func() (hasSlot bool)) {
	var isAbandoned, isFinished bool // guarded by s.mu
	stop := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !isFinished {
			isAbandoned = true
			s.abandoned++
		}
	})
	return func() bool {
		stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		isFinished = true
		switch {
		case !isAbandoned:
			return true
		case s.abandoned > 0:
			s.abandoned--
			return true
		}
		s.reclaimed = max(s.reclaimed-1, 0)
		return false
	}
}
