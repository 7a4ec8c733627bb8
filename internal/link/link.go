// Package link delivers messages in order and exactly once between members, over a transport that loses, repeats and
// reorders. A Link lasts for one view or one term.
//
// Each direction is a stream of whole messages, numbered by byte as in TCP. A packet carries a piece of the stream and
// acknowledges the other direction, so that a busy link sends no packet for an acknowledgement alone.
package link

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// These limit the bytes that are queued for one peer, and rise in this order.
const (
	bulkBytes      = 64 << 10  // not yet sent; above it a pass over many names waits, so that requests can get by
	congestedBytes = 512 << 10 // above it no new request should start
	overflowBytes  = 256 << 20 // above it the link gives up
)

const (
	// The receiver handles a packet in one event, under the mutex that renewals need. A larger packet makes that event
	// likely to outlast its time slice, and it then keeps the mutex while it queues for a processor. Only a packet that
	// fills a gap costs more, as those that came early are delivered with it: see maxEarlyBytes.
	maxPacketBytes = 4 << 10

	ackDelay = 2 * time.Millisecond // how long an acknowledgement waits for a message to travel with

	never = time.Duration(math.MaxInt64)
)

// A Host takes a Link's output. Its methods may call Send, and keep none of the bytes that they are given.
type Host interface {
	Transmit(to int, p Packet)

	// Deliver returns an error if it cannot make sense of the message.
	Deliver(from int, message []byte) error

	// Resent says that a peer has acknowledged nothing for the given time.
	Resent(to int, silence time.Duration)
}

// Config describes one member's end.
type Config struct {
	Self  int // the member's own number
	Lease timing.Lease

	// CongestedBytes is how much may be queued for a peer before it counts as congested. Zero means 512 KiB.
	CongestedBytes int

	// Patience, unless it is nil, returns how long acknowledgements are known to take at present.
	Patience func() time.Duration
}

// A Link is one member's end of its links to all the others. Members are known by numbers that the Host chooses.
type Link struct {
	host     Host
	self     int
	lease    timing.Lease
	patience func() time.Duration
	reader   *wire.Reader
	own      loopback

	congestedBytes int
	basePacing     pacing // without patience

	peers     map[int]*peer // each made when it is first used
	unflushed []*peer       // may have something to transmit at once
	timed     []*peer       // may have a timer running
	congested []int
	deadline  time.Duration
	broken    bool
}

type peer struct {
	member           int
	out              outbound
	in               inbound
	unflushed, timed bool // on the Link's list of that name
}

// New returns a link that has no peers yet.
func New(host Host, config Config) *Link {
	return &Link{
		host: host, self: config.Self, lease: config.Lease, patience: config.Patience,
		reader: wire.NewReader(nil), own: newLoopback(), basePacing: newPacing(config.Lease),
		congestedBytes: cmp.Or(config.CongestedBytes, congestedBytes), peers: map[int]*peer{}, deadline: never,
	}
}

// pacing holds back resends where answers are slow for a crowd, because a crowd's resends would make them slower still.
func (l *Link) pacing() pacing {
	p := l.basePacing
	p.patience = l.lease.CrowdPatience(len(l.peers))
	if l.patience != nil {
		p.patience = max(p.patience, l.patience())
	}
	return p
}

func (l *Link) peer(member int) *peer {
	p := l.peers[member]
	if p == nil {
		p = &peer{member: member, out: newOutbound(), in: inbound{ackAt: never}}
		l.peers[member] = p
	}
	return p
}

// Forget drops all that concerns a member which has left. Its number must not be used again.
func (l *Link) Forget(member int) {
	if p := l.peers[member]; p != nil {
		l.noteQueued(member, p.out.queued(), 0)
		p.out, p.in = newOutbound(), inbound{ackAt: never} // it may still be on unflushed or timed
		delete(l.peers, member)
	}
}

// Send queues a message until the next Flush or, if it is to this member, until DeliverOwn.
func (l *Link) Send(to int, message []byte) {
	if to == l.self {
		l.own.add(message)
		return
	}
	p := l.peer(to)
	before := p.out.queued()
	// Once one message is dropped all later ones are, so that what arrives is still a prefix of what was sent.
	if p.out.overflowed = p.out.overflowed || before > overflowBytes; p.out.overflowed {
		l.broken = true
		return
	}
	p.out.queue.Bytes(message)
	l.noteQueued(to, before, p.out.queued())
	l.markUnflushed(p)
}

// DeliverOwn delivers what this member has sent to itself, and reports whether there was anything.
func (l *Link) DeliverOwn() bool {
	return l.own.drain(func(message []byte) {
		l.broken = l.host.Deliver(l.self, message) != nil || l.broken
	})
}

// Receive delivers whatever a packet makes deliverable. If a message makes no sense, it returns the error and delivers
// nothing more from that peer: the algorithms cannot cope with a gap. The link is then Broken.
func (l *Link) Receive(now time.Duration, from int, packet Packet) error {
	p := l.peer(from)
	before := p.out.queued()
	if p.out.acknowledge(now, packet.Received, l.pacing()) {
		l.noteQueued(from, before, p.out.queued())
		l.schedule(p)
		if p.out.canSend() {
			l.markUnflushed(p)
		}
	}
	if len(packet.Messages) == 0 {
		return nil
	}

	p.in.ackAt = min(p.in.ackAt, now+ackDelay)
	l.schedule(p)
	var err error
	for fresh := p.in.accept(packet); fresh != nil; fresh = p.in.next() {
		if !p.in.garbled {
			err = l.deliver(from, fresh)
			p.in.garbled, l.broken = err != nil, l.broken || err != nil
		}
	}
	if p.in.owesPromptAck() {
		l.markUnflushed(p)
	}
	return err
}

