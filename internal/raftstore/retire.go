package raftstore

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
)

// A voter stops cleanly in up to three steps. If it is the leader, it passes that on. At level 2 it then polls, saying
// that it is leaving, until the leader dismisses it. The leader does so once it has made sure that the group works without
// it. Last, the voter says goodbye. All of this only keeps the group working and saves waiting, so a voter may die at any
// point in it.

// retiring is a voter's own clean stop.
type retiring struct {
	stopping  bool
	retired   bool          // it has said goodbye
	giveUpAt  time.Duration // when it does so at the latest; never unless it is stopping and has not retired
	lastWait  time.Duration // the most to which giveUpAt is put off while a leader answers, or could be elected
	successor uint64        // who has been asked to lead

	leaderSpokeAt time.Duration // when a level 2 leader last polled or answered
}

func (v *voter) retire() {
	if v.stopping {
		return
	}
	v.stopping = true
	v.giveUpAt, v.lastWait = v.now+v.lease.RaftTransfer(), v.now+v.lease.RaftLongestLeave()
	if !v.hasLeader() && !v.expectsLeader() {
		v.sayGoodbye(false)
	} else if v.awaitsDismissal() {
		v.pollSoon()
	}
}

// expectsLeader reports whether a voter that has no leader should wait for one to dismiss it. If the leader has just died,
// the election needs this voter, and the winner must shrink the roster. A blank voter may be about to be admitted.
func (v *voter) expectsLeader() bool {
	if v.replica == nil {
		return v.isRecent(v.leaderSpokeAt)
	}
	return v.own.level >= 2
}

func (v *voter) awaitsDismissal() bool { return v.own.level >= 2 && v.stopping && !v.retired }

// mayElect reports whether the voters that answer are a quorum together with this one.
func (v *voter) mayElect() bool {
	return v.replica != nil && v.replica.state.hasQuorum(func(e rosterEntry) bool {
		p := v.peer(e.addr)
		return e.id == v.id || v.answered(p) && p.answer.id == e.id && !p.departed
	})
}

// continueRetiring goes on until another voter leads, because the election may need this one's vote.
func (v *voter) continueRetiring() {
	switch {
	case v.now >= v.giveUpAt || !v.canBeOutlived():
		v.sayGoodbye(false)
	case v.leading():
		if successor := v.bestSuccessor(); successor == raft.None {
			// A leader that has only just been elected may not have heard from those that stay.
			if v.now >= v.leaderSince+v.followerPatience() {
				v.sayGoodbye(false)
			}
		} else if asked, ok := v.replica.state.find(v.successor); !ok || !v.peer(asked.addr).stays() {
			v.successor = successor
			v.drive(func(raw *raft.RawNode) { raw.TransferLeader(successor) })
		}
	case v.hasLeader() && v.leaderPeer().level < 2:
		v.sayGoodbye(false)
	}
}

// canBeOutlived reports whether the group may be able to go on without this voter, if the voter waits for that.
func (v *voter) canBeOutlived() bool {
	if v.replica == nil || len(v.replica.state.roster) == 0 {
		return v.own.level >= 2
	}
	s := v.replica.state
	if v.own.level < 2 || v.releasedVoters() != nil {
		return !v.deserted() && s.roster.hasMajority(func(e rosterEntry) bool { return e.id != v.id && !v.peer(e.addr).departed })
	}
	return !v.deserted() && slices.ContainsFunc(s.roster, func(e rosterEntry) bool { return e.id != v.id && v.peer(e.addr).stays() })
}

// cancelTransfer ends a transfer of leadership that has not succeeded, so that continueRetiring asks again.
func (v *voter) cancelTransfer() {
	if v.successor != raft.None {
		v.successor = raft.None
		v.drive(func(raw *raft.RawNode) { raw.TransferLeader(v.id) })
	}
}

// bestSuccessor returns the voter that stays and has the longest log, or none. Of equals it takes the one that responded
// last, so that a second attempt passes over a voter that has just died.
func (v *voter) bestSuccessor() (best uint64) {
	var longest uint64
	var latest time.Duration
	roster := v.replica.state.roster
	v.drive(func(raw *raft.RawNode) {
		raw.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
			e, ok := roster.find(id)
			p := v.peer(e.addr)
			if !ok || id == v.id || !p.stays() || !v.respondedSince(e, v.now-v.followerPatience()) {
				return
			}
			if best == raft.None || progress.Match > longest || progress.Match == longest && p.respondedAt > latest {
				best, longest, latest = id, progress.Match, p.respondedAt
			}
		})
	})
	return best
}

// isWaitingToLeave reports whether the peer has asked to leave and may still be waiting for its dismissal.
func (v *voter) isWaitingToLeave(p *peer) bool { return p.leaving && !p.dismissed && v.isRunning(p) }

func (v *voter) hasLeavers() bool { return slices.ContainsFunc(v.peers, v.isWaitingToLeave) }

