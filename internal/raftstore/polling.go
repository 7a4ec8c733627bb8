package raftstore

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
)

// polling is how a voter learns the status of the others. It polls while it has no leader, while it waits to leave, and
// while the voters are being changed. A leader also polls when the roster may need mending.
type polling struct {
	pollNonce uint64 // drawn again whenever the ID, the leader or the roster changes, which voids earlier answers
	pollAt    time.Duration
	pollPause time.Duration
}

// An answer is the latest status that a peer has given in answer to the present pollNonce.
type answer struct {
	status                        // zero if there is none
	askedAt         time.Duration // when the poll was sent
	leaderlessSince time.Duration // it has answered without a gap, and without a leader, from then on
}

func (v *voter) status() status {
	s := status{id: v.id, lease: v.own.lease, leaving: v.stopping, leading: v.leading(), hasRival: v.rivals() != nil}
	if r := v.replica; r != nil {
		s.group, s.hasRoster, s.hasLeader = r.group, len(r.state.roster) > 0, v.hasLeader()
	}
	return s
}

// restartPolling forgets all answers, and whatever this voter has proposed as the leader.
func (v *voter) restartPolling() {
	v.pollNonce, v.pollAt, v.pollPause = v.Rand.Uint64(), never, 0
	v.proposed = proposals{}
	for _, p := range v.peers {
		p.answer = answer{}
	}
	if v.keepsPolling() || v.canReconfigure() { // a leader asks once, in case a blank voter is waiting
		v.pollAt = v.now
	}
}

func (v *voter) keepsPolling() bool {
	switch {
	case !v.hasLeader() || v.awaitsDismissal():
		return true
	case v.leading():
		s := v.replica.state
		return !s.roster.isFull(s.list) || v.hasLeavers() || v.requestedList() != nil
	default:
		return v.lists.asksToReplace(v.replica.state.list)
	}
}

// pollSoon has the voter poll at the end of this event, and then at short intervals again.
func (v *voter) pollSoon() { v.pollAt, v.pollPause = v.now, 0 }

func (v *voter) pollOthers() {
	asked := v.participants()
	if v.leading() {
		asked = union(asked, v.replica.state.list, v.requestedList())
	}
	v.multicast(v.withoutSelf(asked), v.newPoll(kindPoll))
	v.pollAt = never
	if v.keepsPolling() {
		if v.awaitsDismissal() {
			v.pollPause = 0 // it has little time, so it does not back off
		}
		v.pollPause = nextPause(v.pace, v.pollPause)
		v.pollAt = v.now + v.pollPause
	}
}

func (v *voter) newPoll(k kind) *message {
	return &message{kind: k, poll: poll{status: v.status(), lists: v.lists, nonce: v.pollNonce, sentAt: v.now}}
}

// handlePoll answers a poll. The sender's status may be stale, so news in it is only a reason to ask.
func (v *voter) handlePoll(from *peer, p poll, prompted bool) {
	v.noteStatus(from, p)
	if v.replica == nil && from.level < 2 && !p.hasLeader {
		// The sender may be a level 1 founder, which counts on no voter but those of its own list.
		if len(v.lists.former) > 0 || !sameList(v.lists.voters, v.own.voters) {
			return
		}
		v.toldFounderAt = v.now
	}
	v.send(from.addr, &message{kind: kindAnswer, poll: poll{status: v.status(), lists: v.lists, nonce: p.nonce, sentAt: p.sentAt}})
	news := !v.hasLeader() && (!v.answered(from) || from.answer.status != p.status)
	if !prompted && (news || v.canReconfigure() && v.mayAdmit(from, p.status)) {
		v.send(from.addr, v.newPoll(kindPollBack))
	}
	v.maybeDismiss(from, p.status)
}

func (v *voter) handleAnswer(from *peer, p poll) {
	a := &from.answer
	if p.nonce != v.pollNonce || p.sentAt > v.now || !v.isRecent(p.sentAt) || a.id != 0 && p.sentAt < a.askedAt {
		return
	}
	v.roundTrip = v.now - p.sentAt
	if !v.answered(from) || a.hasLeader || p.hasLeader {
		a.leaderlessSince = v.now
	}
	a.status, a.askedAt = p.status, p.sentAt
	v.noteStatus(from, p)
	v.knewGroup = v.knewGroup || p.group != 0
	v.review()
}

// noteStatus keeps what a poll or an answer says about its sender's ID, which stays true however old the message is.
func (v *voter) noteStatus(from *peer, p poll) {
	from.see(p.id)
	from.lists = p.lists
	v.noteRivalry(from, p)
	if p.leaving && !from.leaving {
		from.leaving, from.leavingAt = true, v.now
		if v.leading() {
			v.pollSoon() // to learn who stays
		}
	}
	if p.leading {
		v.leaderSpokeAt = v.now
	}
	if v.awaitsDismissal() && (p.leading || !v.leading() && v.mayElect()) {
		v.giveUpAt = min(v.now+v.lease.RaftTransfer(), v.lastWait)
	}
	if v.pollAt == never && v.keepsPolling() {
		v.pollSoon()
	}
}

// review acts on what the answers say.
func (v *voter) review() {
	switch {
	case v.stopping:
	case v.leading():
		v.reviewRoster()
	case !v.hasLeader():
		v.reviewGroup()
	}
}

func (v *voter) isRecent(t time.Duration) bool { return t >= v.now-v.lease.RaftPollValidity() }

// answered reports whether the peer has a recent answer, from the ID that the rest of its record describes. A delayed
// poll of an earlier process at that address brings back the earlier lists, and those must not pass for the answer's.
func (v *voter) answered(p *peer) bool {
	return p.answer.id != 0 && p.answer.id == p.id && v.isRecent(p.answer.askedAt)
}

// answering returns those of the voters, other than this one, that have a recent answer which passes test.
func (v *voter) answering(voters address.List, test func(*answer) bool) address.List {
	return filter(voters, func(addr address.Address) bool {
		p := v.peer(addr)
		return v.answered(p) && test(&p.answer)
	})
}

// allAnswer reports whether each of the voters, other than this one, has a recent answer which passes test.
func (v *voter) allAnswer(voters address.List, test func(*answer) bool) bool {
	return len(v.answering(voters, test)) == len(v.withoutSelf(voters))
}

// participants returns the voters that a founding needs: those of this voter's lists, those of their lists, and so on.
func (v *voter) participants() address.List {
	all := v.lists.all()
	for grown := true; grown && len(all) <= maxRoster; {
		known := all
		for _, addr := range known {
			if p := v.peer(addr); v.answered(p) && !sameList(p.lists.all(), known) {
				all = union(all, p.lists.voters, p.lists.former)
			}
		}
		grown = len(all) > len(known)
	}
	return all
}
