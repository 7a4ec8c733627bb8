package sim

import (
	"math/rand/v2"
	"time"

	"github.com/godmutex/go-dmutex/internal/grant"
)

// lowerLimits makes a few names behave as millions do. Every pass then spans many events, a view, a lapse or a release
// can fall in the middle of one, and links congest.
func (s *setup) lowerLimits(r *rand.Rand) {
	s.Limits = grant.Limits{VisitsPerEvent: pick[uint64](r, 1, 2, 5), CongestedBytes: pick(r, 0, 20, 100)}
	s.stepDelay = pick(r, s.latency/2, time.Millisecond)
}

// limitsDelay returns what the lowered limits may add to one hop of a message: a few steps and, on a congested link, the
// wait for a delayed acknowledgement.
func (s *setup) limitsDelay() time.Duration {
	delay := 3 * s.stepDelay
	if s.Limits.CongestedBytes != 0 {
		delay += 2 * time.Millisecond
	}
	return delay
}
