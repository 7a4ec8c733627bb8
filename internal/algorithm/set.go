package algorithm

import (
	"iter"
	"math/bits"
)

// A Set is a set of members, one bit each. Its last byte is never zero, so the empty set has no length.
type Set []byte

// Empty reports whether the set has no member.
func (s Set) Empty() bool { return len(s) == 0 }

// Has reports whether m is in the set.
func (s Set) Has(m Member) bool { return m >= 0 && int(m/8) < len(s) && s[m/8]&(1<<(m%8)) != 0 }

// Add puts m, which must not be negative, in the set.
func (s *Set) Add(m Member) {
	for len(*s) <= int(m/8) {
		*s = append(*s, 0)
	}
	(*s)[m/8] |= 1 << (m % 8)
}

// Remove takes m out of the set, if it is there.
func (s *Set) Remove(m Member) {
	if !s.Has(m) {
		return
	}
	(*s)[m/8] &^= 1 << (m % 8)
	for len(*s) > 0 && (*s)[len(*s)-1] == 0 {
		*s = (*s)[:len(*s)-1]
	}
}

// All yields the members in ascending order.
func (s Set) All() iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for m := range Member(8 * len(s)) {
			if s.Has(m) && !yield(m) {
				return
			}
		}
	}
}

// Valid reports whether s is a well-formed set in a group with the given number of members.
func (s Set) Valid(members int) bool {
	last := len(s) - 1
	return s.Empty() || s[last] != 0 && 8*last+bits.Len8(s[last]) <= members
}
