package link

import (
	"math"

	"github.com/godmutex/go-dmutex/internal/wire"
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
