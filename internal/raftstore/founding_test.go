package raftstore

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

var patientList = storecall.Call{Timeout: 6 * lease}

func TestFreshVotersFoundAtOnceAndServeAfterOneLease(t *testing.T) {
	for _, voters := range []int{1, 2, 3, 5, MaxVoters} {
		for _, last := range []int{0, voters - 1} {
			t.Run(fmt.Sprintf("%d voters, %d last", voters, last), func(t *testing.T) {
				w := newWorld(t, 1, voters, 1)
				for i := range w.members {
					if i != last {
						w.start(i)
					}
				}
				w.run(3*lease + 7*latency)
				w.start(last)
				started := w.now
				w.await(10*roundTrip, "all to vote", w.allVoting)
				require.NoError(t, w.call(voters, patientList).Err)
				require.GreaterOrEqual(t, w.now-started, lease)
				require.Less(t, w.now-started, lease+10*roundTrip)
				require.Equal(t, Counters{Founded: 1, SnapshotsRestored: uint64(voters - 1)}, w.counters())
			})
		}
	}
}

func TestFirstLeaseOutlastsItsLeader(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.startAll()
	w.run(lease / 2)
	w.stop(w.leader())
	require.NoError(t, w.call(3, patientList).Err)
	require.GreaterOrEqual(t, w.now, lease)
	require.Less(t, w.now, lease+20*roundTrip)
}

func TestVotersThatCampaignAtOnceDoNotSplitTheVote(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.stop(0)
	w.drop(func(*packet, *message) bool { return true })
	w.await(lease/5, "both to miss the leader", func() bool { return !w.members[1].Voting() && !w.members[2].Voting() })
	w.route = nil
	for _, m := range w.members[1:] {
		m.voter.raftAt = w.clock(m)
		w.finish(m)
	}
	w.await(3*roundTrip, "a leader", func() bool { return w.leader() == 1 })
}

func TestElectionSucceedsOnASlowNetwork(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.route = func(*packet) []time.Duration { return []time.Duration{lease / 25} }
	w.stop(0)
	require.NoError(t, w.call(1, storecall.Call{Timeout: 2 * lease}).Err)
}

func TestRestartedVoterIsBackInAFewRoundTrips(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustSwap(3, "key", 0, []byte("value"))
	w.start(2)
	require.False(t, w.members[2].Voting())
	w.await(10*roundTrip, "all to vote", w.allVoting)
	require.Equal(t, uint64(1), w.counters().VotersReplaced)

	w.stop(0)
	require.Len(t, w.mustList(3), 1, "the restarted voter is half of the majority")
}

func TestLostSnapshotIsSentAgain(t *testing.T) {
	w := openWorld(t, 3, 0)
	lost := 0
	w.drop(func(_ *packet, m *message) bool {
		if m.raft.GetType() != pb.MsgSnap || lost == 2 {
			return false
		}
		lost++
		return true
	})
	w.start(2)
	w.await(lease/10, "all to vote", w.allVoting)
	require.Equal(t, 2, lost)
}

func TestRollingRestartKeepsTheGroup(t *testing.T) {
	for seed := range effort[uint64](8, 24, 1000) {
		voters := 3 + int(seed%3)
		w := newWorld(t, seed, voters, 1)
		w.startAll()
		w.run(lease + lease/10)
		w.route = lossy(w, 0.1, lease/200)
		renewals := w.renew(voters)
		for turn := range 2 * voters {
			i := (turn + int(seed)) % voters
			w.start(i)
			w.await(2*lease, "the restarted voter", w.members[i].Voting) // and not a moment longer
		}
		w.run(lease)
		require.Equal(t, uint64(1), w.counters().Founded, "seed %d", seed)
		require.Less(t, w.now-renewals.lastAt, lease/2)
	}
}

func TestVotingWaitsUntilAMajorityKnowsTheChangeIsOver(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.start(2)
	restarted := w.members[2].voter
	w.drop(func(p *packet, m *message) bool { // cuts each append short of opSettle
		at := slices.IndexFunc(m.raft.GetEntries(), func(entry *pb.Entry) bool {
			return entry.GetType() == pb.EntryNormal && operation(wire.NewReader(entry.GetData()).Uint()) == opSettle
		})
		if at >= 0 {
			m.raft.Entries = m.raft.Entries[:at]
			p.body = m.encode(wire.NewWriter())
		}
		return false
	})
	w.run(lease / 20)
	require.True(t, restarted.replica.state.roster.includes(restarted.id))
	require.False(t, restarted.replica.state.joint())
	require.False(t, w.members[2].Voting())
	w.route = nil
	w.await(lease/10, "all to vote", w.allVoting)
}

