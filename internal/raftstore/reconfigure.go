package raftstore

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
)

// This file is the leader's upkeep of the roster. It admits restarted voters, shrinks the roster to itself when those
// that stay would be no majority, grows it back, and moves to another list. Each is one change in Raft's log.

func (v *voter) canReconfigure() bool {
	return v.established() && !v.replica.state.joint() && !v.proposed.roster
}

// reviewRoster proposes the change that the answers call for, if any.
func (v *voter) reviewRoster() {
	if !v.canReconfigure() {
		return
	}
	s := v.replica.state
	if v.hasLeavers() && !s.hasQuorum(v.mayStay) && v.releasedVoters() == nil {
		if self, _ := s.roster.find(v.id); v.mayShrink() {
			v.Logger.Warn("a voter is leaving and too few would remain, so this one runs the embedded store alone for now")
			v.counters.ShrinksProposed++
			v.proposeRoster(s.list, roster{self})
		}
		return
	}
	if change := v.change(); change.To != nil && change.WaitingFor == nil {
		if next, ok := v.fillRoster(change.To); ok {
			v.Logger.Info("changing the embedded store's voters", zap.String("voters", describe(change.To)))
			v.proposeRoster(change.To, next)
			return
		}
	}
	if next, ok := v.fillRoster(s.list); ok && !slices.Equal(next.ids(), s.roster.ids()) {
		v.proposeRoster(s.list, next)
	}
}

// mayStay reports whether a voter can be counted on after those that are leaving have left.
func (v *voter) mayStay(e rosterEntry) bool {
	since := v.now - v.followerPatience()
	return e.id == v.id || v.peer(e.addr).stays() && e.lease > 0 && (v.leaderSince > since || v.respondedSince(e, since))
}

// mayShrink reports whether this voter can become the only one without risk of a second group.
//
// It must be in the list in force, because a later founding may ask no others. A group that was founded during a change
// begins with the voters of both lists, so its leader need not be.
//
// A level 1 founder commits once a majority has joined. Say B tells founder A that it is blank, and is then admitted to
// C's group. C leaves, which shrinks that group to B. C restarts, tells A that it is blank too, and joins A's new group.
// Now there are two. So B is not left alone until its answer is too old for A to use, and the same goes for an answer
// that an earlier process at B's address may have given. Only the first voter of a list founds, so there is no need to
// wait if that is known to run at level 2.
func (v *voter) mayShrink() bool {
	list := v.replica.state.list
	if !list.Contains(v.self) {
		return false
	}
	founder := v.peer(list[0])
	if founder.addr.Equal(v.self) || v.answered(founder) && founder.level >= 2 {
		return true
	}
	// A founder that this process has answered has its Lease, which may be longer than the group's shortest.
	return v.now-v.toldFounderAt >= v.lease.RaftShrinkGuard() && v.now-v.startedAt >= v.pace.RaftShrinkGuard()
}

// mayAdmit reports whether a voter with the given status could be given a place in the roster.
func (v *voter) mayAdmit(p *peer, s status) bool {
	state := v.replica.state
	if s.group != 0 && !v.isLeftBehind(p, s) {
		return false
	}
	if !p.stays() || p.id != s.id || state.roster.includes(s.id) || !p.lists.accepts(state.list) {
		return false
	}
	if !state.list.Contains(p.addr) && !p.lists.asksToReplace(state.list) {
		return false
	}
	isAlike := s.lease == v.own.lease && sameList(p.lists.voters, v.own.voters)
	return isAlike || v.releasedProcesses() == nil
}

// isLeftBehind reports whether a level 1 voter has a replica of this group and no place in the roster, which shrank
// while the voter was cut off. It knows no dismissal, and never gives up a group that has a leader, so it is admitted
// again under the ID that it has. That is safe, because its replica has forgotten nothing. It then catches up from a
// snapshot, or else meets the shrunk roster in the log, drops its replica, and is admitted like any blank voter.
func (v *voter) isLeftBehind(p *peer, s status) bool {
	return v.own.level >= 2 && p.level < 2 && s.group == v.replica.group && !v.replica.state.roster.includes(s.id)
}

