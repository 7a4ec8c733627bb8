package raftstore

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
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

// refuse hands voter 3 an outgoing one's refusal of its pre-vote, in the given term, that names an entry as committed.
func (w *world) refuse(from int, term, index, logTerm uint64) {
	const to = 3
	receiver := w.members[to].voter
	sender, _ := receiver.replica.state.outgoing.at(w.members[from].self)
	refusal := message{kind: kindRaft, level: 2, group: receiver.replica.group, raft: &pb.Message{
		Type: pb.MsgPreVoteResp.Enum(), From: &sender.id, To: &receiver.id, Term: &term,
		Reject: new(true), Commit: &index, LogTerm: &logTerm,
	}}
	w.deliver(&packet{from: from, to: to, body: refusal.encode(wire.NewWriter())})
}

// worldWithACandidate returns a world in which voter 3 has the end of a joint change, and is cut off from its leader.
func worldWithACandidate(t *testing.T) (w *world, leader int, candidate *voter) {
	w, _, _ = worldAboutToMove(t, []int{0, 1}, []int{3, 4, 5})
	leader, candidate = w.leader(), w.members[3].voter
	w.isolate(3)
	w.await(lease, "a campaign", func() bool { return candidate.replica.role == raft.StatePreCandidate })
	return w, leader, candidate
}

func TestRefusalCommitsNoEntryThatDiffersFromTheRemovedVoters(t *testing.T) {
	w, leader, candidate := worldWithACandidate(t)
	last, term := w.lastIndex(3), candidate.replica.term
	w.refuse(leader, term, last, term+1)
	w.refuse(leader, term, last+1, term)
	w.refuse(leader, term, last+1, 0)
	require.Less(t, candidate.replica.state.index, last)
	require.Zero(t, w.counters().Panics)
}

func TestCandidateThatIsToldOfACommitKeepsItsVoteAndCampaignsAgainSoon(t *testing.T) {
	w, leader, candidate := worldWithACandidate(t)
	r, last := candidate.replica, w.lastIndex(3)
	term := r.term + 1
	for _, e := range slices.Concat(r.state.roster, r.state.outgoing) {
		require.NoError(t, r.run(func(raw *raft.RawNode) {
			_ = raw.Step(&pb.Message{Type: pb.MsgPreVoteResp.Enum(), From: &e.id, Term: &term})
		}))
	}
	require.Equal(t, raft.StateCandidate, r.role)

	w.refuse(leader, term-1, last, term-1)
	require.Equal(t, last, r.state.index)
	require.Equal(t, term, r.term)
	require.Equal(t, candidate.id, r.raw.BasicStatus().GetVote())
	require.False(t, candidate.hasLeader())
	w.await(lease/20, "another campaign", func() bool { return r.role == raft.StatePreCandidate })
}

func TestCandidateAdoptsTheLaterTermOfARefusalThatNamesACommit(t *testing.T) {
	w, leader, candidate := worldWithACandidate(t)
	r, last, term := candidate.replica, w.lastIndex(3), candidate.replica.term
	w.refuse(leader, term+2, last, term)
	require.Equal(t, last, r.state.index)
	require.Equal(t, term+2, r.term)
}

func TestLateRefusalDoesNotCostAVoterItsLeader(t *testing.T) {
	w, _, _ := worldAboutToMove(t, []int{0, 1}, []int{3, 4, 5})
	follower := w.members[3].voter
	term := follower.replica.term
	w.refuse(1-w.leader(), term, w.lastIndex(3), term)
	require.True(t, follower.hasLeader())
}
