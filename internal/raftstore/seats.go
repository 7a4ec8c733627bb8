package raftstore

import (
	"math/bits"
	"math/rand/v2"
)

// A seat is a position in Config.Voters. It outlives the processes and the Raft IDs that fill it.
const (
	noSeat      = -1
	founderSeat = 0
	seatBits    = 4
)

// MaxVoters is the length of the longest Config.Voters.
const MaxVoters = 1 << seatBits

// seats is a set of seats.
type seats uint16

func only(seat int) seats         { return 1 << seat }
func (s seats) has(seat int) bool { return s&only(seat) != 0 }
func (s seats) count() int        { return bits.OnesCount16(uint16(s)) }

// newID draws a Raft ID. Its low bits are the seat, so an ID is its own address, and it is none of the values that
// Raft reserves at both ends of the range.
func newID(random *rand.Rand, seat int) uint64 {
	return (1+random.Uint64N(1<<59))<<seatBits | uint64(seat)
}

func seatOfID(id uint64) int { return int(id % (1 << seatBits)) }

// A roster holds the Raft ID in each seat.
type roster []uint64

// rosterOf orders ids by seat. It fails unless they fill each of size seats exactly once.
func rosterOf(ids []uint64, size int) (roster, bool) {
	r := make(roster, size)
	for _, id := range ids {
		seat := seatOfID(id)
		if id == 0 || seat >= size || r[seat] != 0 {
			return nil, false
		}
		r[seat] = id
	}
	return r, len(ids) == size
}

// includes reports whether id is in its seat. The roster may be empty.
func (r roster) includes(id uint64) bool { return seatOfID(id) < len(r) && r[seatOfID(id)] == id }
