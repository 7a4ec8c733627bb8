// Package clock orders events across processes without a shared time.
//
// Each process keeps a [Lamport] clock, stamps what it sends with Tick, and passes the stamp of what it receives to
// Observe. If one event could have caused another, the first then has the smaller time.
package clock

import "sync/atomic"

// Lamport is a logical clock. The zero value is ready, at time zero. It is safe for concurrent use, and must not be
// copied after first use.
//
// Time never goes back: at [math.MaxUint64], which only an absurd observed time can reach, the clock stops.
type Lamport struct {
	time atomic.Uint64
}

// Now returns the time of the latest event.
func (c *Lamport) Now() uint64 { return c.time.Load() }

// Tick records a local event, such as sending a message, and returns its time.
func (c *Lamport) Tick() uint64 { return c.Observe(0) }

// Observe records the receipt of a message stamped t, and returns the time of the receipt: max(Now, t) + 1.
func (c *Lamport) Observe(t uint64) uint64 {
	for {
		own := c.time.Load()
		latest := max(own, t)
		next := max(latest, latest+1) // stops where it would wrap
		if c.time.CompareAndSwap(own, next) {
			return next
		}
	}
}
