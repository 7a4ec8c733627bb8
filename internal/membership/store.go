package membership

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// A storeClient numbers the calls of all parts, and knows how the store is doing.
type storeClient struct {
	*environment
	send func(storecall.Call)

	lastCallID uint64 // IDs rise, so a call with a higher one began after this moment
	err        error  // why the last call failed, until one succeeds

	hasAnswered bool
	answeredAt  time.Duration // of the last answer
	firstCallAt time.Duration
}

func (s *storeClient) call(c storecall.Call) (id uint64) {
	if s.lastCallID == 0 {
		s.firstCallAt = s.now.Mono
	}
	s.lastCallID++
	c.ID, c.Timeout = s.lastCallID, s.lease.StoreTimeout()
	s.send(c)
	return c.ID
}

// answered reports whether the store gave a definite answer. After any other outcome a write may still take effect.
func answered(result storecall.Result) bool {
	return result.Err == nil || errors.Is(result.Err, store.ErrConflict)
}

func (s *storeClient) noteOutcome(result storecall.Result) {
	if answered(result) {
		s.err, s.hasAnswered, s.answeredAt = nil, true, s.now.Mono
		if result.LeaseCap > 0 {
			s.lease = s.cappedLease(result.LeaseCap)
		}
		return
	}
	s.err = result.Err

	// A new embedded store refuses calls until all voters run, and then for a lease. That is no cause for a warning.
	if !s.hasAnswered && s.since(s.firstCallAt) < s.lease.JoinPatience() {
		if s.limiter.Allow(s.now.Mono, "starting") {
			s.config.Logger.Info("waiting for the store", zap.Error(s.err))
		}
	} else if s.limiter.Allow(s.now.Mono, "store") {
		s.config.Logger.Warn("store call failed", zap.Error(s.err))
	}
}
