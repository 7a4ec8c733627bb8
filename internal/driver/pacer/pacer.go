// Package pacer makes the decisions of a member's driver: when the timer fires, how a long pass over the names shares
// the member with other events, when lock messages go out, and in which order packets are sent.
//
// It is passive, so the simulator runs the same decisions as package driver. Either of them ends each event so:
//
//  1. Collect, to move lock messages to the Outbox, unless Outbox.WritingLocks.
//  2. NextTimer, and set the timer if that says so. When the timer fires, call Tick.
//  3. Outbox.Take, send that batch, and Outbox.Done, until Take returns nil. Other events may happen while it sends.
package pacer

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/timing"
)

const (
	// Resetting the timer is costly, so we skip it when the deadline has moved later by at most timerSlack. Firing
	// early is harmless.
	timerSlack = 20 * time.Millisecond

	// While the member has steps left, its deadline is always past, and so hides when a renewal is due. The timer then
	// fires at this interval, which is the most by which a renewal is late.
	tickWhileStepping = time.Millisecond
)

// A Machine is what a Pacer needs of a *member.Member.
type Machine interface {
	Deadline() time.Duration
	Tick(member.Time)
	NeedsFlush() bool
	Flush()
}

// A Pacer decides for one member. It is not safe for concurrent use.
type Pacer struct {
	machine Machine
	lease   timing.Lease

	timerAt  time.Duration // member.Never unless the timer is set
	stepping bool          // the driver is calling Step
	batching batching
	lateness lateness
}

// New returns a pacer whose timer is not set.
func New(machine Machine, lease timing.Lease) *Pacer {
	return &Pacer{machine: machine, lease: lease, timerAt: member.Never}
}

// TimerAt returns when the timer is to fire, or member.Never.
func (p *Pacer) TimerAt() time.Duration { return p.timerAt }

// NextTimer reports whether the timer must be set anew, to TimerAt.
func (p *Pacer) NextTimer(now time.Duration) bool {
	if p.timerAt <= now {
		return false // it has fired or is about to, and Tick will find out how late
	}
	earliest := now
	if p.stepping {
		earliest += tickWhileStepping
	}
	deadline, slack := max(p.machine.Deadline(), earliest), timerSlack
	if backstop := p.batching.backstopAt; now < backstop && backstop <= deadline {
		deadline = backstop
		if !p.stepping { // during a pass the timer has to fire, for the sake of renewals
			slack = 0
		}
	}
	if deadline >= p.timerAt && deadline-p.timerAt <= slack {
		return false
	}
	p.timerAt = deadline
	return true
}

// TimerOverdue reports whether the timer's goroutine is noticeably late. The driver asks after each packet, and if so
// calls Tick without waiting for it. On a busy host every goroutine that gets a turn is then a chance to renew.
func (p *Pacer) TimerOverdue(now time.Duration) bool {
	return p.timerAt <= now-p.lease.NoticeableDelay()
}

// Tick handles the firing of the timer, which should wait for no lock work. If it returns true, the member has begun a
// long pass, and the driver must call Step until that returns false, each time taking its turn with the callers.
func (p *Pacer) Tick(now member.Time) (startStepping bool) {
	p.lateness.note(p.lease, p.timerAt, now.Mono)
	p.timerAt = member.Never
	p.machine.Tick(now)
	if p.stepping || p.machine.Deadline() > now.Mono {
		return false
	}
	p.stepping = true
	return true
}

// Step has the member do one step of a long pass, and reports whether more are left.
func (p *Pacer) Step(now member.Time) (more bool) {
	p.machine.Tick(now)
	p.stepping = p.machine.Deadline() <= now.Mono
	return p.stepping
}
