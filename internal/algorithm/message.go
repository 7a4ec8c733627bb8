package algorithm

import (
	"errors"
	"math"

	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A Kind says what a message means. Each algorithm numbers its own.
type Kind uint8

// A Message is what one member's algorithm tells another's.
type Message struct {
	Kind   Kind
	Mode   Mode
	Wanted bool // whether another request conflicts with the one that the message concerns
	Name   string
	Stamp  uint64 // of the request that the message concerns

	// Only the token ring uses the rest. After Decode the sets are part of the packet: copy them to keep or change them.
	Origin           Member // who sent the message on its way round
	Waiters, Readers Set    // what is written on the token
}

var (
	errName = errors.New("a lock name is empty or too long")
	errSet  = errors.New("a set of members is padded or reaches outside the group")
)

// Encode appends m to w.
func (m *Message) Encode(w *wire.Writer) {
	w.Uint(uint64(m.Kind))
	w.String(m.Name)
	w.Uint(uint64(m.Mode))
	w.Uint(m.Stamp)
	w.Bool(m.Wanted)
	w.Count(int(m.Origin))
	w.Bytes(m.Waiters)
	w.Bytes(m.Readers)
}

// Decode reads a message of a group with the given number of members; r.Err tells whether it could. It leaves to
// intern the one step that may allocate, turning the name into a string.
func (m *Message) Decode(r *wire.Reader, members int, intern func([]byte) string) {
	m.Kind = Kind(r.UintUpTo(math.MaxUint8))
	m.Name = DecodeName(r, intern)
	m.Mode = DecodeMode(r)
	m.Stamp = r.Uint()
	m.Wanted = r.Bool()
	m.Origin = Member(r.Index(members))
	m.Waiters = decodeSet(r, members)
	m.Readers = decodeSet(r, members)
}

func decodeSet(r *wire.Reader, members int) Set {
	set := Set(r.Bytes())
	if !set.Valid(members) {
		r.Fail(errSet)
		return nil
	}
	return set
}

// DecodeName reads a lock name.
func DecodeName(r *wire.Reader, intern func([]byte) string) string {
	name := r.Bytes()
	if len(name) == 0 || len(name) > names.MaxBytes {
		r.Fail(errName)
		return ""
	}
	return intern(name)
}

// DecodeMode reads a mode.
func DecodeMode(r *wire.Reader) Mode { return Mode(r.UintUpTo(uint64(Shared))) }
