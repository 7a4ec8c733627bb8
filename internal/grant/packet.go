package grant

import (
	"math"

	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A Packet is what one member's source sends to another's, on the Locks channel.
type Packet struct {
	Epoch, Time uint64 // the sender's Clock, which is no older than any message in the packet
	SourceID    uint64 // of the view or the term; a packet of another is not delivered
	Link        link.Packet

	// From is the sender's incarnation. Only a term states it, as a term may see several at one address.
	From uint64
}

// NewPacket returns a packet that carries the clock's present reading.
func (c *Clock) NewPacket(sourceID uint64, piece link.Packet) Packet {
	return Packet{Epoch: c.epoch, Time: c.time.Now(), SourceID: sourceID, Link: piece}
}

// Encode appends p to w.
func (p Packet) Encode(w *wire.Writer) {
	w.Uint(p.Epoch)
	w.Uint(p.SourceID)
	w.Uint(p.Time)
	p.Link.Encode(w)
	if p.From != 0 {
		w.Uint(p.From)
	}
}

// DecodePacket reads a packet; r.Err tells whether it could.
func DecodePacket(r *wire.Reader) Packet {
	p := Packet{Epoch: r.UintUpTo(maxEpoch), SourceID: r.Uint(), Time: r.UintUpTo(math.MaxInt64), Link: link.DecodePacket(r)}
	if r.More() {
		p.From = r.Uint()
	}
	return p
}
