package raftstore

import (
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"
)

// leave retires a voter and stops it, all within a few round trips.
func (w *world) leave(i int) {
	w.t.Helper()
	w.retire(i)
	w.await(5*roundTrip, "retirement", w.members[i].Retired)
	w.stop(i)
}

func TestRetiringLeaderHandsOverWithoutAnElectionTimeout(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustList(3)
	began := w.now
	w.leave(0)
	w.mustSwap(3, "key", 0, []byte("value"))
	require.Less(t, w.now-began, 10*roundTrip)
	require.False(t, w.members[3].Deserted())
}

func TestHandOverSkipsDeadAndDepartingVoters(t *testing.T) {
	w := openWorld(t, 7, 0)
	w.stop(1)
	w.run(lease / 5)
	w.retire(2) // its goodbye crosses the leader's request
	w.leave(0)
	require.Equal(t, 3, w.leader())
}

func TestLostHandOverIsTriedAgainOrGivenUp(t *testing.T) {
	for lost, wantLeader := range map[int]int{1: 1, 100: 0} {
		w := openWorld(t, 3, 0)
		w.drop(func(_ *packet, m *message) bool {
			if m.raft.GetType() != pb.MsgTimeoutNow {
				return false
			}
			lost--
			return lost >= 0
		})
		w.retire(0)
		require.False(t, w.members[0].Retired())
		w.await(lease/5+latency, "retirement", w.members[0].Retired)
		require.Equal(t, wantLeader, w.leader())
	}
}

func TestRetiringAtLevel1IsImmediateWithNobodyToHandOverTo(t *testing.T) {
	for _, c := range []struct{ voters, member int }{{1, 0}, {2, 0}, {3, 1}, {3, 3}} {
		w := openWorldAt(t, 1, c.voters, 1)
		w.retire(c.member)
		require.True(t, w.members[c.member].Retired(), "%+v", c)
	}
}

func TestVotersAndRecentClientsAtLevel1LearnThatNoMajorityRemains(t *testing.T) {
	for _, order := range [][]int{{0, 1}, {1, 0}, {1, 2}, {0, 2}, {0, 1, 2}, {2, 1, 0}} {
		for _, gap := range []int{0, 5} {
			w := openWorldAt(t, 1, 3, 1)
			w.mustList(3)
			w.run(2 * lease)
			w.mustList(3) // only the leader has heard from it lately
			for _, i := range order {
				w.leave(i)
				for range gap {
					w.run(roundTrip)
				}
			}
			w.run(2 * roundTrip)
			for i, m := range w.members {
				require.True(t, m.Node == nil || m.Deserted(), "member %d after %v, gap %d", i, order, gap)
			}
		}
	}
}

func TestVoterThatComesBackIsNoLongerCountedAsGone(t *testing.T) {
	w := openWorld(t, 3, 1)
	for turn := range 6 {
		w.mustList(3)
		w.leave(turn % 3)
		w.run(2 * roundTrip)
		for _, m := range w.members {
			require.False(t, m.Node != nil && m.Deserted())
		}
		w.start(turn % 3)
		w.await(10*roundTrip, "all to vote", w.allVoting)
	}
}

func TestDelayedGoodbyeDoesNotCountAgainstASuccessor(t *testing.T) {
	w := openWorld(t, 3, 0)
	held := w.withhold(func(_ *packet, m *message) bool { return m.kind == kindGoodbye })
	for _, i := range []int{1, 2} {
		w.leave(i)
		w.start(i)
		w.await(10*roundTrip, "all to vote", w.allVoting)
	}
	w.deliverAll(*held)
	require.False(t, w.members[0].Deserted())
}
