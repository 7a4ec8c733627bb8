package membership

import (
	"math"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/timing"
)

const never = time.Duration(math.MaxInt64)

// An environment is what all parts of a Machine share: the process's settings, the time, and the one timer.
type environment struct {
	config    Config
	keyPrefix string       // of all this process's incarnations
	lease     timing.Lease // for timers: the configured lease, or the store's cap if that is less

	now      Time
	deadline time.Duration // the earliest time for which a part has asked in this event

	counters Counters
	limiter  logging.Limiter
}

func newEnvironment(config Config) *environment {
	config.Level = max(config.Level, BaseLevel)
	return &environment{config: config, keyPrefix: newKeyPrefix(config.Rand), lease: timing.Lease(config.Settings.Lease)}
}

func (e *environment) reached(at time.Duration) bool { return e.now.Mono >= at }

func (e *environment) since(at time.Duration) time.Duration { return e.now.Mono - at }

// wakeAt asks for a Tick at the given time, unless that has been reached. Each event forgets the earlier requests, so
// a part that is still waiting asks again in its step.
func (e *environment) wakeAt(at time.Duration) {
	if !e.reached(at) {
		e.deadline = min(e.deadline, at)
	}
}

// ownsKey reports whether a key is of this process, in any incarnation.
func (e *environment) ownsKey(key string) bool { return strings.HasPrefix(key, e.keyPrefix) }

// cappedLease returns the lesser of the configured lease and a store's cap, which is zero if there is none.
func (e *environment) cappedLease(leaseCap time.Duration) timing.Lease {
	if leaseCap <= 0 {
		return timing.Lease(e.config.Settings.Lease)
	}
	return timing.Lease(min(e.config.Settings.Lease, max(leaseCap, timing.MinLease)))
}
