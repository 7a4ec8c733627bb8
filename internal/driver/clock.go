package driver

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// A clock reads the monotonic clock and the wall clock together.
type clock struct{ origin time.Time }

func newClock() clock { return clock{origin: time.Now()} }

func (c clock) now() member.Time {
	now := time.Now()
	return member.Time{Mono: now.Sub(c.origin), Wall: time.Duration(now.UnixNano())}
}
