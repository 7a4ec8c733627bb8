package raftstore

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
)

// This file decides when a replica ends and when a group begins. A new group is empty, so it must not serve while a lease
// from an older one is still trusted. That holds because:
//
//  1. Only a blank voter offers its ID. An ID goes to the first group that addresses it, and ends with that replica.
//  2. The founder collects an ID from every participant: each voter in its own two lists, each voter in theirs, and so on.
//     It holds no election, so the group commits nothing, until every participant has joined under that ID.
//  3. So each participant was blank from its answer until it joined. The instant of founding lies between the two, and at
//     that instant no participant had a replica of an older group.
//  4. Every quorum of an older group includes a participant. A roster that has shrunk is still part of the list in force.
//     That list is among the participants' lists, because a group moves to a new list only when its running voters have
//     both, and the operator drops the old list only after the move.
//  5. So the older group had no quorum at that instant, and it never regains one: the IDs that it knew at those addresses
//     have ended, and admitting another takes a commit. It serves no request that was sent after that instant.
//  6. A member counts its lease from when it sent a request, and for no longer than the cap in the reply, which is the
//     longest Lease in the older group's roster.
//  7. The new group opens when its leader's replica is as old as the longest Lease among the participants, and every
//     replica began after the instant of founding. That outlasts the cap, unless the operator has shortened the Lease.
//
// No step depends on a message being recent. The judgements below decide only how soon a group works, and that none is
// given up needlessly. A level 1 founder is content with a majority in step 2, and mayShrink makes up for that. An operator
// who breaks the rule of step 4 is usually stopped by rivals.go.

// founding is a voter's part in beginning a group.
type founding struct {
	knewGroup bool // it has been in a group, or heard of one

	// joiners holds the founder's latest response from each voter that has joined. It is nil at other voters, and once
	// all have joined.
	joiners map[uint64]*pb.Message
}

// becomeBlank ends the replica, if there is one, and draws the ID for the next.
func (v *voter) becomeBlank() {
	slot := v.own.voters.Index(v.self)
	if slot < 0 {
		slot = v.own.former.Index(v.self)
	}
	v.id, v.replica, v.joiners = newID(v.Rand, slot), nil, nil
	v.raftAt, v.campaigns, v.heardTerm, v.pace = never, 0, 0, v.lease
	v.dismissCallers()
	v.restartPolling()
}

// join spends the voter's ID on group. Only the founder has a configuration. The others get it in a snapshot.
func (v *voter) join(group uint64, initial configuration) {
	r, err := newReplica(v.id, group, &v.own, initial)
	if err != nil {
		v.Logger.Error("the embedded store could not start a replica", zap.Error(err))
		v.becomeBlank()
		return
	}
	v.replica, v.joinedAt, v.knewGroup = r, v.now, true
	v.adoptConfiguration()
	v.deferCampaign()
	v.restartPolling()
}

// reviewGroup lets a voter without a leader give up its group, and the founder start one when all have.
func (v *voter) reviewGroup() {
	if v.replica == nil {
		v.maybeFound()
	} else if reason := v.abandonReason(); reason != "" {
		v.abandon(reason)
		v.maybeFound()
	}
}

func (v *voter) abandon(reason string) {
	v.Logger.Warn("the embedded store gives up its group", zap.String("reason", reason))
	v.becomeBlank()
}

