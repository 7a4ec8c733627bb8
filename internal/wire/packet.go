package wire

import (
	"fmt"
	"math"
)

// Version is the protocol version. It changes only when appending fields or kinds cannot express a change.
const Version = 1

// A Channel names the layer that a packet is for.
type Channel uint8

// The channels. RollCall and Status name their group in the body, so that strangers can be told why they are refused.
const (
	Locks Channel = iota + 1
	Membership
	Raft
	RollCall
	Status
)

// A Packet is what one Transport.Send carries.
type Packet struct {
	Channel     Channel
	Fingerprint uint64 // of the group's name, lease and voters
	Body        []byte
}

// Encode appends p to w.
func (p Packet) Encode(w *Writer) {
	w.Uint(Version)
	w.Uint(uint64(p.Channel))
	w.Uint(p.Fingerprint)
	w.Bytes(p.Body)
}

// DecodePacket reads a packet; r.Err tells whether it could.
func DecodePacket(r *Reader) Packet {
	if version := r.Uint(); version != Version {
		r.Fail(fmt.Errorf("protocol version %d, where this release speaks %d", version, Version))
	}
	return Packet{Channel: Channel(r.UintUpTo(math.MaxUint8)), Fingerprint: r.Uint(), Body: r.Bytes()}
}
