package raftstore

import (
	"bytes"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// Raft's messages are encoded field by field, so that most of what would make Raft panic cannot be expressed: an
// absent field, a local message, a proposal, a gap between entries, a snapshot that disagrees with its metadata.

func encodeRaft(w *wire.Writer, m *pb.Message) {
	w.Uint(uint64(m.GetType()))
	w.Uint(m.GetFrom())
	w.Uint(m.GetTo())
	w.Uint(m.GetTerm())
	w.Uint(m.GetLogTerm())
	w.Uint(m.GetIndex())
	w.Uint(m.GetCommit())
	w.Bool(m.GetReject())
	w.Uint(m.GetRejectHint())
	w.Bytes(m.GetContext())
	switch m.GetType() {
	case pb.MsgApp:
		w.Count(len(m.GetEntries()))
		for _, entry := range m.GetEntries() {
			w.Uint(entry.GetTerm())
			w.Bool(entry.GetType() == pb.EntryConfChangeV2)
			w.Bytes(entry.GetData())
		}
	case pb.MsgSnap:
		content, _ := splitSnapshot(m.GetSnapshot().GetData())
		w.Bytes(content)
	}
}

// decodeRaft returns a message that shares nothing with the reader's record, except for the content of a snapshot.
// That is left for completeSnapshot, because the rest of the snapshot comes after the sender's level.
func decodeRaft(r *wire.Reader) *pb.Message {
	f := new(struct { // one allocation for the message and all that it points to
		message                                      pb.Message
		kind                                         pb.MessageType
		from, to, term, logTerm, index, commit, hint uint64
		reject                                       bool
	})
	f.kind = decodeEnum(r, pb.MsgForgetLeader)
	f.from, f.to = decodeID(r), decodeID(r)
	f.term, f.logTerm = r.UintUpTo(maxIndex), r.UintUpTo(maxIndex)
	f.index, f.commit = r.UintUpTo(maxIndex), r.UintUpTo(maxIndex)
	f.reject, f.hint = r.Bool(), r.UintUpTo(maxIndex)
	m := &f.message
	m.Type, m.From, m.To, m.Term, m.LogTerm = &f.kind, &f.from, &f.to, &f.term, &f.logTerm
	m.Index, m.Commit, m.Reject, m.RejectHint = &f.index, &f.commit, &f.reject, &f.hint
	m.Context = bytes.Clone(r.Bytes())
	if f.term == 0 {
		r.Fail(errors.New("a Raft message without a term"))
	}

	switch f.kind {
	case pb.MsgApp:
		m.Entries = decodeEntries(r, m)
	case pb.MsgSnap:
		m.Snapshot = &pb.Snapshot{Data: r.Bytes()}
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		if n := len(m.Context); n != 0 && n != 8 {
			r.Fail(fmt.Errorf("a heartbeat's context of %d bytes", n))
		}
	case pb.MsgAppResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgTimeoutNow:
	default:
		r.Fail(fmt.Errorf("replicas do not send %v", f.kind))
	}
	return m
}

// completeSnapshot joins the content that decodeRaft has read with its configuration, which may be missing.
func completeSnapshot(m *pb.Message, configuration []byte, own *settings) error {
	data := joinSnapshot(m.GetSnapshot().GetData(), configuration)
	s, err := decodeState(data, own)
	if err != nil {
		return fmt.Errorf("its snapshot: %w", err)
	}
	m.Snapshot = s.snapshot(data)
	return nil
}

func decodeEntries(r *wire.Reader, m *pb.Message) []*pb.Entry {
	entries := make([]*pb.Entry, r.Count(maxAppendSize))
	previousTerm := m.GetLogTerm()
	for i := range entries {
		term, kind := r.UintUpTo(m.GetTerm()), pb.EntryNormal
		if r.Bool() {
			kind = pb.EntryConfChangeV2
		}
		if term < max(previousTerm, 1) {
			r.Fail(errors.New("the terms of a log go backwards"))
			return nil
		}
		index := m.GetIndex() + 1 + uint64(i)
		entries[i] = &pb.Entry{Term: &term, Index: &index, Type: &kind, Data: bytes.Clone(r.Bytes())}
		previousTerm = term
	}
	return entries
}