// dismissLeavers lets those go for whom the leader has just made room.
func (v *voter) dismissLeavers() {
	for _, p := range v.peers {
		if v.isWaitingToLeave(p) {
			v.maybeDismiss(p, status{id: p.id, leaving: true})
		}
	}
}

// maybeDismiss tells a voter that the group does not need its ID, if this is the leader and that is so. The voter either
// wants to leave, or has a replica that will never hear from a leader again.
func (v *voter) maybeDismiss(p *peer, s status) {
	if p.level < 2 || v.stopping || !v.canReconfigure() || !v.replica.state.settled {
		return
	}
	state := v.replica.state
	confirmsStaying := func(e rosterEntry) bool {
		other := v.peer(e.addr)
		return e.id == v.id || other.stays() && other.answer.id == e.id && other.answer.askedAt >= p.leavingAt
	}
	if s.leaving {
		// With a level 1 voter the roster cannot shrink, so there is nothing to wait for.
		if state.roster.includes(s.id) && !state.hasQuorum(confirmsStaying) && v.releasedVoters() == nil {
			return
		}
		p.dismissed = true
	} else if s.group == 0 || state.roster.includes(s.id) || s.group != v.replica.group && !p.lists.accepts(state.list) {
		return
	}
	v.send(p.addr, &message{kind: kindDismissal, dismissal: dismissal{
		id: s.id, leaving: s.leaving, group: v.replica.group, index: state.index, list: state.list,
	}})
}

func (v *voter) handleDismissal(d *dismissal) {
	switch r := v.replica; {
	case d.id != v.id:
	case v.stopping:
		if d.leaving && v.awaitsDismissal() && !v.leading() {
			v.sayGoodbye(true)
		}
	case r == nil || v.hasLeader():
	case r.group == d.group && r.state.index <= d.index:
		v.Logger.Info("this voter is no longer in the embedded store's roster", zap.String("voters", describe(d.list)))
		v.follow(d.list)
		v.becomeBlank()
	case r.group != d.group && !r.state.open:
		v.abandon("another group has a leader")
	}
}

// deserted reports whether so many voters have said goodbye that the group has no quorum.
func (v *voter) deserted() bool {
	if v.replica == nil || len(v.replica.state.roster) == 0 {
		return v.own.level < 2 && 2*v.departedSlots().count() >= len(v.own.voters)
	}
	return !v.replica.state.roster.hasMajority(func(e rosterEntry) bool { return !v.hasDeparted(e.addr) })
}

func (v *voter) hasDeparted(addr address.Address) bool {
	return v.peer(addr).departed || v.retired && addr.Equal(v.self)
}

// departedSlots is for level 1 members, which take the store for deserted if a majority of the list is in the set. So it
// leaves out voters that have taken their votes with them.
func (v *voter) departedSlots() slotSet {
	return slotsOf(v.own.voters, func(addr address.Address) bool {
		if v.replica != nil && len(v.replica.state.roster) > 0 && !addr.Equal(v.self) {
			if _, votes := v.replica.state.roster.at(addr); !votes {
				return false
			}
		}
		return v.hasDeparted(addr)
	})
}

// sayGoodbye ends the retirement. If the leader has dismissed this voter the group goes on, whatever this replica knows.
func (v *voter) sayGoodbye(dismissed bool) {
	v.giveUpAt, v.retired = never, true
	g := goodbye{id: v.id, departed: v.departedSlots()}
	if !dismissed && v.replica != nil && len(v.replica.state.roster) > 0 {
		g.deserted = !v.replica.state.roster.hasMajority(func(e rosterEntry) bool { return e.id != v.id && v.peer(e.addr).stays() })
	}
	v.tellCallers(g)
	for _, c := range v.recentCallers() {
		g.callers = append(g.callers, c.addr.String())
	}
	v.multicast(v.withoutSelf(v.participants()), &message{kind: kindGoodbye, goodbye: g})
}

// tellCallers sends g to the members that have called lately and do not vote.
func (v *voter) tellCallers(g goodbye) {
	var others address.List
	for _, c := range v.recentCallers() {
		if v.peer(c.addr).id == 0 {
			others = append(others, c.addr)
		}
	}
	v.multicast(others, &message{kind: kindGoodbye, goodbye: g})
}

func (v *voter) handleGoodbye(from *peer, g *goodbye) {
	// The goodbye may come from an earlier process at that address. A late poll of that process can restore its ID, so
	// leaverID is checked too. That may ignore a true goodbye, which costs no more waiting than a lost one.
	isOutdated := from.id != 0 && (from.id != g.id || from.leaverID == g.id)
	if isOutdated || from.departed {
		return
	}
	from.id, from.departed = g.id, true
	for _, caller := range g.callers {
		v.inheritCaller(address.New(caller))
	}
	v.suspect(from.addr)
	if v.deserted() && (g.deserted || from.level < 2 || v.leading()) {
		// Only the leader hears from the callers, so the other voters' goodbyes do not reach them.
		v.tellCallers(goodbye{id: v.id, departed: v.departedSlots(), deserted: true})
	}
}