func (l *Link) deliver(from int, messages []byte) error {
	for l.reader.Reset(messages); l.reader.More(); {
		message := l.reader.Bytes()
		if err := l.reader.Err(); err != nil {
			return err
		}
		if err := l.host.Deliver(from, message); err != nil {
			return err
		}
	}
	return nil
}

// NeedsFlush reports whether Flush has anything to do.
func (l *Link) NeedsFlush() bool { return len(l.unflushed) > 0 }

// Flush transmits what has been queued, as far as the window allows, in as few packets as possible.
func (l *Link) Flush(now time.Duration) {
	for _, p := range l.unflushed {
		p.unflushed = false
		l.transmitAll(p, p.out.acknowledged, p.out.takeLost())
		for p.out.canSend() {
			offset := p.out.sent
			piece := l.cut(p.out.unsent(), maxPacketBytes)
			p.out.noteSent(now, len(piece), l.pacing())
			l.transmit(p, offset, piece)
		}
		if p.in.owesPromptAck() {
			l.transmit(p, 0, nil)
		}
		l.schedule(p)
	}
	l.unflushed = l.unflushed[:0]
}

// Deadline returns a time no later than when Tick is next needed.
func (l *Link) Deadline() time.Duration { return l.deadline }

// Tick sends the acknowledgements and repeats that are due.
func (l *Link) Tick(now time.Duration) {
	timed := l.timed
	l.timed, l.deadline = timed[:0], never
	for _, p := range timed {
		if now >= p.out.resendAt {
			piece := l.cut(p.out.inFlight(), firstResendBytes)
			p.out.noteResent(now, len(piece), l.pacing())
			l.transmit(p, p.out.acknowledged, piece)
			l.host.Resent(p.member, now-p.out.waitingSince)
		}
		if now >= p.in.ackAt {
			l.transmit(p, 0, nil)
		}
		p.timed = false
		l.schedule(p)
	}
}

// HasRoomForBulk reports whether a pass over many names may send more to a member. It is false only while messages
// are unacknowledged, so a packet will come when that changes.
func (l *Link) HasRoomForBulk(member int) bool {
	p := l.peers[member]
	return p == nil || p.out.queued() < min(p.out.window+bulkBytes, l.congestedBytes)
}

// Congested returns the peers for which so much is queued that no new work should start. The caller must not keep it.
func (l *Link) Congested() []int { return l.congested }

// IsCongested reports whether a member is one of those.
func (l *Link) IsCongested(member int) bool { return slices.Contains(l.congested, member) }

// Broken reports whether a message was dropped, for want of room or of sense. Only a new link mends that.
func (l *Link) Broken() bool { return l.broken }

// Mark returns the present end of the stream to a peer.
func (l *Link) Mark(member int) uint64 {
	out := &l.peer(member).out
	return out.acknowledged + uint64(out.queued())
}

// Reached reports whether a peer has acknowledged everything that was sent to it before the mark.
func (l *Link) Reached(member int, mark uint64) bool { return l.peer(member).out.acknowledged >= mark }

// Silence returns for how long a peer has owed an acknowledgement and sent none.
func (l *Link) Silence(now time.Duration, member int) time.Duration {
	if p := l.peers[member]; p != nil && p.out.sent > p.out.acknowledged {
		return now - p.out.waitingSince
	}
	return 0
}

// cut returns as many whole messages as fit in limit bytes, and at least one.
func (l *Link) cut(messages []byte, limit int) []byte {
	if len(messages) <= limit {
		return messages
	}
	end := 0
	for l.reader.Reset(messages); l.reader.More(); end = l.reader.Consumed() {
		if l.reader.Bytes(); end > 0 && l.reader.Consumed() > limit {
			break
		}
	}
	return messages[:end]
}

func (l *Link) transmitAll(p *peer, offset uint64, messages []byte) {
	for len(messages) > 0 {
		piece := l.cut(messages, maxPacketBytes)
		l.transmit(p, offset, piece)
		offset, messages = offset+uint64(len(piece)), messages[len(piece):]
	}
}

func (l *Link) transmit(p *peer, offset uint64, messages []byte) {
	p.in.acknowledged, p.in.ackAt = p.in.delivered, never
	l.host.Transmit(p.member, Packet{Received: p.in.delivered, Offset: offset, Messages: messages})
}

func (l *Link) markUnflushed(p *peer) {
	if !p.unflushed {
		p.unflushed = true
		l.unflushed = append(l.unflushed, p)
	}
}

func (l *Link) schedule(p *peer) {
	due := min(p.out.resendAt, p.in.ackAt)
	l.deadline = min(l.deadline, due)
	if due != never && !p.timed {
		p.timed = true
		l.timed = append(l.timed, p)
	}
}

func (l *Link) noteQueued(member, before, after int) {
	switch {
	case before <= l.congestedBytes && after > l.congestedBytes:
		l.congested = append(l.congested, member)
	case before > l.congestedBytes && after <= l.congestedBytes:
		l.congested = slices.DeleteFunc(l.congested, func(other int) bool { return other == member })
	}
}
