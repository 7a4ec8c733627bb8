package raftstore

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func (w *world) lastIndex(i int) uint64 {
	r := w.members[i].voter.replica
	if r == nil {
		return 0
	}
	last, _ := r.log.LastIndex()
	return last
}

// worldAboutToMove returns a world whose leader has sent every voter the end of a joint change, and has not committed it.
// The acknowledgements that would let it do so are withheld.
func worldAboutToMove(t *testing.T, from, to []int) (w *world, r *renewals, acks *[]*packet) {
	w = worldOf(t, 1, from)
	r = w.renew(observer)
	all := slices.Concat(from, to)
	w.configure(to, from, all...)
	for _, i := range from {
		w.restart(i)
	}
	acks = w.withhold(func(p *packet, m *message) bool {
		if m.kind != kindRaft || m.raft.GetType() != pb.MsgAppResp || m.raft.GetReject() {
			return false
		}
		s := w.members[p.to].voter.replica.state
		return s.joint() && m.raft.GetIndex() > s.index
	})
	for _, i := range to {
		w.start(i)
	}
	w.await(2*lease, "the end of the change to reach every voter", func() bool {
		return len(*acks) > 0 && !slices.ContainsFunc(all, func(i int) bool { return w.lastIndex(i) < w.lastIndex(w.leader()) })
	})
	return w, r, acks
}

func TestVotersThatMissTheEndOfAMoveElectALeaderThoughARemovedOneHasTheLongestLog(t *testing.T) {
	for name, c := range map[string]struct {
		from        []int
		leaderStops bool // after it has told one of the old voters
	}{
		"the leader": {from: []int{0, 1}},
		"a follower": {from: []int{0, 1, 2}, leaderStops: true},
	} {
		t.Run(name, func(t *testing.T) {
			to := []int{3, 4, 5}
			w, r, acks := worldAboutToMove(t, c.from, to)
			leader := w.leader()
			removed := leader
			if c.leaderStops {
				removed = (leader + 1) % len(c.from)
			}
			w.drop(func(p *packet, m *message) bool {
				return p.from == leader && p.to != removed && m.kind == kindRaft && m.raft.GetType() == pb.MsgApp
			})
			w.begin(observer, storecall.Call{Key: "late", Value: []byte("value")}, func(storecall.Result) {})
			w.run(roundTrip)
			w.deliverAll(*acks)
			w.await(roundTrip, "the removal", func() bool { return !w.members[removed].voter.replica.state.joint() })
			if c.leaderStops {
				w.stop(leader)
			}
			for _, i := range to {
				require.True(t, w.members[i].voter.replica.state.joint())
				require.Less(t, w.lastIndex(i), w.lastIndex(removed))
			}

			w.await(lease/4, "a leader among the new voters", func() bool { return slices.Contains(to, w.leader()) })
			w.run(lease)
			w.requireInForce(observer, to)
			w.requireUninterrupted(r)
		})
	}
}

func TestRefusalCommitsNoEntryThatDiffersFromTheRemovedVoters(t *testing.T) {
	w, _, _ := worldAboutToMove(t, []int{0, 1}, []int{3, 4, 5})
	leader, candidate := w.leader(), w.members[3].voter
	w.isolate(3)
	w.await(lease, "a campaign", func() bool { return !candidate.hasLeader() })
	last, term := w.lastIndex(3), candidate.replica.term
	refuse := func(index, logTerm uint64) {
		sender := w.members[leader]
		refusal := message{kind: kindRaft, level: 2, group: candidate.replica.group, raft: &pb.Message{
			Type: pb.MsgPreVoteResp.Enum(), From: &sender.voter.id, To: &candidate.id, Term: &term,
			Reject: new(true), Commit: &index, LogTerm: &logTerm,
		}}
		w.deliver(&packet{from: leader, to: 3, body: refusal.encode(wire.NewWriter())})
	}

	refuse(last, term+1)
	refuse(last+1, term)
	refuse(last+1, 0)
	require.Less(t, candidate.replica.state.index, last)

	refuse(last, term)
	require.Equal(t, last, candidate.replica.state.index)
	require.False(t, candidate.hasLeader())
	require.Zero(t, w.counters().Panics)
}
