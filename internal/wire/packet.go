package wire

import (
	"fmt"
	"hash/fnv"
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
	Relay     // between a client and a member that it has dialled
	Envelopes // packets to and from clients, on their way through such a member
)

// A Packet is what one Transport.Send carries.
type Packet struct {
	Channel     Channel
	Fingerprint uint64 // of the group's name, lease and voters
	Body        []byte

	// To is the Incarnation that the packet is for, and any other drops it. A transport knows only addresses, and may
	// deliver to whichever process answers at one. Zero means whoever has the address.
	To uint64

	// GroupHash stands for the group's name alone. It is zero if the sender's release does not write it.
	GroupHash uint64
}

// Incarnation returns the number that stands for a member's key in packets. It is never zero.
func Incarnation(key string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key)) // a hash takes every write
	return max(hash.Sum64(), 1)
}

// Encode appends p to w.
func (p Packet) Encode(w *Writer) {
	w.Uint(Version)
	w.Uint(uint64(p.Channel))
	w.Uint(p.Fingerprint)
	w.Bytes(p.Body)
	w.Uint(p.To)
	w.Uint(p.GroupHash)
}

// DecodePacket reads a packet; r.Err tells whether it could.
func DecodePacket(r *Reader) Packet {
	if version := r.Uint(); version != Version {
		r.Fail(fmt.Errorf("protocol version %d, where this release speaks %d", version, Version))
	}
	p := Packet{Channel: Channel(r.UintUpTo(math.MaxUint8)), Fingerprint: r.Uint(), Body: r.Bytes()}
	if r.More() {
		p.To, p.GroupHash = r.Uint(), r.Uint()
	}
	return p
}
