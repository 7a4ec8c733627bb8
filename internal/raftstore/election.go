package raftstore

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
)

// hastyCampaigns is how many campaigns in a row follow each other quickly.
const hastyCampaigns = 4

// electing holds Raft's timers. Raft itself is never ticked, because its timeouts are fixed numbers of ticks and draw
// from a random source that cannot be seeded. Safety depends on none of these times.
type electing struct {
	// raftAt is a leader's next heartbeat, the time at which a follower looks whether its leader has gone silent, or
	// else the next campaign.
	raftAt     time.Duration
	yieldUntil time.Duration // see yields
	campaigns  int           // since this voter last had a leader

	leaderSince time.Duration // when this voter last became the leader, or its roster changed
	heardFrom   uint64        // the sender of the last message from a leader
	heardTerm   uint64        // the term of that message
	heardAt     time.Duration // when that message came
	leaderGone  bool          // that leader has stepped down since, or is suspected of having stopped

	delay     delayGauge
	roundTrip time.Duration // of the latest poll
}

func (v *voter) observeDelay(delay time.Duration) {
	v.delay.observe(v.now, v.pace.RaftDelayMemory(), delay)
}

// followerPatience is how long a follower lets its leader be silent. The leader's timer and the follower's reader may
// both be late, so it allows for the measured delay more than twice.
func (v *voter) followerPatience() time.Duration {
	return min(max(v.pace.RaftElection(), 3*v.delay.peak()), v.pace.RaftLongestElection())
}

// leaderPatience is how long a leader goes on without answers from a majority. It is long even on an idle machine,
// because load comes without warning, and an election under load takes longer than a lease lasts. Followers that do
// not hear the leader replace it without waiting for this. Both a heartbeat and its answer may lie unread meanwhile.
func (v *voter) leaderPatience() time.Duration {
	return min(v.pace.RaftLongestElection()+2*max(v.delay.peak(), v.QueueDelay()), v.pace.Trust())
}

func (v *voter) tickRaft() {
	switch {
	case v.leading():
		v.tickLeader()
	case !v.hasLeader():
		v.campaign()
	case v.now < v.heardAt+v.followerPatience():
		v.raftAt = v.heardAt + v.followerPatience()
	default:
		v.forgetLeader()
	}
}

func (v *voter) tickLeader() {
	if s := v.replica.state; len(s.roster) == 1 && !s.joint() {
		v.raftAt = never
		return
	}
	v.raftAt = v.now + v.pace.RaftHeartbeat()
	since := v.now - v.leaderPatience()
	answers := func(e rosterEntry) bool { return e.id == v.id || v.respondedSince(e, since) }
	if v.leaderSince <= since && !v.replica.state.hasQuorum(answers) {
		v.drive(stepDown)
		return
	}
	if v.drive(sendHeartbeats) {
		v.cancelTransfer()
	}
	if v.hasLeavers() {
		v.review() // a voter that was counted on to stay may have been silent for too long by now
	}
}

// forgetLeader lets this voter grant votes, and has it campaign soon.
func (v *voter) forgetLeader() {
	if v.drive(func(raw *raft.RawNode) { _ = raw.ForgetLeader() }) {
		v.campaignSoon()
	}
}

func (v *voter) campaignSoon() { v.raftAt = v.now + 1 + v.jitter()/2 }

// suspect is told that the voter at addr has probably stopped. A wrong suspicion is harmless: the other followers
// still have their leader or give it time, and so ignore this one's campaign.
func (v *voter) suspect(addr address.Address) {
	if v.hasLeader() && !v.leading() && v.leaderPeer().addr.Equal(addr) {
		v.forgetLeader()
	}
	if leader, known := v.lastLeader(); known && leader.Equal(addr) {
		v.leaderGone = true
	}
}

// lastLeader returns the address of the leader that this voter heard last, even if it has given that one up.
func (v *voter) lastLeader() (address.Address, bool) {
	if v.replica == nil {
		return address.Address{}, false
	}
	return v.addressOf(v.heardFrom)
}

func (v *voter) campaign() {
	v.campaigns++
	v.deferCampaign()
	// A voter that is stopping leaves the election to the others, unless its log may be too long for them to win.
	if !v.stopping || v.awaitsDismissal() && v.campaigns > hastyCampaigns {
		v.drive(func(raw *raft.RawNode) { _ = raw.Campaign() })
	}
}

