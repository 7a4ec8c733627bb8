package dmutex

import (
	"cmp"
	"time"
)

// A batch decides when lock messages go out. A write costs far more than any event, so they wait for goroutines that
// are about to add their own.
type batch struct {
	expected int           // goroutines that are ready to run, and will then take the lock
	since    time.Duration // when messages began to wait for those, or zero

	releasedAt time.Duration // zero if a request has come since
	looping    bool          // the latest request came straight after a release
}

const (
	maxBatchDelay = 200 * time.Microsecond // on a busy machine, those goroutines may be slow to run
	straightAfter = 20 * time.Microsecond
)

func (b *batch) noteRequest(now time.Duration) {
	b.looping = b.releasedAt != 0 && now-b.releasedAt < straightAfter
	b.releasedAt = 0
}

// ready reports whether there are messages and they should be sent now. It expects them to be.
func (b *batch) ready(now time.Duration, messages bool) bool {
	if messages && b.expected > 0 {
		if b.since = cmp.Or(b.since, now); now-b.since < maxBatchDelay {
			return false
		}
	}
	b.since = 0
	return messages
}

// sendRelease sends what a release has left to send. A caller that unlocks and locks in a loop is about to ask again,
// so another goroutine sends for it: as a rule that one runs once the caller waits, and makes one write of two. The
// others then never see the queue without this member, and none settles down on a cached grant.
func (n *Node) sendRelease() {
	n.batch.releasedAt = n.steppedAt
	if n.batch.looping && n.batch.expected == 0 && n.member.NeedsFlush() {
		n.batch.expected++
		go func() {
			n.lock()
			n.batch.expected--
			n.unlock()
		}()
	} else if n.send() {
		n.batch.releasedAt = n.now().Mono // the caller could not be back before its write was over
	}
}