func TestSecondRestartDuringTheJointChangeFoundsAnew(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustSwap(3, "key", 0, []byte("value"))
	w.start(2)
	w.await(10*roundTrip, "the joint change", func() bool { return w.members[0].voter.replica.state.joint() })
	w.start(1)
	require.ErrorIs(t, w.call(3, patientList).Err, storecall.ErrReplaced)
	require.Empty(t, w.mustList(3))
	require.True(t, w.allVoting())
	require.Equal(t, uint64(1), w.counters().FoundedAnew)
}

func TestLosingAMajorityFoundsAnewAndWaitsALease(t *testing.T) {
	for _, restarted := range [][]int{{0, 1, 2}, {0, 1}, {1, 2}} {
		t.Run(fmt.Sprint(restarted), func(t *testing.T) {
			w := openWorld(t, 3, 1)
			version := w.mustSwap(3, "key", 0, []byte("old"))
			for _, i := range restarted {
				w.start(i)
			}
			lostAt := w.now
			var results []error
			for _, c := range []storecall.Call{{}, {Key: "new", Value: []byte("x")}, {Key: "key", Old: version}} {
				c.Timeout = 2 * lease
				w.begin(3, c, func(r storecall.Result) { results = append(results, r.Err) })
			}
			w.await(lease+lease/3, "the results", func() bool { return len(results) == 3 })
			require.GreaterOrEqual(t, w.now-lostAt, lease)
			for _, err := range results {
				require.ErrorIs(t, err, storecall.ErrReplaced)
			}
			w.run(lease)
			require.Empty(t, w.mustList(3))
			require.NotEqual(t, version, w.mustSwap(3, "key", 0, []byte("new")))
		})
	}
}

func TestNothingIsFoundedWhileAVoterIsSilent(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.stop(2)
	w.start(1)
	w.run(10 * lease)
	require.Equal(t, uint64(1), w.counters().Founded)
	w.start(2)
	w.await(10*roundTrip, "all to vote", w.allVoting)
}

func TestGroupSurvivesALongPartitionOfEveryVoter(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.mustSwap(0, "key", 0, []byte("value"))
	w.drop(func(*packet, *message) bool { return true })
	w.run(10 * lease)
	w.route = nil
	require.Len(t, w.mustList(0), 1)
}

func TestFounderThatCrashesHalfwayIsNoObstacle(t *testing.T) {
	for crashAt := time.Duration(0); crashAt < 10*roundTrip; crashAt += latency / 2 {
		w := newWorld(t, 1, 3, 0)
		w.startAll()
		w.run(crashAt)
		w.start(0)
		require.NoError(t, w.call(1, storecall.Call{Timeout: lease * 3 / 2}).Err, "crash at %v", crashAt)
	}
}

func TestDelayedFoundingCannotDisturbALaterGroup(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	held := w.withhold(func(_ *packet, m *message) bool { return m.kind == kindRaft })
	w.startAll()
	w.run(lease)
	w.route = nil
	w.start(0)
	require.NoError(t, w.call(1, patientList).Err)
	w.mustSwap(1, "key", 0, []byte("value"))
	w.deliverAll(*held)
	w.run(3 * lease)
	require.Len(t, w.mustList(1), 1)
	require.Zero(t, w.counters().VotersReplaced)
}

func TestVoterCaughtByAStillbornGroupRejoinsTheLiveOne(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.setLevel(1) // at level 2 the second founding would wait for that voter
	held := w.withhold(func(p *packet, m *message) bool { return m.kind == kindRaft && p.to == 2 })
	w.startAll()
	w.await(lease, "the founding", func() bool { return w.counters().Founded == 1 })
	stillborn := *held
	w.start(0)
	w.start(1)
	w.await(lease, "the second founding", w.members[1].Voting)
	w.deliverAll(stillborn)
	require.NotEqual(t, w.members[0].voter.replica.group, w.members[2].voter.replica.group)
	w.route = nil
	w.await(lease/10, "all to vote", w.allVoting)
	require.Equal(t, uint64(2), w.counters().Founded)
}

func TestDelayedOfferDoesNotUnseatALiveVoter(t *testing.T) {
	w := openWorld(t, 3, 0)
	var offers []*packet
	w.drop(func(p *packet, m *message) bool {
		if p.from == 2 && m.kind != kindRaft {
			offers = append(offers, p)
			return m.poll.group != 0 // no later answer overrules them
		}
		return false
	})
	for range 2 {
		w.start(2)
		w.await(10*roundTrip, "all to vote", w.allVoting)
	}
	w.deliverAll(offers)
	w.run(lease)
	require.True(t, w.allVoting())
	require.Equal(t, uint64(2), w.counters().VotersReplaced)
}
