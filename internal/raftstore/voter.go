package raftstore

import (
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A voter fills one slot, with one replica after another. Between two it is blank. This file drives the replica;
// founding.go decides when one begins and ends, server.go serves clients, and retire.go stops.
type voter struct {
	*host
	id      uint64   // drawn when it became blank, and used by at most one replica
	replica *replica // nil while blank
	peers   []peer   // by slot
	scratch *wire.Writer

	openAt                       time.Duration // a Lease after the replica began; never once that has passed
	proposedOpen, proposedSettle bool          // since the leader or the roster last changed

	electing
	polling
	serving
	retiring
}

// A peer is what a voter knows of another slot.
type peer struct {
	id          uint64 // the latest seen in it
	responder   uint64 // the ID that last responded to a Raft message of this voter
	respondedAt time.Duration
	answer      answer
}

func newVoter(h *host) *voter {
	v := &voter{host: h, peers: make([]peer, len(h.Voters)), scratch: wire.NewWriter()}
	v.swaps, v.clients = make(map[uint64]caller), make(map[string]time.Duration)
	v.giveUpAt, v.yieldUntil = never, h.now
	v.becomeBlank()
	return v
}

func (v *voter) leading() bool   { return v.replica != nil && v.replica.leading() }
func (v *voter) hasLeader() bool { return v.replica != nil && v.replica.leader != raft.None }
func (v *voter) others() slotSet { return v.everyone() &^ only(v.slot) }

// voting waits for opSettle, not just for the end of the joint change. Say 3 has replaced its former self and knows it,
// while 2 has a longer log but has not heard that the change is committed. If 1 stops now, 2 will not vote for 3, and
// cannot win without the former 3.
func (v *voter) voting() bool {
	return v.hasLeader() && v.replica.state.settled && v.replica.state.roster.includes(v.id)
}

func (v *voter) deadline() time.Duration { return min(v.raftAt, v.pollAt, v.openAt, v.giveUpAt) }

func (v *voter) tick() {
	if due := v.deadline(); v.now >= due {
		v.observeDelay(v.now - due)
	}
	if v.now >= v.openAt {
		v.openAt = never
	}
	if v.now >= v.raftAt {
		v.tickRaft()
	}
}

func (v *voter) handleRaft(slot int, group uint64, m *pb.Message) error {
	if m.GetTo() != v.id {
		return nil // for a predecessor in this slot
	}
	if v.replica == nil {
		v.join(group, nil)
	}
	r := v.replica
	if r == nil || r.group != group || v.stopping && m.GetType() == pb.MsgTimeoutNow {
		return nil
	}
	if err := r.check(m); err != nil {
		return err
	}
	v.see(m.GetFrom())
	if v.yields(m) {
		return nil
	}
	r.commitEarly(m)
	// Step fails only on a response from outside the roster, which is late and not wrong.
	if !v.drive(func(raw *raft.RawNode) { _ = raw.Step(m) }) {
		return nil
	}
	v.noteRaftMessage(slot, m)
	return nil
}

// drive runs the replica and acts on its output. It returns false if that cost the replica its life.
func (v *voter) drive(action func(*raft.RawNode)) bool {
	r := v.replica
	leader, term, wasEstablished, wasJoint, roster := r.leader, r.term, r.established(), r.state.joint(), r.state.roster
	if err := r.run(action); err != nil {
		v.counters.Panics++
		v.Logger.Error("the embedded store dropped this voter's replica, and will rejoin", zap.Error(err))
		v.becomeBlank()
		return false
	}
	for _, m := range r.output.messages {
		if slot := slotOfID(m.GetTo()); slot != v.slot && slot < len(v.Voters) {
			v.send(v.Voters[slot], &message{kind: kindRaft, group: r.group, raft: m})
		}
	}
	v.answerCallers(&r.output)

	if r.output.restored {
		v.counters.SnapshotsRestored++
	}
	if r.output.reconfigured {
		for _, id := range r.state.roster {
			if !roster.includes(id) {
				v.see(id)
			}
		}
		if r.leading() && wasJoint && !r.state.joint() {
			v.counters.VotersReplaced++
		}
	}
	if r.leader != leader {
		v.leaderChanged()
	} else if r.leader == raft.None && r.term != term {
		v.deferCampaign() // an election is under way
	}
	if r.leader != leader || r.output.reconfigured || r.established() != wasEstablished {
		v.restartPolling()
	}
	return true
}

// advance does whatever the last event has made possible.
func (v *voter) advance() {
	if v.now >= v.pollAt {
		v.review()
	}
	if v.established() && !v.proposedSettle && !v.replica.state.settled && !v.replica.state.joint() {
		v.proposedSettle = v.propose(&request{op: opSettle})
	}
	if v.established() && !v.proposedOpen && !v.replica.state.open && v.openAt == never {
		v.proposedOpen = v.propose(&request{op: opOpen})
	}
	if v.expireParked(); len(v.parked) > 0 && v.canServe() {
		v.serveParked()
	}
	if v.giveUpAt != never {
		v.handOver()
	}
	if v.now >= v.pollAt {
		v.pollOthers()
	}
}

func (v *voter) established() bool { return v.replica != nil && v.replica.established() }

// propose reports whether q went into the log.
func (v *voter) propose(q *request) bool {
	v.scratch.Reset()
	q.encode(v.scratch)
	var err error
	return v.drive(func(raw *raft.RawNode) { err = raw.Propose(v.scratch.Record()) }) && err == nil // Raft copies the record
}
