package link

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	// The window is how much may be sent and not yet acknowledged. Renewals share the connection, and wait behind
	// whatever is on its way. So the window shrinks when round trips grow, and grows when they do not.
	minWindowBytes   = 16 << 10
	firstWindowBytes = 32 << 10
	maxWindowBytes   = 256 << 10

	// A late acknowledgement more often means a slow connection than a loss, so at first only this much is sent again.
	firstResendBytes = 1 << 10
	minResendDelay   = 10 * time.Millisecond

	// A drained queue keeps its buffer only if that never held more than keptBytes.
	keptBytes = 32 << 10
)

// pacing has the durations that are the same for all peers.
type pacing struct {
	patience       time.Duration // before any resend, whatever the round trips to one peer suggest
	maxResendDelay time.Duration
	maxQueueDelay  time.Duration // by how much a round trip may exceed the shortest before the window shrinks
}

func newPacing(lease timing.Lease) pacing {
	return pacing{
		maxResendDelay: max(lease.LinkResend(), minResendDelay),
		maxQueueDelay:  max(lease.LinkQueueDelay(), 2*minResendDelay),
	}
}

// outbound is the stream to one peer.
type outbound struct {
	queue              *wire.Writer // the stream from acknowledged on
	acknowledged, sent uint64
	window             int
	peakBytes          int
	overflowed         bool

	waitingSince time.Duration // the last sign of progress, while sent > acknowledged
	resendAt     time.Duration
	resendDelay  time.Duration

	// If the peer acknowledges exactly the piece that was sent again, and nothing beyond it, then the original packet
	// was lost. All else that had been sent by then is taken to be lost as well.
	resentUpTo, sentAtResend, lostUpTo uint64

	// One round trip is timed at once.
	timedOffset       uint64 // zero if none
	timedSince        time.Duration
	roundTrip         time.Duration // smoothed
	shortestRoundTrip time.Duration
}

func newOutbound() outbound {
	return outbound{
		queue: wire.NewWriter(), window: firstWindowBytes,
		resendAt: never, resendDelay: minResendDelay, shortestRoundTrip: never,
	}
}

func (o *outbound) queued() int      { return len(o.queue.Record()) }
func (o *outbound) inFlight() []byte { return o.queue.Record()[:o.sent-o.acknowledged] }
func (o *outbound) unsent() []byte   { return o.queue.Record()[o.sent-o.acknowledged:] }

func (o *outbound) canSend() bool {
	return o.lostUpTo > o.acknowledged || len(o.unsent()) > 0 && len(o.inFlight()) < o.window
}

// takeLost returns the messages that are taken to be lost, which begin at acknowledged. The caller sends them again.
func (o *outbound) takeLost() []byte {
	if o.lostUpTo <= o.acknowledged {
		return nil
	}
	lost := o.queue.Record()[:o.lostUpTo-o.acknowledged]
	o.lostUpTo, o.timedOffset = 0, 0
	return lost
}

// nextResend returns when to send again, unless the peer shows progress first.
func (o *outbound) nextResend(now time.Duration, p pacing) time.Duration {
	return now + max(o.resendDelay, p.patience)
}

func (o *outbound) noteSent(now time.Duration, n int, p pacing) {
	if o.sent == o.acknowledged {
		o.waitingSince, o.resendAt = now, o.nextResend(now, p)
	}
	o.sent += uint64(n)
	if o.timedOffset == 0 {
		o.timedOffset, o.timedSince = o.sent, now
	}
}

func (o *outbound) noteResent(now time.Duration, n int, p pacing) {
	o.resentUpTo, o.sentAtResend = o.acknowledged+uint64(n), o.sent
	if o.timedOffset <= o.resentUpTo {
		o.timedOffset = 0 // the acknowledgement might be of either copy
	}
	o.resendDelay = min(2*o.resendDelay, p.maxResendDelay)
	o.resendAt = o.nextResend(now, p)
}

// acknowledge drops the stream up to offset, and reports whether that was news.
func (o *outbound) acknowledge(now time.Duration, offset uint64, p pacing) bool {
	if offset <= o.acknowledged || offset > o.sent {
		return false
	}
	if o.timedOffset != 0 && offset >= o.timedOffset {
		o.timedOffset = 0
		o.measure(now-o.timedSince, p)
	}
	if offset == o.resentUpTo {
		o.lostUpTo = o.sentAtResend
	}
	o.peakBytes = max(o.peakBytes, o.queued())
	o.queue.Discard(int(offset - o.acknowledged))
	o.acknowledged = offset
	o.waitingSince, o.resendAt = now, o.nextResend(now, p)
	if o.sent == o.acknowledged {
		o.resendAt = never
	}
	if o.queued() == 0 && o.peakBytes > keptBytes {
		o.queue, o.peakBytes = wire.NewWriter(), 0
	}
	return true
}

// measure adapts the delay before a resend, and the window, to one more round trip.
func (o *outbound) measure(sample time.Duration, p pacing) {
	if o.shortestRoundTrip == never {
		o.roundTrip = sample
	}
	o.shortestRoundTrip = min(o.shortestRoundTrip, sample)
	o.roundTrip += (sample - o.roundTrip) / 4
	o.resendDelay = min(max(2*o.roundTrip+ackDelay, minResendDelay), p.maxResendDelay)

	switch queueDelay := sample - o.shortestRoundTrip; {
	case queueDelay > p.maxQueueDelay:
		o.window = max(o.window/2, minWindowBytes)
	case queueDelay < p.maxQueueDelay/2 && len(o.unsent()) > 0:
		o.window = min(o.window+o.window/2, maxWindowBytes)
	}
}
