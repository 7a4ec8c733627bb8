package maekawa

import (
	"math"
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

//go:generate go test -run TestTableHasTheSmallestCovers -update

// votingSets gives member i the voters i+d, modulo N, for each d in a difference cover: a set of offsets such that
// every number is, modulo N, the difference of two of them. Members i and j then share a voter, for if i-j = e-d then
// i+d = j+e. Every member also votes in the same number of sets, so the load is even.
type votingSets struct {
	members int
	offsets []int // ascending from zero, so that a member is in its own set; at most 64
}

func newVotingSets(members int) votingSets {
	if members < len(smallestCovers) {
		return votingSets{members, smallestCovers[members]}
	}
	return votingSets{members, rulerCover(members)}
}

// rulerCover returns {0 … r-1} ∪ {2r-1, 3r-1, …}. Like the fine and coarse marks of a ruler they measure every
// distance up to the last, which need only reach halfway round. That takes about √(2N) marks when r is √(N/2).
func rulerCover(members int) []int {
	r := int(math.Ceil(math.Sqrt(float64(members/2 + 1))))
	marks := make([]int, r, 2*r)
	for i := range marks {
		marks[i] = i
	}
	for last := r - 1; last < members/2; last += r {
		marks = append(marks, last+r)
	}
	return marks
}

// size returns K, the number of voters in each set.
func (s votingSets) size() int { return len(s.offsets) }

// voter returns who has the given index in the set of requester.
func (s votingSets) voter(requester algorithm.Member, index int) algorithm.Member {
	return algorithm.Member((int(requester) + s.offsets[index]) % s.members)
}

// indexOf returns the index of voter in the set of requester, if it has one.
func (s votingSets) indexOf(requester, voter algorithm.Member) (int, bool) {
	return slices.BinarySearch(s.offsets, (int(voter-requester)+s.members)%s.members)
}
