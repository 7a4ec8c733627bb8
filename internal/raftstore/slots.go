package raftstore

import (
	"math/bits"
	"math/rand/v2"

	"github.com/godmutex/go-dmutex/internal/address"
)

// A slot is a position in Config.Voters. Level 1 processes all have the same list, and name a voter by its slot alone:
// in the low bits of its Raft ID, and in sets of voters. Level 2 processes may have different lists and go by
// addresses, but they fill in the slots for the others.
const slotBits = 4

// A slotSet has one bit for each slot.
type slotSet uint16

// slotsOf returns the slots of those voters that pass test.
func slotsOf(voters address.List, test func(address.Address) bool) (s slotSet) {
	for slot, addr := range voters {
		if test(addr) {
			s |= 1 << slot
		}
	}
	return s
}

func (s slotSet) count() int { return bits.OnesCount16(uint16(s)) }

// among returns the voters that are in the set.
func (s slotSet) among(voters address.List) address.List {
	return filter(voters, func(addr address.Address) bool { return s&(1<<voters.Index(addr)) != 0 })
}

// newID draws a Raft ID. It is none of the values that Raft reserves at both ends of the range.
func newID(random *rand.Rand, slot int) uint64 {
	return (1+random.Uint64N(1<<59))<<slotBits | uint64(slot)
}

func slotOfID(id uint64) int { return int(id % (1 << slotBits)) }
