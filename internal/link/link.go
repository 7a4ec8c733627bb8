// Package link delivers messages in order and exactly once between the members of one view, over a transport that
// loses, repeats and reorders.
//
// Each direction is a stream of whole messages, numbered by byte as in TCP. A packet carries a piece of the stream and
// acknowledges the other direction, so that a busy link sends no packet for an acknowledgement alone.
package link

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	maxPacketBytes = 32 << 10
	windowBytes    = 256 << 10 // sent and not yet acknowledged, for each peer
	congestedBytes = 512 << 10 // queued for a peer, above which no new work should start
	overflowBytes  = 256 << 20 // queued for a peer, above which the link gives up

	ackDelay       = 2 * time.Millisecond // how long an acknowledgement waits for a ride
	minResendDelay = 10 * time.Millisecond

	never = time.Duration(math.MaxInt64)
)

// A Packet is a piece of one direction's stream, and an acknowledgement of the other's.
type Packet struct {
	Received uint64 // how much of the other direction has been delivered
	Offset   uint64 // of Messages in this direction
	Messages []byte
}

// Encode appends p to w.
func (p Packet) Encode(w *wire.Writer) {
	w.Uint(p.Received)
	w.Uint(p.Offset)
	w.Bytes(p.Messages)
}

// DecodePacket reads a packet; r.Err tells whether it could.
func DecodePacket(r *wire.Reader) Packet {
	return Packet{Received: r.Uint(), Offset: r.UintUpTo(math.MaxInt64), Messages: r.Bytes()}
}

// A Host takes a Link's output. Its methods may call Send, and keep none of the bytes they are given.
type Host interface {
	Transmit(to int, p Packet)
	Deliver(from int, message []byte)

	// Resent says that a peer has acknowledged nothing for the given time.
	Resent(to int, silence time.Duration)
}

// A Link is one member's end of its links to all the others.
type Link struct {
	host           Host
	maxResendDelay time.Duration
	reader         *wire.Reader

	peers     []*peer // by member; nil until first used
	unflushed []*peer // may have something to transmit at once
	timed     []*peer // may have a timer running
	deadline  time.Duration

	congested  int // peers with more than congestedBytes queued
	overflowed bool
}

type peer struct {
	member           int
	out              outbound
	in               inbound
	unflushed, timed bool // on the Link's list of that name
}

// New returns the link of one member of a view. A silent peer is tried again at least every maxResendDelay.
func New(host Host, members int, maxResendDelay time.Duration) *Link {
	return &Link{
		host:           host,
		maxResendDelay: max(maxResendDelay, minResendDelay),
		reader:         wire.NewReader(nil),
		peers:          make([]*peer, members),
		deadline:       never,
	}
}

func (l *Link) peer(member int) *peer {
	if l.peers[member] == nil {
		l.peers[member] = &peer{member: member, out: newOutbound(), in: inbound{ackAt: never}}
	}
	return l.peers[member]
}

// Send queues a message until the next Flush.
func (l *Link) Send(to int, message []byte) {
	p := l.peer(to)
	before := p.out.queued()
	// Once one message is dropped all later ones are, so that what arrives is still a prefix of what was sent.
	if l.overflowed = l.overflowed || before > overflowBytes; l.overflowed {
		return
	}
	p.out.queue.Bytes(message)
	l.noteQueued(before, p.out.queued())
	l.markUnflushed(p)
}

// Receive delivers whatever a packet makes deliverable.
func (l *Link) Receive(now time.Duration, from int, packet Packet) error {
	p := l.peer(from)
	before := p.out.queued()
	if p.out.acknowledge(now, packet.Received, l.maxResendDelay) {
		l.noteQueued(before, p.out.queued())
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
	for fresh := p.in.accept(packet); fresh != nil; fresh = p.in.next() {
		for l.reader.Reset(fresh); l.reader.More(); {
			message := l.reader.Bytes()
			if err := l.reader.Err(); err != nil {
				return err
			}
			l.host.Deliver(from, message)
		}
	}
	if p.in.holdsUpWindow() {
		l.markUnflushed(p)
	}
	return nil
}

// NeedsFlush reports whether Flush has anything to do.
func (l *Link) NeedsFlush() bool { return len(l.unflushed) > 0 }

// Flush transmits what has been queued, as far as the window allows, in as few packets as possible.
func (l *Link) Flush(now time.Duration) {
	for i := 0; i < len(l.unflushed); i++ {
		p := l.unflushed[i]
		p.unflushed = false
		for p.out.canSend() {
			offset := p.out.sent
			piece := l.cut(p.out.unsent())
			p.out.noteSent(now, len(piece))
			l.transmit(p, offset, piece)
		}
		if p.in.holdsUpWindow() {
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
			l.resend(now, p)
		}
		if now >= p.in.ackAt {
			l.transmit(p, 0, nil)
		}
		p.timed = false
		l.schedule(p)
	}
}

// Congested reports whether some peer has so much queued that no new work should start.
func (l *Link) Congested() bool { return l.congested > 0 }

// Overflowed reports whether the link has given up. Only a new view mends that.
func (l *Link) Overflowed() bool { return l.overflowed }

// Silence returns for how long a peer has owed an acknowledgement and sent none.
func (l *Link) Silence(now time.Duration, member int) time.Duration {
	if p := l.peers[member]; p != nil && p.out.sent > p.out.acknowledged {
		return now - p.out.waitingSince
	}
	return 0
}

func (l *Link) resend(now time.Duration, p *peer) {
	offset := p.out.acknowledged
	for rest := p.out.inFlight(); len(rest) > 0; {
		piece := l.cut(rest)
		l.transmit(p, offset, piece)
		offset, rest = offset+uint64(len(piece)), rest[len(piece):]
	}
	p.out.backOff(now, l.maxResendDelay)
	l.host.Resent(p.member, now-p.out.waitingSince)
}

// cut returns as many whole messages as fit in a packet, and at least one.
func (l *Link) cut(messages []byte) []byte {
	if len(messages) <= maxPacketBytes {
		return messages
	}
	end := 0
	for l.reader.Reset(messages); l.reader.More(); end = l.reader.Consumed() {
		if l.reader.Bytes(); end > 0 && l.reader.Consumed() > maxPacketBytes {
			break
		}
	}
	return messages[:end]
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

func (l *Link) noteQueued(before, after int) {
	switch {
	case before <= congestedBytes && after > congestedBytes:
		l.congested++
	case before > congestedBytes && after <= congestedBytes:
		l.congested--
	}
}
