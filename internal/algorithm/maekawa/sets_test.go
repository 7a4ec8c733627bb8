package maekawa

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

const mostMembers = 1024

func votersOf(s votingSets, requester algorithm.Member) (voters []algorithm.Member) {
	for index := range s.size() {
		voters = append(voters, s.voter(requester, index))
	}
	return voters
}

// TestAnyTwoVotingSetsIntersect takes no short cut by symmetry: it checks every pair in every size of group.
func TestAnyTwoVotingSetsIntersect(t *testing.T) {
	type bitmap [mostMembers / 64]uint64
	for members := 1; members <= mostMembers; members++ {
		if testing.Short() && members > 100 && members%64 != 0 {
			continue
		}
		sets := newVotingSets(members)
		electorate := make([]bitmap, members) // whose sets each voter is in
		for requester := range algorithm.Member(members) {
			for index := range sets.size() {
				electorate[sets.voter(requester, index)][requester/64] |= 1 << (requester % 64)
			}
		}
		var everyone bitmap
		for requester := range members {
			everyone[requester/64] |= 1 << (requester % 64)
		}
		for requester := range algorithm.Member(members) {
			var met bitmap
			for index := range sets.size() {
				for i, word := range &electorate[sets.voter(requester, index)] {
					met[i] |= word
				}
			}
			if met != everyone {
				t.Fatalf("of %d members, some share no voter with member %d", members, requester)
			}
		}
	}
}

func TestVotingSetsAreNearTheSquareRoot(t *testing.T) {
	for members, size := range map[int]int{1: 1, 7: 3, 13: 4, 21: 5, 31: 6, 100: 14, mostMembers: 45} {
		require.Equal(t, size, newVotingSets(members).size(), "%d members", members)
	}
	for members := 1; members <= mostMembers; members++ {
		require.LessOrEqual(t, float64(newVotingSets(members).size()), math.Sqrt(2*float64(members))+1, "%d members", members)
	}
}

func TestEachVoterHasOneSeatAndNobodyElseHasAny(t *testing.T) {
	testflag.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.IntRange(1, mostMembers).Draw(t, "members")
		requester := algorithm.Member(rapid.IntRange(0, members-1).Draw(t, "requester"))
		rival := algorithm.Member(rapid.IntRange(0, members-1).Draw(t, "rival"))
		sets := newVotingSets(members)
		voters, seated, common := votersOf(sets, requester), 0, 0
		require.Equal(t, requester, voters[0])
		for candidate := range algorithm.Member(members) {
			index, isVoter := sets.indexOf(requester, candidate)
			require.Equal(t, slices.Contains(voters, candidate), isVoter)
			if isVoter {
				require.Equal(t, candidate, voters[index])
				seated++
				if _, both := sets.indexOf(rival, candidate); both {
					common++
				}
			}
		}
		require.Equal(t, len(voters), seated)
		require.Positive(t, common)
	})
}
