package transport

import "sync/atomic"

// A pulse judges one connection's health. TCP does not: small writes to a dead peer succeed for minutes, and the kernel
// of a frozen process answers keep-alives.
//
// Every message is answered within a tick, by a heartbeat if nothing else goes back. So silence after a message means
// trouble, while a connection without messages costs no traffic. Time is counted in ticks: a message touches no clock
// or timer, and a process that wakes from a pause does not blame its peers.
type pulse struct {
	unanswered atomic.Int32 // 0, or one more than the ticks since the first message that nothing has followed
	idle       atomic.Int32 // ticks since a message went either way
	owed       atomic.Bool  // a message came, and none has gone since
	receiving  atomic.Bool  // a message is arriving or being handled, and later ones cannot be seen
}

// A verdict is what a connection needs after a tick.
type verdict int

const (
	healthy verdict = iota
	owesHeartbeat
	silent
	unused
)

// sending must come before the write, so that the answer cannot overtake it.
func (p *pulse) sending() {
	p.unanswered.CompareAndSwap(0, 1)
	p.owed.Store(false)
	p.idle.Store(0)
}

// heard records that bytes of any kind arrived.
func (p *pulse) heard() { p.unanswered.Store(0) }

func (p *pulse) beginMessage() {
	p.receiving.Store(true)
	p.idle.Store(0)
}

// gotMessage must come after the message's last byte and before its handler, whose reply then settles the debt.
func (p *pulse) gotMessage() { p.owed.Store(true) }

func (p *pulse) endMessage() { p.receiving.Store(false) }

func (p *pulse) tick() verdict {
	waited := p.unanswered.Load()
	switch {
	case waited > 0 && p.unanswered.CompareAndSwap(waited, waited+1) && waited >= silentTicks:
		return silent
	case p.idle.Add(1) >= idleTicks:
		return unused
	case p.owed.Swap(false) || p.receiving.Load():
		return owesHeartbeat
	}
	return healthy
}
