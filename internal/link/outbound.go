package link

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// keptBytes is the largest buffer that a drained queue keeps.
const keptBytes = 64 << 10

// outbound is the stream to one peer.
type outbound struct {
	queue              *wire.Writer // the stream from acknowledged on
	acknowledged, sent uint64
	peakBytes          int

	waitingSince time.Duration // the last sign of progress, while sent > acknowledged
	resendAt     time.Duration
	resendDelay  time.Duration

	// One round trip is timed at once. A repeat spoils the measurement: the answer might be to either copy.
	timedOffset uint64 // zero if none
	timedSince  time.Duration
	roundTrip   time.Duration // smoothed
}

func newOutbound() outbound {
	return outbound{queue: wire.NewWriter(), resendAt: never, resendDelay: minResendDelay}
}

func (o *outbound) queued() int      { return len(o.queue.Record()) }
func (o *outbound) inFlight() []byte { return o.queue.Record()[:o.sent-o.acknowledged] }
func (o *outbound) unsent() []byte   { return o.queue.Record()[o.sent-o.acknowledged:] }
func (o *outbound) canSend() bool    { return len(o.unsent()) > 0 && len(o.inFlight()) < windowBytes }

func (o *outbound) noteSent(now time.Duration, n int) {
	if o.sent == o.acknowledged {
		o.waitingSince, o.resendAt = now, now+o.resendDelay
	}
	o.sent += uint64(n)
	if o.timedOffset == 0 {
		o.timedOffset, o.timedSince = o.sent, now
	}
}

func (o *outbound) backOff(now, maxDelay time.Duration) {
	o.timedOffset = 0
	o.resendDelay = min(2*o.resendDelay, maxDelay)
	o.resendAt = now + o.resendDelay
}

// acknowledge drops the stream up to offset, and reports whether that was news.
func (o *outbound) acknowledge(now time.Duration, offset uint64, maxDelay time.Duration) bool {
	if offset <= o.acknowledged || offset > o.sent {
		return false
	}
	if o.timedOffset != 0 && offset >= o.timedOffset {
		sample := now - o.timedSince
		if o.roundTrip == 0 {
			o.roundTrip = sample
		}
		o.roundTrip += (sample - o.roundTrip) / 4
		o.resendDelay = min(max(2*o.roundTrip+ackDelay, minResendDelay), maxDelay)
		o.timedOffset = 0
	}
	o.peakBytes = max(o.peakBytes, o.queued())
	o.queue.Discard(int(offset - o.acknowledged))
	o.acknowledged = offset
	o.waitingSince, o.resendAt = now, now+o.resendDelay
	if o.sent == o.acknowledged {
		o.resendAt = never
	}
	if o.queued() == 0 && o.peakBytes > keptBytes {
		o.queue, o.peakBytes = wire.NewWriter(), 0
	}
	return true
}
