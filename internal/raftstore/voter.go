package raftstore

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/wire"
)

const hastyCampaigns = 4

// A voter fills one seat, with one replica after another. Between two it is blank. This file drives the replica;
// founding.go decides when one begins and ends, server.go serves clients, and retire.go stops.
type voter struct {
	*host
	id      uint64   // drawn when it became blank, and used by at most one replica
	replica *replica // nil while blank
	peers   []peer   // by seat
	scratch *wire.Writer

	// raftAt is the leader's next heartbeat, the end of a follower's patience, or else the next campaign. Only a leader
	// is ticked: Raft's own election timer draws from a random source that cannot be seeded.
	raftAt     time.Duration
	yieldUntil time.Duration // see yields
	campaigns  int           // since it last had a leader

	openAt                       time.Duration // a Lease after the replica began; never once that has passed
	proposedOpen, proposedSettle bool          // in this era

	polling
	serving
	retiring
}

// A peer is what a voter knows of another seat.
type peer struct {
	id      uint64        // the latest seen in it
	heardAt time.Duration // the last Raft message from it
	answer  answer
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
func (v *voter) others() seats   { return v.everyone() &^ only(v.seat) }

// voting waits for opSettle, not just for the end of the joint change. Say 3 has replaced its former self and knows it,
// while 2 has a longer log but has not heard that the change is committed. If 1 stops now, 2 will not vote for 3, and
// cannot win without the former 3.
func (v *voter) voting() bool {
	return v.hasLeader() && v.replica.state.settled && v.replica.state.roster.includes(v.id)
}

func (v *voter) deadline() time.Duration { return min(v.raftAt, v.pollAt, v.openAt, v.giveUpAt) }

func (v *voter) tick() {
	if v.now >= v.openAt {
		v.openAt = never
	}
	if v.now >= v.raftAt {
		v.tickRaft()
	}
}

func (v *voter) tickRaft() {
	switch {
	case v.leading():
		v.raftAt = v.now + v.heartbeatPeriod()
		v.successor = raft.None // ask again, in case Raft has given a hand-over up
		v.drive((*raft.RawNode).Tick)
	case v.hasLeader():
		v.drive(func(raw *raft.RawNode) { _ = raw.ForgetLeader() })
		if v.replica != nil {
			v.raftAt = v.now + 1 + v.jitter()/2
		}
	default:
		v.campaign()
	}
}

func (v *voter) campaign() {
	v.campaigns++
	v.deferCampaign()
	if !v.stopping {
		v.drive(func(raw *raft.RawNode) { _ = raw.Campaign() })
	}
}

// deferCampaign allows little time at first, when a lost vote is the likely trouble and leases are running out, and more
// later, in case the network is slow.
func (v *voter) deferCampaign() {
	pause := v.electionTimeout()/2 + v.jitter()
	if v.campaigns <= hastyCampaigns {
		pause /= 2
	}
	v.raftAt = v.now + pause
}

func (v *voter) jitter() time.Duration {
	return time.Duration(v.Rand.Int64N(int64(v.electionTimeout())))
}

func (v *voter) handleRaft(seat int, group uint64, m *pb.Message) error {
	if m.GetTo() != v.id {
		return nil // for a predecessor in this seat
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
	v.peers[seat].heardAt = v.now
	if v.yields(m) {
		return nil
	}
	// Step fails only on a response from outside the roster, which is late and not wrong.
	if !v.drive(func(raw *raft.RawNode) { _ = raw.Step(m) }) {
		return nil
	}
	switch m.GetType() {
	case pb.MsgApp, pb.MsgHeartbeat, pb.MsgSnap:
		if r.leader == m.GetFrom() && r.term == m.GetTerm() {
			v.raftAt = v.now + v.electionTimeout()
		}
	case pb.MsgPreVote:
		if seat < v.seat && slices.ContainsFunc(r.output.messages, grantsPreVote) {
			v.yieldUntil = v.now + v.electionTimeout()/4
		}
	}
	return nil
}

// yields breaks a tie. Two voters that campaign at once grant each other's pre-votes and then split the vote, so one
// that has just encouraged a lower seat does not hear its own encouragement. Only at first: the other may be deaf.
func (v *voter) yields(m *pb.Message) bool {
	return grantsPreVote(m) && v.campaigns <= hastyCampaigns && v.now < v.yieldUntil
}

func grantsPreVote(m *pb.Message) bool { return m.GetType() == pb.MsgPreVoteResp && !m.GetReject() }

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
		if seat := seatOfID(m.GetTo()); seat != v.seat && seat < len(v.Voters) {
			v.send(v.Voters[seat], &message{kind: kindRaft, group: r.group, raft: m})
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
		v.beginEra()
	}
	return true
}

func (v *voter) leaderChanged() {
	v.dismissCallers()
	v.campaigns = 0
	switch {
	case !v.hasLeader():
		v.deferCampaign()
		return
	case !v.leading():
		v.raftAt = v.now + v.electionTimeout()
	case len(v.Voters) == 1:
		v.raftAt = never
	default:
		v.raftAt = v.now + v.heartbeatPeriod()
	}
	v.Logger.Debug("the embedded store has a leader",
		zap.String("leader", v.Voters[seatOfID(v.replica.leader)]), zap.Uint64("term", v.replica.term))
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
	return v.drive(func(raw *raft.RawNode) { err = raw.Propose(v.scratch.Record()) }) && err == nil // Raft copies it
}
