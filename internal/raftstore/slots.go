package raftstore

import (
	"math/bits"
	"math/rand/v2"
)

// A slot is a position in Config.Voters. It outlives the processes and the Raft IDs that fill it.
const (
	noSlot      = -1
	founderSlot = 0
	slotBits    = 4
)

// MaxVoters is the length of the longest Config.Voters.
const MaxVoters = 1 << slotBits

// slotSet is a set of slots.
type slotSet uint16

func only(slot int) slotSet         { return 1 << slot }
func (s slotSet) has(slot int) bool { return s&only(slot) != 0 }
func (s slotSet) count() int        { return bits.OnesCount16(uint16(s)) }

// newID draws a Raft ID. Its low bits are the slot, so an ID is its own address, and it is none of the values that
// Raft reserves at both ends of the range.
func newID(random *rand.Rand, slot int) uint64 {
	return (1+random.Uint64N(1<<59))<<slotBits | uint64(slot)
}

func slotOfID(id uint64) int { return int(id % (1 << slotBits)) }

// A roster holds the Raft ID in each slot.
type roster []uint64

// rosterOf orders ids by slot. It fails unless they fill each of size slots exactly once.
func rosterOf(ids []uint64, size int) (roster, bool) {
	r := make(roster, size)
	for _, id := range ids {
		slot := slotOfID(id)
		if id == 0 || slot >= size || r[slot] != 0 {
			return nil, false
		}
		r[slot] = id
	}
	return r, len(ids) == size
}

// includes reports whether id is in its slot. The roster may be empty.
func (r roster) includes(id uint64) bool { return slotOfID(id) < len(r) && r[slotOfID(id)] == id }

// hasMajority reports whether more than half of the IDs pass test.
func (r roster) hasMajority(test func(id uint64) bool) bool {
	passed := 0
	for _, id := range r {
		if test(id) {
			passed++
		}
	}
	return passed > len(r)/2
}
