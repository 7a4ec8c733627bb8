package pacer

import "time"

const (
	// On a busy machine an expected caller may be slow to run. Events after this long no longer wait for it.
	maxBatchDelay = 200 * time.Microsecond

	// A request that comes this soon after a release is taken to come from a caller that locks in a loop.
	loopGap = 20 * time.Microsecond
)

// batching decides when lock messages go out. A write to a socket costs far more than any event, so the messages wait
// for callers that are about to add their own.
type batching struct {
	expected int // callers that are ready to run, and will then bring an event

	delaying     bool // messages wait for those callers
	delayedSince time.Duration

	released   bool // no request has come since the latest release
	releasedAt time.Duration
	looping    bool // the latest request came within loopGap of a release
}

// ExpectCaller says that a caller has been woken. The driver must later call CallerArrived in that caller's event.
func (p *Pacer) ExpectCaller() { p.batching.expected++ }

// CallerArrived undoes one ExpectCaller.
func (p *Pacer) CallerArrived() { p.batching.expected-- }

// NoteRequest says that a caller has asked for a lock.
func (p *Pacer) NoteRequest(now time.Duration) {
	b := &p.batching
	b.looping = b.released && now-b.releasedAt < loopGap
	b.released = false
}

// NoteRelease says that a caller has released a lock, and is free to ask again from now on.
func (p *Pacer) NoteRelease(now time.Duration) {
	p.batching.released, p.batching.releasedAt = true, now
}

// ShouldDelayRelease reports whether the messages of a release should wait for the caller's next request. A caller that
// locks in a loop is about to make one, and then one write does for both. The other members also never see the queue
// without this member, so none of them settles down on a cached grant.
//
// The driver then expects a caller, and itself arrives as that caller in case no request comes.
func (p *Pacer) ShouldDelayRelease() bool {
	return p.batching.looping && p.batching.expected == 0 && p.machine.NeedsFlush()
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
	if b.delaying = b.expected > 0 && now-b.delayedSince < maxBatchDelay; !b.delaying {
		p.machine.Flush()
	}
}