// deferCampaign sets the time of the next campaign. The first few come quickly, because a lost vote is the likely
// trouble and leases are running out. None comes before the votes of the last one could have arrived.
func (v *voter) deferCampaign() {
	pause := v.pace.RaftElection()/2 + v.jitter()
	if v.campaigns <= hastyCampaigns {
		pause /= 2
	}
	if slow := v.roundTrip * 3 / 2; pause < slow {
		pause = slow + time.Duration(v.Rand.Int64N(int64(slow)))
	}
	v.raftAt = v.now + pause
}

func (v *voter) jitter() time.Duration {
	return time.Duration(v.Rand.Int64N(int64(v.pace.RaftElection())))
}

// noteRaftMessage updates the timers after Raft has handled m.
func (v *voter) noteRaftMessage(from *peer, m *pb.Message) {
	r := v.replica
	switch m.GetType() {
	case pb.MsgApp, pb.MsgHeartbeat, pb.MsgSnap:
		if r.leader == m.GetFrom() && r.term == m.GetTerm() {
			if v.heardTerm == r.term {
				v.observeDelay(v.now - v.heardAt - v.pace.RaftHeartbeat())
			}
			v.heardFrom, v.heardTerm, v.heardAt, v.leaderGone = r.leader, r.term, v.now, false
			v.raftAt = v.now + v.followerPatience()
			if _, votes := r.state.find(r.leader); r.output.reconfigured && !r.output.restored && !votes {
				v.forgetLeader() // it has removed itself, and has stepped down
				v.leaderGone = true
			}
		}
	case pb.MsgAppResp, pb.MsgHeartbeatResp, pb.MsgVoteResp, pb.MsgPreVoteResp:
		from.responder, from.respondedAt = m.GetFrom(), v.now
	case pb.MsgPreVote:
		if address.Compare(from.addr, v.self) < 0 && m.GetFrom() != v.heardFrom && slices.ContainsFunc(r.output.messages, grantsPreVote) {
			v.yieldUntil = v.now + max(v.pace.RaftElection()/4, v.roundTrip)
		}
		if v.awaitsDismissal() && !v.hasLeader() && slices.ContainsFunc(r.output.messages, refusesPreVote) {
			v.campaigns = max(v.campaigns, hastyCampaigns) // the sender's log is too short, so waiting for it is useless
		}
	}
}

// yields reports whether to drop m in order to break a tie. Two voters that campaign at once grant each other's
// pre-votes and then split the vote. So a voter that has just granted a pre-vote to a lower address ignores those that it
// is granted. It does so only in its first campaigns, and never for the leader that it has just lost, because the
// other voter may be unable to hear its votes.
func (v *voter) yields(m *pb.Message) bool {
	return grantsPreVote(m) && v.campaigns <= hastyCampaigns && v.now < v.yieldUntil
}

// givesLeaderTime reports whether to drop m, which would help to replace the leader, because this voter is too short of
// processor time to know that the leader is silent. Say all voters become busy at once, so that each goroutine has to
// wait a second for a processor:
//
//  1. The followers' timers run on time, and they give the leader up. Nothing has yet told them to be more patient.
//  2. The leader's heartbeat waits once or twice to be sent, and once more to be read.
//  3. An election takes four such waits and a renewal two more, and by then every lease is over.
//
// So a voter supports no election for four of its own waits after it has heard from a leader, unless that one is gone.
func (v *voter) givesLeaderTime(m *pb.Message) bool {
	return (m.GetType() == pb.MsgPreVote || grantsPreVote(m)) && !v.leaderGone && v.now < v.heardAt+4*v.QueueDelay()
}

func grantsPreVote(m *pb.Message) bool  { return m.GetType() == pb.MsgPreVoteResp && !m.GetReject() }
func refusesPreVote(m *pb.Message) bool { return m.GetType() == pb.MsgPreVoteResp && m.GetReject() }

func (v *voter) leaderChanged() {
	v.dismissCallers()
	v.campaigns = 0
	switch {
	case !v.hasLeader():
		v.deferCampaign()
		return
	case !v.leading():
		v.raftAt = v.now + v.followerPatience()
	default:
		v.raftAt, v.leaderSince = v.now+v.pace.RaftHeartbeat(), v.now
	}
	leader, _ := v.addressOf(v.replica.leader)
	v.Logger.Debug("the embedded store has a leader", zap.Stringer("leader", leader), zap.Uint64("term", v.replica.term))
}