// abandonReason says why the replica's group will never work again, or nothing if it might.
func (v *voter) abandonReason() string {
	group, roster, everyone := v.replica.group, v.replica.state.roster, v.participants()
	isElsewhere := func(a *answer) bool { return a.group != 0 && a.group != group }
	if len(v.answering(everyone, isElsewhere)) > len(everyone)/2 {
		return "a majority of the voters is in another"
	}
	if v.joiners != nil && slices.ContainsFunc(roster, func(e rosterEntry) bool {
		p := v.peer(e.addr)
		return v.joiners[e.id] == nil && v.answered(p) && (p.answer.id != e.id || isElsewhere(&p.answer))
	}) {
		return "a voter that had offered to found it cannot join"
	}
	if !v.allAnswer(everyone, func(a *answer) bool { return !a.hasLeader }) {
		return "" // no other can be founded without every voter, and a silent one may yet save this one
	}
	mayRemember := func(e rosterEntry) bool {
		p := v.peer(e.addr)
		return !v.answered(p) || p.answer.group == group || p.answer.group == 0 && p.answer.id == e.id
	}
	switch {
	case len(roster) == 0 && v.answering(everyone, func(a *answer) bool { return a.group == group && a.hasRoster }) == nil:
		return "no voter has its records"
	case len(roster) > 0 && !roster.hasMajority(mayRemember):
		return "a majority of the voters has restarted"
	case v.allAnswer(everyone, func(a *answer) bool { return v.now-a.leaderlessSince >= v.lease.RaftAbandon() }):
		// A majority remembers the group and still cannot elect, because a voter was lost during a joint change.
		return "every voter answers, and none has had a leader for two leases"
	}
	return ""
}

// maybeFound starts a group if every voter is blank and this one is the first of their list. The others join when its
// first Raft message reaches them.
func (v *voter) maybeFound() {
	everyone := v.participants()
	isFree := func(a *answer) bool { return a.group == 0 && !a.leaving && !a.hasRival }
	if len(everyone) > maxRoster || !v.allAnswer(everyone, isFree) || v.rivals() != nil {
		return
	}
	initial := configuration{list: v.agreedList(everyone)}
	if len(initial.list) == 0 || !initial.list[0].Equal(v.self) {
		return
	}
	hasLevel1 := false
	for _, addr := range everyone {
		s := v.status()
		if p := v.peer(addr); !addr.Equal(v.self) {
			s, hasLevel1 = p.answer.status, hasLevel1 || p.level < 2
		}
		if initial.roster.includes(s.id) {
			return // no honest voter offers another's ID, and Raft would panic
		}
		initial.roster = append(initial.roster, rosterEntry{id: s.id, addr: addr, lease: s.lease})
	}
	if hasLevel1 && !initial.roster.fitsLevel1(&v.own) {
		return
	}
	initial.foundingWait = initial.roster.longestLease()

	v.counters.Founded++
	if v.knewGroup {
		v.counters.FoundedAnew++
	}
	v.Logger.Info("founding the embedded store; it opens in one lease", zap.Bool("anew", v.knewGroup))
	if v.join(1+v.Rand.Uint64N(maxIndex), initial); v.replica != nil {
		if v.own.level >= 2 && len(everyone) > 1 {
			v.joiners = make(map[uint64]*pb.Message)
		}
		v.campaign()
	}
}

// agreedList returns the list that a group of these voters begins with, or nil if there is none that all accept. It is
// the same whichever of them asks.
func (v *voter) agreedList(everyone address.List) address.List {
	listsOf := func(addr address.Address) voterLists {
		if addr.Equal(v.self) {
			return v.lists
		}
		return v.peer(addr).lists
	}
	first := listsOf(everyone[0])
	for _, list := range []address.List{first.voters, first.former} {
		if !slices.ContainsFunc(everyone, func(addr address.Address) bool { return !listsOf(addr).accepts(list) }) {
			return list
		}
	}
	return nil
}

// collectJoiner takes a Raft message at a founder that waits for every voter to join. It returns what Raft may now see,
// which is nothing until the last voter has responded. No other replica has a roster yet, so no other can campaign.
func (v *voter) collectJoiner(m *pb.Message) (released []*pb.Message) {
	roster := v.replica.state.roster
	if m.GetType() == pb.MsgPreVoteResp && m.GetFrom() != v.id && roster.includes(m.GetFrom()) {
		v.joiners[m.GetFrom()] = m
	}
	if len(v.joiners) < len(roster)-1 {
		return nil
	}
	for _, e := range roster {
		if e.id != v.id {
			released = append(released, v.joiners[e.id])
		}
	}
	v.joiners = nil
	return released
}
