package raftstore

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// In plain Raft, a voter that has been removed can keep the others from electing a leader. Say the roster moves from
// A and B, who are both needed for a majority, to C, D and E:
//
//  1. Leader A sends everybody the entry that ends the joint change, and then appends a write.
//  2. It commits the end of the change, and so steps down. Its last messages are lost or overtaken.
//  3. The others take the change to be still joint, so each of them needs A's vote.
//  4. A refuses them all, because its log is longer. It does not campaign itself, because it has been removed.
//
// So a removed voter's refusal names the last entry that it has applied. A candidate whose log has that entry, with the
// same term, has all the earlier ones too, and commits them. Some of the new voters do have it, because no entry is
// committed without a majority of them. They leave the joint change, and elect a leader among themselves.

// explainRefusals adds the last applied entry to the pre-votes that r refuses, if r has been removed from the roster.
func (r *replica) explainRefusals(messages []*pb.Message) {
	for _, m := range messages {
		if !refusesPreVote(m) {
			continue
		}
		if _, votes := r.state.find(r.id); !votes {
			m.Commit, m.LogTerm = new(r.state.index), new(r.state.term)
		}
	}
}

// revealsCommit reports whether m is a refusal that names an entry which r has, and does not know to be committed.
// A replica that has a leader hears of commits from that one, and must not forget it.
func (r *replica) revealsCommit(m *pb.Message) bool {
	if !refusesPreVote(m) || r.leader != raft.None || m.GetCommit() <= r.state.index {
		return false
	}
	term, err := r.log.Term(m.GetCommit())
	return err == nil && term == m.GetLogTerm()
}

// commitRevealed commits the entry that a refusal names. Raft takes a commit index only from a leader, so the refusal is
// presented as a heartbeat, and that leader is forgotten at once. Raft's answer to the heartbeat does no harm, because the
// sender does not lead. As with any refusal, the voter adopts a later term, and otherwise keeps its term and its vote.
func (v *voter) commitRevealed(refusal *pb.Message) {
	r := v.replica
	term := max(r.term, refusal.GetTerm())
	heartbeat := &pb.Message{Type: pb.MsgHeartbeat.Enum(), From: refusal.From, Term: &term, Commit: refusal.Commit}
	commit := func(raw *raft.RawNode) {
		_ = raw.Step(heartbeat)
		_ = raw.ForgetLeader()
	}
	if !v.drive(commit) {
		return
	}
	if _, votes := r.state.find(v.heardFrom); !votes {
		v.leaderGone = true // the last leader has removed itself, so givesLeaderTime need not wait for it
	}
	v.campaignSoon() // the heartbeat has ended the campaign that was under way
}