// fillRoster returns the full roster for list, in which blank voters have replaced their former selves. It reports false
// if that roster could not work.
func (v *voter) fillRoster(list address.List) (next roster, ok bool) {
	s := v.replica.state
	if s.roster.isFull(list) && v.answering(list, func(a *answer) bool { return !s.roster.includes(a.id) }) == nil {
		return s.roster, true
	}
	for slot, addr := range list {
		e, kept := s.roster.at(addr)
		if p := v.peer(addr); v.answered(p) && v.mayAdmit(p, p.answer.status) && p.level >= 2 {
			e = rosterEntry{id: p.id, addr: addr, lease: p.answer.lease}
		} else if !kept {
			e = rosterEntry{id: newID(v.Rand, slot), addr: addr}
		}
		next = append(next, e)
	}
	v.admitLevel1(next)

	// Once the change is committed nothing more can be without the new roster, so its voters must have just answered.
	// One that was left behind does not count, because it may be about to drop its replica.
	justAnswered := func(e rosterEntry) bool {
		p := v.peer(e.addr)
		return e.id == v.id || p.answer.id == e.id && p.stays() && !v.isLeftBehind(p, p.answer.status) &&
			v.now-p.answer.askedAt <= v.roundTrip+v.pace.RaftHeartbeat()
	}
	return next, s.roster.isFull(list) || next.hasMajority(justAnswered)
}

// admitLevel1 puts level 1 voters into next if they could read every state that they would be sent.
func (v *voter) admitLevel1(next roster) {
	s := v.replica.state
	if !next.fitsLevel1(&v.own) || !s.open && s.foundingWait != v.own.lease {
		return
	}
	// A roster cannot shrink beside a level 1 voter, so one that has shrunk takes none until every voter is back. Otherwise
	// a rollback would go on to this voter, and stop the group. See level1Outgoing for what they are sent meanwhile.
	// A level 1 voter is back even if it has a replica, because it drops that only after the roster has grown.
	isAway := func(addr address.Address) bool {
		p := v.peer(addr)
		return !v.answered(p) || p.answer.group != 0 && p.level >= 2
	}
	allAreBack := len(s.roster) == 1 && sameList(s.list, v.own.voters) && !slices.ContainsFunc(v.withoutSelf(s.list), isAway)
	if !s.roster.fitsLevel1(&v.own) && !allAreBack {
		return
	}
	for slot, e := range next {
		if p := v.peer(e.addr); p.level < 2 && v.answered(p) && v.mayAdmit(p, p.answer.status) {
			next[slot] = rosterEntry{id: p.id, addr: e.addr, lease: v.own.lease}
		}
	}
}

// proposeRoster asks Raft to replace the roster in one step, so that a majority never means less than it should. If Raft
// drops the proposal, the next answer to a poll brings it back.
func (v *voter) proposeRoster(list address.List, next roster) {
	s, change := v.replica.state, new(pb.ConfChangeV2)
	for _, e := range s.roster {
		if !next.includes(e.id) {
			change.Changes = append(change.Changes, &pb.ConfChangeSingle{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(e.id)})
		}
	}
	for _, e := range next {
		if s.roster.includes(e.id) {
			continue
		}
		change.Changes = append(change.Changes, &pb.ConfChangeSingle{Type: pb.ConfChangeAddNode.Enum(), NodeId: new(e.id)})
		if e.lease > 0 {
			v.Logger.Info("admitting a voter to the embedded store", zap.Stringer("voter", e.addr))
		}
	}
	if change.Changes == nil { // only the list changes, and Raft would take an empty change for the end of a joint one
		change.Changes = append(change.Changes, &pb.ConfChangeSingle{Type: pb.ConfChangeUpdateNode.Enum(), NodeId: new(v.id)})
	}
	if len(s.roster) > 1 || len(next) != 2 || !next.includes(v.id) {
		change.Transition = pb.ConfChangeTransitionJointImplicit.Enum()
	}
	if v.own.level >= 2 {
		change.Context = (&configuration{list: list, roster: next}).encode()
	}
	var err error
	v.proposed.roster = true // first, because a sole voter applies the change at once, and that clears it
	if v.drive(func(raw *raft.RawNode) { err = raw.ProposeConfChange(change) }) && err != nil {
		v.proposed.roster = false
	}
}
