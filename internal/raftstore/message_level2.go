package raftstore

import (
	"errors"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A level 2 process appends its level to every message, and then the fields in this file. A level 1 process ignores them.

func (m *message) encodeLevel2(w *wire.Writer) {
	switch m.kind {
	case kindRequest:
		w.Uint(m.caller.settings)
		w.Uint(m.caller.list)
		w.Bool(m.request.renewal)
	case kindReply:
		p := &m.reply
		w.Bool(p.deserted)
		w.Duration(p.leaseCap)
		encodeList(w, p.list)
		p.change.encode(w)
		encodeList(w, p.blamed)
		w.Bool(p.follower)
	case kindRaft:
		if m.raft.GetType() == pb.MsgSnap {
			_, configuration := splitSnapshot(m.raft.GetSnapshot().GetData())
			w.Bytes(configuration)
		}
	case kindPoll, kindPollBack, kindAnswer:
		p := &m.poll
		w.Duration(p.lease)
		w.Bool(p.leaving)
		w.Bool(p.leading)
		encodeList(w, p.lists.voters)
		encodeList(w, p.lists.former)
		w.Bool(p.hasRival)
	case kindGoodbye:
		w.Bool(m.goodbye.deserted)
	case kindDismissal:
	}
}

func (m *message) decodeLevel2(r *wire.Reader, own *settings) {
	switch m.kind {
	case kindRequest:
		m.caller = callerInfo{settings: r.Uint(), list: r.Uint()}
		m.request.renewal = r.Bool() && m.request.op == opPut
	case kindReply:
		p := &m.reply
		p.deserted, p.leaseCap, p.list = r.Bool(), decodeLease(r), decodeList(r, MaxVoters)
		p.change, p.blamed, p.follower = decodeChange(r), decodeList(r, maxRoster), r.Bool()
		if p.verdict.served() && p.leaseCap == 0 {
			r.Fail(errors.New("a result without a cap on the lease"))
		}
	case kindRaft:
		if m.raft.GetType() == pb.MsgSnap {
			r.Fail(completeSnapshot(m.raft, r.Bytes(), own))
		}
	case kindPoll, kindPollBack, kindAnswer:
		p := &m.poll
		p.lease, p.leaving, p.leading = decodeLease(r), r.Bool(), r.Bool()
		p.lists = voterLists{voters: decodeList(r, MaxVoters), former: decodeList(r, MaxVoters)}
		if p.hasRival = r.Bool(); p.lease == 0 || len(p.lists.voters) == 0 {
			r.Fail(errors.New("a voter without a lease or without a list"))
		}
	case kindGoodbye:
		m.goodbye.deserted = r.Bool()
	case kindDismissal:
	}
}

// assumeLevel1 fills in those fields for a level 1 sender, whose Lease and Voters are the receiver's.
func (m *message) assumeLevel1(r *wire.Reader, own *settings) {
	switch m.kind {
	case kindRequest:
		m.caller.settings = own.hash()
	case kindReply:
		m.reply.leaseCap, m.reply.list, m.reply.blamed = own.lease, own.voters, m.reply.silent.among(own.voters)
	case kindRaft:
		if m.raft.GetType() == pb.MsgSnap {
			r.Fail(completeSnapshot(m.raft, nil, own))
		}
	case kindPoll, kindPollBack, kindAnswer:
		m.poll.lease, m.poll.lists = own.lease, voterLists{voters: own.voters}
	case kindGoodbye:
	case kindDismissal:
		r.Fail(errUnknown)
	}
}
