package link

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

const (
	maxEarlyPackets = 128
	maxEarlyBytes   = maxWindowBytes + maxPacketBytes
)

// inbound is the stream from one peer.
type inbound struct {
	delivered    uint64
	acknowledged uint64 // what the peer was last told
	ackAt        time.Duration
	garbled      bool // a message made no sense, so later ones are acknowledged and not delivered

	early      []Packet // beyond a gap, by offset; one that does not fit is dropped, and will be repeated
	earlyBytes int
}

// owesPromptAck reports whether so much is unacknowledged that the peer's window may soon be full.
func (in *inbound) owesPromptAck() bool { return in.delivered-in.acknowledged >= minWindowBytes/2 }

// accept returns the part of a packet that is next in the stream, or nil, and counts it as delivered.
func (in *inbound) accept(p Packet) []byte {
	end := p.Offset + uint64(len(p.Messages))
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
		in.earlyBytes -= len(p.Messages)
		if fresh := in.accept(p); fresh != nil {
			return fresh
		}
	}
	return nil
}

func (in *inbound) keep(p Packet) {
	at, known := slices.BinarySearchFunc(in.early, p, func(a, b Packet) int { return cmp.Compare(a.Offset, b.Offset) })
	if known || len(in.early) == maxEarlyPackets || in.earlyBytes+len(p.Messages) > maxEarlyBytes {
		return
	}
	p.Messages = bytes.Clone(p.Messages)
	in.early = slices.Insert(in.early, at, p)
	in.earlyBytes += len(p.Messages)
}
