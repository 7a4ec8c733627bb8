package raftstore

import (
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A voter runs one replica after another, and is blank between two. This file drives the replica. founding.go decides
// when one begins and ends, reconfigure.go who votes, server.go serves clients, and retire.go stops.
type voter struct {
	*host
	id      uint64   // drawn when it became blank, and used by at most one replica
	replica *replica // nil while blank
	peers   []*peer
	scratch *wire.Writer

	// lists are those that the process was started with, until its group moves to a list that is neither. From then on
	// they are that list alone.
	lists voterLists

	inForce address.List // the list that its group had when it last knew; empty if it has been in none

	// pace is the shortest Lease among the voters. Raft's timers follow it, so that no follower expects heartbeats sooner
	// than the leader sends them, and none keeps the others waiting in an election.
	pace timing.Lease

	startedAt     time.Duration // of the process
	joinedAt      time.Duration // when the replica began
	toldFounderAt time.Duration // when it last told a level 1 voter without a leader that it was blank
	proposed      proposals

	electing
	polling
	founding
	serving
	callerLog
	retiring
}

// proposals are the entries that this leader has put in the log since the leader or the roster last changed.
type proposals struct{ open, settle, roster bool }

func newVoter(h *host) *voter {
	v := &voter{host: h, scratch: wire.NewWriter(), lists: h.own.voterLists, startedAt: h.now, toldFounderAt: longAgo}
	v.swaps, v.renewals = make(map[uint64]proposedSwap), make(map[string]renewalChain)
	v.callers = make(map[address.Key]recentCaller)
	v.giveUpAt, v.yieldUntil, v.leaderSpokeAt = never, h.now, longAgo
	v.becomeBlank()
	return v
}

func (v *voter) leading() bool     { return v.replica != nil && v.replica.leading() }
func (v *voter) established() bool { return v.replica != nil && v.replica.established() }
func (v *voter) hasLeader() bool   { return v.replica != nil && v.replica.leader != raft.None }

// leaderPeer returns what is known of the leader, which must be another voter.
func (v *voter) leaderPeer() *peer {
	addr, _ := v.addressOf(v.replica.leader)
	return v.peer(addr)
}

// voting waits for opSettle, not just for the end of the joint change. Say 3 has replaced its former self and knows it,
// while 2 has a longer log but has not heard that the change is committed. If 1 stops now, 2 will not vote for 3, and
// cannot win without the former 3.
func (v *voter) voting() bool {
	return v.hasLeader() && v.replica.state.settled && v.replica.state.roster.includes(v.id)
}

func (v *voter) deadline() time.Duration {
	deadline := min(v.raftAt, v.pollAt, v.giveUpAt)
	if v.established() && !v.replica.state.open && v.now < v.opensAt() {
		deadline = min(deadline, v.opensAt())
	}
	return deadline
}

// opensAt returns when every lease from before this replica began is over.
func (v *voter) opensAt() time.Duration {
	return v.joinedAt + timing.Lease(v.replica.state.foundingWait).FoundingWait()
}

// tick is given the deadline that has come.
func (v *voter) tick(due time.Duration) {
	if v.now >= due {
		v.observeDelay(v.now - due)
	}
	if v.now >= v.raftAt {
		v.tickRaft()
	}
}

func (v *voter) handleRaft(from *peer, group uint64, m *pb.Message) error {
	if m.GetTo() != v.id {
		return nil // for an earlier replica at this address, or for another address
	}
	if v.replica == nil {
		v.join(group, configuration{})
	}
	r := v.replica
	if r == nil || r.group != group || v.stopping && m.GetType() == pb.MsgTimeoutNow {
		return nil
	}
	if e, known := r.state.find(m.GetFrom()); known && !e.addr.Equal(from.addr) {
		return errors.New("embedded store: a message with the ID of another voter than its sender")
	}
	if err := r.check(m); err != nil {
		return err
	}
	from.see(m.GetFrom())
	from.raftID = m.GetFrom()
	if v.joiners == nil {
		v.step(from, m)
		return nil
	}
	for _, response := range v.collectJoiner(m) {
		if e, _ := r.state.find(response.GetFrom()); v.replica == r {
			v.step(v.peer(e.addr), response)
		}
	}
	return nil
}

func (v *voter) step(from *peer, m *pb.Message) {
	if v.yields(m) || v.givesLeaderTime(m) {
		return
	}
	if v.replica.revealsCommit(m) {
		v.commitRevealed(m)
		return
	}
	if from.level >= 2 { // the Lists of a level 1 leader would miss what it does not yet know to be committed
		v.replica.commitEarly(m)
	}
	// Step fails only on a response from outside the roster, which is late and not wrong.
	if v.drive(func(raw *raft.RawNode) { _ = raw.Step(m) }) {
		v.noteRaftMessage(from, m)
	}
}

// drive runs the replica and acts on its output. It returns false if the replica failed and has been dropped.
func (v *voter) drive(action func(*raft.RawNode)) bool {
	r := v.replica
	leader, term, wasEstablished, before := r.leader, r.term, r.established(), r.state.configuration
	if err := r.run(action); err != nil {
		v.counters.Panics++
		v.Logger.Error("the embedded store dropped this voter's replica, and will rejoin", zap.Error(err))
		v.becomeBlank()
		return false
	}
	for _, m := range r.output.messages {
		if to, known := v.addressOf(m.GetTo()); known && !to.Equal(v.self) {
			v.send(to, &message{kind: kindRaft, group: r.group, raft: m})
		}
	}
	v.answerCallers(&r.output)

	if r.output.restored {
		v.counters.SnapshotsRestored++
	}
	if r.output.reconfigured {
		v.reconfigured(&before, wasEstablished)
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

// reconfigured follows a change of the configuration, or a snapshot.
func (v *voter) reconfigured(before *configuration, wasLeader bool) {
	s := v.replica.state
	v.adoptConfiguration()
	for _, e := range s.roster {
		if !before.roster.includes(e.id) && e.lease > 0 && !e.addr.Equal(v.self) {
			v.keptPeer(e.addr).see(e.id)
		}
	}
	if v.leading() {
		// The new voters have had no chance to respond, and reads that waited for the old ones must be asked again.
		v.leaderSince, v.readAgain = v.now, len(v.reads) > 0
		v.raftAt = min(v.raftAt, v.now+v.pace.RaftHeartbeat())
	}
	switch {
	case !wasLeader || s.joint():
	case !sameList(s.list, before.list):
		v.counters.ListsChanged++
	case len(s.roster) < len(s.list):
		v.counters.Shrinks++
	default:
		v.counters.VotersReplaced++
	}
}

func (v *voter) adoptConfiguration() {
	s := v.replica.state
	v.pace = timing.Lease(s.roster.shortestLease(s.outgoing.shortestLease(v.own.lease)))
	if len(s.list) > 0 {
		v.follow(s.list)
	}
}

// follow notes the list that this voter's group has in force.
func (v *voter) follow(list address.List) {
	if v.lists = v.own.voterLists; !v.lists.accepts(list) {
		v.lists = voterLists{voters: list}
	}
	v.inForce = list
}

// advance does whatever the last event has made possible.
func (v *voter) advance() {
	if v.now >= v.pollAt {
		v.review()
	}
	if v.established() {
		v.proposeUpkeep()
	}
	if v.readAgain && v.leading() {
		v.askForRead()
	}
	if v.expireParked(); len(v.parked) > 0 && v.canServe() {
		v.serveParked()
	}
	if v.leading() {
		v.dismissLeavers()
	}
	if v.stopping && !v.retired {
		v.continueRetiring()
	}
	if v.now >= v.pollAt {
		v.pollOthers()
	}
}

// proposeUpkeep has the leader mark the end of a change of the roster, and the end of a new group's wait.
func (v *voter) proposeUpkeep() {
	s := v.replica.state
	if s.joint() {
		return
	}
	if !s.settled && !v.proposed.settle {
		v.proposed.settle = v.propose(&request{op: opSettle})
	}
	// A group that was founded with the voters of two lists first drops those that are not in force.
	if v.established() && !s.open && !v.proposed.open && v.now >= v.opensAt() && len(s.roster) <= len(s.list) {
		v.proposed.open = v.propose(&request{op: opOpen})
	}
}

// propose reports whether q went into the log.
func (v *voter) propose(q *request) bool {
	v.scratch.Reset()
	q.encode(v.scratch)
	var err error
	return v.drive(func(raw *raft.RawNode) { err = raw.Propose(v.scratch.Record()) }) && err == nil // Raft copies the record
}
