package pacer

import "time"

const (
	// On a busy machine an expected caller may be slow to run. Events after this long no longer wait for it.
	maxBatchDelay = 200 * time.Microsecond

	// A caller is taken to lock in a loop once loopLength requests in a row have each come within loopGap of a release.
	// A few locks back to back are no loop, and their last release should not be late.
	loopGap    = 20 * time.Microsecond
	loopLength = 8

	// The timer sends the last release of a loop after at most backstopDelay. In an idle process Go's timers are no
	// finer than this anyway.
	backstopDelay = time.Millisecond
)

// batching decides when lock messages go out. A write to a socket costs far more than any event, so the messages wait
// for callers that are about to add their own.
type batching struct {
	expected int // callers that are ready to run, and will then bring an event

	delaying     bool // messages wait for those callers
	delayedSince time.Duration

	released      bool // no request has come since the latest release
	releasedAt    time.Duration
	quickRequests int // requests in a row that came within loopGap of a release, up to loopLength

	awaitRequestUntil time.Duration // when the latest release stops waiting for the next request

	// backstopAt is when the timer fires in case that request never comes. A timer that fires, or is set to an earlier
	// time, wakes a thread. So while the loop goes on, backstopAt is only put off, and only when it has come close.
	backstopAt time.Duration
}

// ExpectCaller says that a caller has been woken. The driver must later call CallerArrived in that caller's event.
func (p *Pacer) ExpectCaller() { p.batching.expected++ }

// CallerArrived undoes one ExpectCaller.
func (p *Pacer) CallerArrived() { p.batching.expected-- }

// NoteRequest says that a caller has asked for a lock.
func (p *Pacer) NoteRequest(now time.Duration) {
	b := &p.batching
	if b.released && now-b.releasedAt < loopGap {
		b.quickRequests = min(b.quickRequests+1, loopLength)
	} else {
		b.quickRequests = 0
	}
	b.released = false
}

// NoteRelease says that a caller has released a lock, and is free to ask again from now on.
//
// The messages of a caller that locks in a loop wait for its next request, and then one write does for both. The other
// members also never see the queue without this member, so none of them settles down on a cached grant. When the loop
// has ended, the timer sends them. A goroutine would do that sooner, but starting it wakes a thread for every lock.
func (p *Pacer) NoteRelease(now time.Duration) {
	if b := &p.batching; b.released {
		b.quickRequests = 0 // no request followed the last release, so the loop is over
	}
	p.NoteReleaseSent(now)
}

// NoteReleaseSent says that the caller of the latest release has spent the time since on a write. It could not ask
// again before that was over, so the gap to its next request counts from now.
func (p *Pacer) NoteReleaseSent(now time.Duration) {
	b := &p.batching
	b.released, b.releasedAt = true, now
	if b.quickRequests == loopLength && p.machine.NeedsFlush() {
		b.awaitRequestUntil = now + maxBatchDelay
		if b.backstopAt < now+backstopDelay/2 {
			b.backstopAt = now + backstopDelay
		}
	}
}

// Collect has the member send its queued lock messages, unless they should wait for an expected caller.
func (p *Pacer) Collect(now time.Duration) {
	b := &p.batching
	if !p.machine.NeedsFlush() {
		b.delaying = false
		return
	}
	if !b.delaying {
		b.delayedSince = now
	}
	expecting := b.expected > 0 || b.released && now < b.awaitRequestUntil
	if b.delaying = expecting && now-b.delayedSince < maxBatchDelay; !b.delaying {
		p.machine.Flush()
	}
}
