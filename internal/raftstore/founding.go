package raftstore

import (
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
)

// Safety rests on three rules. Only a blank voter offers its ID. An ID goes to the first group that addresses it, and
// ends with that replica. A group opens only when a leader's own replica is a Lease old.
//
// A new group can commit only once a majority has joined it under the IDs that the founder collected. Each of those was
// blank from before the founding until after it, so at that instant no older group had a majority; and none regains
// one, since admitting a voter takes a commit. Every replica is younger than that instant. No step depends on a message
// being recent: the judgements in this file decide only how soon a group works, and that none is given up needlessly.

// polling is how a voter learns the status of the others. It polls while it has no leader.
type polling struct {
	pollNonce uint64 // drawn again whenever the ID, the leader or the roster changes; it voids earlier answers
	pollAt    time.Duration
	pollPause time.Duration
	knewGroup bool // it has been in a group, or heard of one
}

type answer struct {
	status                        // zero if there is none
	askedAt         time.Duration // when the poll was sent
	leaderlessSince time.Duration // it has answered without a gap, and without a leader, from then on
}

func (v *voter) status() status {
	if v.replica == nil {
		return status{id: v.id}
	}
	return status{id: v.id, group: v.replica.group, hasRoster: len(v.replica.state.roster) > 0, hasLeader: v.hasLeader()}
}

func (v *voter) becomeBlank() {
	v.id, v.replica = newID(v.Rand, v.slot), nil
	v.raftAt, v.openAt, v.campaigns, v.heardTerm = never, never, 0, 0
	v.dismissCallers()
	v.restartPolling()
}

// join spends the voter's ID on group. Only the founder knows the roster.
func (v *voter) join(group uint64, founders roster) {
	r, err := newReplica(v.id, group, len(v.Voters), founders)
	if err != nil {
		v.Logger.Error("the embedded store could not start a replica", zap.Error(err))
		v.becomeBlank()
		return
	}
	v.replica, v.openAt, v.knewGroup = r, v.now+v.lease.FoundingWait(), true
	v.deferCampaign()
	v.restartPolling()
}

func (v *voter) restartPolling() {
	v.pollNonce, v.pollAt, v.pollPause = v.Rand.Uint64(), never, 0
	v.proposedOpen, v.proposedSettle = false, false
	for slot := range v.peers {
		v.peers[slot].answer = answer{}
	}
	if !v.hasLeader() || v.canReplace() { // a leader asks once, in case a blank voter is waiting
		v.pollAt = v.now
	}
}

func (v *voter) pollOthers() {
	v.multicast(v.others(), v.newPoll(kindPoll))
	v.pollAt = never
	if !v.hasLeader() {
		v.pollPause = v.nextPause(v.pollPause)
		v.pollAt = v.now + v.pollPause
	}
}

func (v *voter) newPoll(k kind) *message {
	return &message{kind: k, poll: poll{status: v.status(), nonce: v.pollNonce, sentAt: v.now}}
}

// handlePoll answers. The sender's status may be stale, so news in it is only a reason to ask.
func (v *voter) handlePoll(slot int, p poll, prompted bool) {
	v.see(p.id)
	v.send(v.Voters[slot], &message{kind: kindAnswer, poll: poll{status: v.status(), nonce: p.nonce, sentAt: p.sentAt}})
	news := !v.hasLeader() && (!v.answered(slot) || v.peers[slot].answer.status != p.status)
	if !prompted && (news || v.shouldAdmit(p.status)) {
		v.send(v.Voters[slot], v.newPoll(kindPollBack))
	}
}

func (v *voter) handleAnswer(slot int, p poll) {
	a := &v.peers[slot].answer
	if p.nonce != v.pollNonce || p.sentAt > v.now || !v.isRecent(p.sentAt) || a.id != 0 && p.sentAt < a.askedAt {
		return
	}
	v.see(p.id)
	v.roundTrip = v.now - p.sentAt
	if !v.answered(slot) || a.hasLeader || p.hasLeader {
		a.leaderlessSince = v.now
	}
	a.status, a.askedAt = p.status, p.sentAt
	v.knewGroup = v.knewGroup || p.group != 0
	if v.shouldAdmit(p.status) {
		v.admit(p.id)
	} else {
		v.review()
	}
}

