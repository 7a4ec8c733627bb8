package raftstore

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// In plain Raft, a voter that has been removed can keep the others from electing a leader. Say the roster moves from
// 1 and 2 to 3, 4 and 5:
//
//  1. Leader 1 sends everybody the entry that ends the joint change, and then appends one more.
//  2. It commits the first entry, and so steps down. Its last messages are lost or overtaken.
//  3. The others take the change to be still joint, so each of them needs the vote of 1.
//  4. 1 refuses them all, because its log is longer. It does not campaign itself, because it has been removed.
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
func (r *replica) revealsCommit(m *pb.Message) bool {
	if !refusesPreVote(m) || r.leader != raft.None || m.GetCommit() <= r.state.index {
		return false
	}
	term, err := r.log.Term(m.GetCommit())
	return err == nil && term == m.GetLogTerm()
}

// commitRevealed commits the entry that a refusal names. Raft takes a commit index only from a leader, so the refusal is
// presented as a heartbeat, and that leader is forgotten at once. This changes neither r's term nor its vote.
func (r *replica) commitRevealed(raw *raft.RawNode, refusal *pb.Message) {
	_ = raw.Step(&pb.Message{Type: pb.MsgHeartbeat.Enum(), From: refusal.From, Term: new(r.term), Commit: refusal.Commit})
	_ = raw.ForgetLeader()
}
