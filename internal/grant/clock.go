package grant

import "github.com/godmutex/go-dmutex/clock"

// A stamp is 37 bits of epoch followed by 26 bits of Lamport time.
const (
	timeBits = 26
	maxTime  = 1<<timeBits - 1
	maxEpoch = 1<<(63-timeBits) - 1
)

// A Clock is a Lamport clock whose time starts from zero in each epoch. Fencing tokens are its stamps.
//
// Every packet carries the sender's clock, and each grant is causally later than the conflicting release before it. So
// stamps rise along a name's holders, with nothing stored for the name. A holder that dies sends no release, but the
// view that drops it has a higher epoch than any that it knew.
type Clock struct {
	epoch uint64
	time  clock.Lamport
}

// Advance moves the clock to the start of an epoch, unless it is there or beyond already.
func (c *Clock) Advance(epoch uint64) {
	if epoch > c.epoch {
		c.epoch, c.time = epoch, clock.Lamport{}
	}
}

// Tick records a local event, and returns its Lamport time.
func (c *Clock) Tick() uint64 { return c.time.Tick() }

// Stamp returns the present as one number. The time stops at the end of its bits, so it never carries into the epoch.
func (c *Clock) Stamp() uint64 { return c.epoch<<timeBits | min(c.time.Now(), maxTime) }

// HasTokens reports whether the epoch has room for another token. Without it nothing is granted.
func (c *Clock) HasTokens() bool { return c.time.Now() < maxTime }

// DrawToken returns a fencing token. HasTokens must be true.
func (c *Clock) DrawToken() int64 {
	c.time.Tick()
	return int64(c.Stamp())
}

// RunsLow reports whether it is time to ask for a new view, which brings a new epoch.
func (c *Clock) RunsLow() bool { return c.time.Now() > maxTime/2 }

// Observe takes in the clock of a packet's sender.
func (c *Clock) Observe(p Packet) {
	if c.Advance(p.Epoch); p.Epoch == c.epoch {
		c.time.Observe(p.Time)
	}
}