func (v *voter) isRecent(t time.Duration) bool { return t >= v.now-v.lease.RaftPollValidity() }

func (v *voter) answered(slot int) bool {
	a := &v.peers[slot].answer
	return a.id != 0 && v.isRecent(a.askedAt)
}

// answering returns the other voters that have a recent answer which passes test.
func (v *voter) answering(test func(*answer) bool) (s slotSet) {
	for slot := range v.peers {
		if v.answered(slot) && test(&v.peers[slot].answer) {
			s |= only(slot)
		}
	}
	return s
}

// review lets a voter without a leader give up its group, and the founder start one when all have.
func (v *voter) review() {
	if v.hasLeader() || v.stopping {
		return
	}
	if v.replica != nil {
		why := v.abandonReason()
		if why == "" {
			return
		}
		v.Logger.Warn("the embedded store gives up its group", zap.String("reason", why))
		v.becomeBlank()
	}
	if v.slot == founderSlot && v.answering(func(a *answer) bool { return a.group == 0 }) == v.others() {
		v.found()
	}
}

// abandonReason says why the replica's group will never work again, or nothing if it might.
func (v *voter) abandonReason() string {
	group, roster := v.replica.group, v.replica.state.roster
	if v.isMajority(v.answering(func(a *answer) bool { return a.group != 0 && a.group != group })) {
		return "a majority of the voters is in another"
	}
	if v.answering(func(a *answer) bool { return !a.hasLeader }) != v.others() {
		return "" // no other can be founded without every voter, and a silent one may yet save this one
	}
	if len(roster) == 0 {
		if v.answering(func(a *answer) bool { return a.group == group && a.hasRoster }) == 0 {
			return "no voter has its records"
		}
	} else {
		members := v.answering(func(a *answer) bool { return a.group == group || a.group == 0 && roster.includes(a.id) })
		if !v.isMajority(members | only(v.slot)) {
			return "a majority of the voters has restarted"
		}
	}
	// A majority remembers the group and still cannot elect: a second voter restarted during a joint change.
	if v.answering(func(a *answer) bool { return v.now-a.leaderlessSince >= v.lease.RaftAbandon() }) == v.others() {
		return "every voter answers, and none has had a leader for two leases"
	}
	return ""
}

// found starts a group. The others join when its first Raft message reaches them.
func (v *voter) found() {
	founders := make(roster, len(v.peers))
	for slot := range founders {
		founders[slot] = v.peers[slot].answer.id
	}
	founders[v.slot] = v.id
	v.counters.Founded++
	if v.knewGroup {
		v.counters.FoundedAnew++
	}
	v.Logger.Info("founding the embedded store; it opens in one lease", zap.Bool("anew", v.knewGroup))
	if v.join(1+v.Rand.Uint64N(maxIndex), founders); v.replica != nil {
		v.campaign()
	}
}

func (v *voter) canReplace() bool { return v.established() && !v.replica.state.joint() }

func (v *voter) shouldAdmit(s status) bool {
	return s.group == 0 && v.canReplace() && !v.replica.state.roster.includes(s.id)
}

// admit puts id in its slot in one joint change, so that a majority always means a majority of the slots. If Raft drops
// the proposal, the blank voter's next poll brings it back.
func (v *voter) admit(id uint64) {
	slot := slotOfID(id)
	v.Logger.Info("readmitting a restarted voter to the embedded store", zap.String("voter", v.Voters[slot]))
	change := &pb.ConfChangeV2{
		Transition: pb.ConfChangeTransitionJointImplicit.Enum(),
		Changes: []*pb.ConfChangeSingle{
			{Type: pb.ConfChangeRemoveNode.Enum(), NodeId: new(v.replica.state.roster[slot])},
			{Type: pb.ConfChangeAddNode.Enum(), NodeId: new(id)},
		},
	}
	v.drive(func(raw *raft.RawNode) { _ = raw.ProposeConfChange(change) })
}
