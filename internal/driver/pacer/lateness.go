package pacer

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/timing"
)

// A process recovers from one second of lateness in this many seconds.
const recoveryRatio = 4

// lateness measures how much of the recent past the process has spent waiting for a processor. It has two sources. A
// late timer shows a pause. But Go runs a timer's goroutine ahead of those that are queued, so a crowd of busy
// goroutines shows only in a probe, which goes to the back of the queue as a goroutine that reads a socket does.
type lateness struct {
	debt      time.Duration // the time lost, less what has been recovered by debtAt; at most a lease
	debtAt    time.Duration
	longest   time.Duration // of the delays that make up the debt
	probing   bool
	probeFrom time.Duration // when the latest probe began
	probeTook time.Duration // the latest that has ended
}

// note records that something which should have run at due had not run by now.
func (l *lateness) note(lease timing.Lease, due, now time.Duration) {
	if due > now || now-due < lease.NoticeableDelay() {
		return
	}
	from := max(due, l.debtAt) // a timer and a probe may have been late over the same stretch
	debt := l.debtBy(from)
	if debt == 0 {
		l.longest = 0
	}
	l.debt, l.debtAt, l.longest = min(debt+now-from, lease.Duration()), now, max(l.longest, now-due)
}

func (l *lateness) debtBy(now time.Duration) time.Duration {
	return max(l.debt-(now-l.debtAt)/recoveryRatio, 0)
}

// MaybeBeginProbe begins a probe if one is due, and reports whether it did. The driver must then queue for a processor,
// and call EndProbe when it gets one.
func (p *Pacer) MaybeBeginProbe(now time.Duration) bool {
	l := &p.lateness
	if l.probing || now-l.probeFrom < p.lease.SchedulerProbe() {
		return false
	}
	l.probing, l.probeFrom = true, now
	return true
}

// EndProbe records how long the probe has taken.
func (p *Pacer) EndProbe(now time.Duration) {
	l := &p.lateness
	l.probing, l.probeTook = false, now-l.probeFrom
	l.note(p.lease, l.probeFrom, now)
}

// QueueDelay returns how long a goroutine waits for a processor at present, and so how long a packet lies unread.
func (p *Pacer) QueueDelay(now time.Duration) time.Duration {
	l := &p.lateness
	if l.probing {
		return max(l.probeTook, now-l.probeFrom)
	}
	return l.probeTook
}

// Starved reports whether the process has lately run so late that this alone can have cost it its lease, and if so the
// longest of its delays. A timer or a probe that is still overdue counts too.
func (p *Pacer) Starved(now time.Duration) (longest time.Duration, starved bool) {
	l, due := p.lateness, p.timerAt
	if l.probing {
		due = min(due, l.probeFrom)
	}
	l.note(p.lease, due, now)
	return l.longest, l.debtBy(now) >= p.lease.Starvation()
}
