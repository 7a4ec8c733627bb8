package link

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

const (
	maxEarlyPackets = 128
	maxEarlyBytes   = maxWindowBytes + maxPacketBytes // counted from the gap
)

// inbound is the stream from one peer.
type inbound struct {
	delivered    uint64
	acknowledged uint64 // what the peer was last told
	ackAt        time.Duration
	garbled      bool // a message made no sense, so later ones are acknowledged and not delivered

	// early holds what lies beyond a gap, by offset and without overlap. What does not fit is dropped, and will be repeated.
	early []Packet
}

// owesPromptAck reports whether so much is unacknowledged that the peer's window may soon be full.
func (in *inbound) owesPromptAck() bool { return in.delivered-in.acknowledged >= minWindowBytes/2 }

// accept returns the part of a packet that is next in the stream, or nil, and counts it as delivered.
func (in *inbound) accept(p Packet) []byte {
	end := p.end()
	switch {
	case p.Offset > in.delivered:
		in.keep(p)
		return nil
	case end <= in.delivered:
		return nil
	}
	fresh := p.Messages[in.delivered-p.Offset:]
	in.delivered = end
	return fresh
}

// next is accept for the packets that came early.
func (in *inbound) next() []byte {
	for len(in.early) > 0 && in.early[0].Offset <= in.delivered {
		p := in.early[0]
		in.early = slices.Delete(in.early, 0, 1)
		if fresh := in.accept(p); fresh != nil {
			return fresh
		}
	}
	return nil
}

// keep stores a packet that has come early. A repeat is cut at other places than the original, so only bytes that are
// not there yet are added. Otherwise repeats would crowd out new packets, and each of those would cost a resend.
func (in *inbound) keep(p Packet) {
	if ahead := p.Offset - in.delivered; ahead > maxEarlyBytes || ahead+uint64(len(p.Messages)) > maxEarlyBytes {
		return
	}
	first, _ := slices.BinarySearchFunc(in.early, p, func(a, b Packet) int { return cmp.Compare(a.Offset, b.Offset) })
	from, to := p.Offset, p.end()
	if first > 0 {
		from = max(from, in.early[first-1].end())
	}
	next := first // p covers early[first:next], and replaces them
	for next < len(in.early) && in.early[next].end() <= to {
		next++
	}
	if next < len(in.early) {
		to = min(to, in.early[next].Offset)
	}
	if from >= to {
		return
	}
	fresh := Packet{Offset: from, Messages: bytes.Clone(p.Messages[from-p.Offset : to-p.Offset])}
	if in.early = slices.Replace(in.early, first, next, fresh); len(in.early) > maxEarlyPackets {
		in.early = slices.Delete(in.early, maxEarlyPackets, len(in.early))
	}
}

// end returns the offset of the byte that follows the packet's messages.
func (p Packet) end() uint64 { return p.Offset + uint64(len(p.Messages)) }
