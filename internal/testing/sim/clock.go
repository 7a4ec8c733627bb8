package sim

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// Clock rates may differ by just under 5%.
const (
	slowestRate = 0.976
	fastestRate = 1.024
)

// wallOrigin is a day in 2030.
const wallOrigin = 1_900_000_000 * time.Second

// A clock is a process's monotonic clock.
type clock struct {
	rate    float64
	origin  time.Duration // the true time of the reading below
	reading time.Duration
	stopped bool          // the machine is suspended
	missed  time.Duration // the true length of the suspends that are over
}

func (c *clock) read(now time.Duration) time.Duration {
	if c.stopped {
		return c.reading
	}
	return c.reading + time.Duration(float64(now-c.origin)*c.rate)
}

// when returns a true time at which a running clock has just reached the reading.
func (c *clock) when(reading time.Duration) time.Duration {
	return c.origin + time.Duration(math.Ceil(float64(reading-c.reading)/c.rate)) + 1
}

func (c *clock) setStopped(now time.Duration, stopped bool) {
	if c.stopped {
		c.missed += now - c.origin
	}
	c.reading, c.origin, c.stopped = c.read(now), now, stopped
}

// time reads both of the process's clocks.
func (p *process) time() member.Time {
	return member.Time{Mono: p.clock.read(p.world.now), Wall: wallOrigin + p.world.now + p.wallOffset}
}

// atLeast and atMost bound the true length of what some member's clock measures as d.
func atLeast(d time.Duration) time.Duration { return time.Duration(float64(d)/fastestRate) - 1 }
func atMost(d time.Duration) time.Duration  { return time.Duration(float64(d)/slowestRate) + 10 }
