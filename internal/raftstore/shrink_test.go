package raftstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/storecall"
)

// restart stops a member cleanly, starts it again, and waits until the next one may follow.
func (w *world) restart(i int) {
	w.t.Helper()
	w.stopCleanly(i)
	w.start(i)
	w.awaitReady(i)
}

func (w *world) stopCleanly(i int) {
	w.t.Helper()
	if m := w.members[i]; m.Node != nil {
		w.retire(i)
		w.await(m.Lease, "retirement", m.Retired)
		w.stop(i)
	}
}

// awaitReady waits as Join does, which lists the store all the while.
func (w *world) awaitReady(i int) {
	w.t.Helper()
	m := w.members[i]
	for range 40 {
		if w.call(i, storecall.Call{}).Err == nil && w.runUntil(w.lease/10, m.Ready) {
			return
		}
	}
	w.t.Fatalf("%s is not ready; the change is %+v", m.address, m.Change())
}

func (w *world) requireUninterrupted(r *renewals) {
	w.t.Helper()
	require.Less(w.t, max(r.longest, w.now-r.lastAt), w.lease*6/10)
	require.Equal(w.t, uint64(1), w.counters().Founded)
	require.Zero(w.t, w.counters().Panics)
}

func TestALateGoodbyeIsNotTakenForThatOfTheNextProcess(t *testing.T) {
	w := openWorld(t, 2, 1)
	w.mustList(2)
	var last []*packet
	w.drop(func(p *packet, m *message) bool {
		isLate := p.from == 1 && p.to == 0 && m.kind == kindGoodbye
		if isLate || p.from == 1 && m.kind == kindPoll && m.poll.leaving {
			last = append(last, p)
		}
		return isLate
	})
	w.restart(1)
	w.drop(func(p *packet, _ *message) bool { return p.from == 1 })
	w.run(roundTrip)
	w.deliverAll(last)
	w.run(roundTrip)
	require.False(t, w.members[0].Deserted())
	require.False(t, w.members[2].Deserted())
}

func TestVotersAreRestartedInTurnWhileOthersAreDead(t *testing.T) {
	for _, c := range []struct {
		voters     int
		dead, live []int
	}{
		{3, []int{0}, []int{1, 2}}, {3, []int{1}, []int{2, 0}}, {3, []int{2}, []int{0, 1}},
		{2, nil, []int{0, 1}}, {5, []int{0, 3}, []int{1, 2, 4}}, {4, []int{3}, []int{0, 1, 2}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			for seed := range effort[uint64](2, 4, 300) {
				w := newWorld(t, seed, c.voters, 1)
				w.startAll()
				w.run(lease + lease/10)
				w.route = lossy(w, 0.02*float64(seed%2), lease/500)
				r := w.renew(c.voters)
				for _, i := range c.dead {
					w.stop(i)
				}
				w.mustList(c.voters)
				for range 2 {
					for _, i := range c.live {
						w.restart(i)
						require.False(t, w.members[c.voters].Deserted(), "seed %d", seed)
					}
				}
				require.Positive(t, w.counters().Shrinks)
				for _, i := range c.dead {
					w.start(i)
					w.awaitReady(i)
				}
				if c.voters > 2 {
					w.await(lease, "all to vote", w.allVoting)
					w.stop(int(seed) % c.voters)
				}
				w.run(lease)
				w.requireUninterrupted(r)
			}
		})
	}
}

func TestVoterThatLeavesJustAfterAnotherHasDiedTakesItsVoteWithIt(t *testing.T) {
	for _, c := range [][2]int{{2, 1}, {2, 0}, {1, 0}} {
		w := openWorld(t, 3, 1)
		w.stop(c[0])
		w.stopCleanly(c[1])
		w.mustSwap(3, "key", 0, []byte("value"))
	}
}

func TestVoterThatLeavesAtAnyMomentAfterTheLeaderHasDiedTakesItsVoteWithIt(t *testing.T) {
	for _, leaver := range []int{1, 2} {
		for after := time.Duration(0); after < lease/4; after += lease / 200 {
			w := openWorld(t, 3, 1)
			w.stop(w.leader())
			w.run(after)
			w.stopCleanly(leaver)
			w.mustSwap(3, "key", 0, []byte("value"))
		}
	}
}

func TestVoterThatLeavesWithNoMajorityInReachWaitsOnlyBriefly(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.isolate(1)
	w.run(lease / 2)
	w.retire(1)
	w.await(lease/5+latency, "retirement", w.members[1].Retired)
}

func TestTwoVotersLeaveAtOnce(t *testing.T) {
	for stayer := range 3 {
		w := openWorld(t, 3, 1)
		a, b := (stayer+1)%3, (stayer+2)%3
		w.retire(a)
		w.retire(b)
		w.stopCleanly(a)
		w.stopCleanly(b)
		w.mustSwap(3, "key", 0, []byte("value"))
	}
}

func TestWholeGroupStopsInAFewRoundTrips(t *testing.T) {
	for _, atOnce := range []bool{false, true} {
		w := openWorld(t, 3, 1)
		w.mustList(3)
		began := w.now
		for i := range 3 {
			if atOnce {
				w.retire(i)
			}
		}
		for i := range 3 {
			w.stopCleanly(i)
		}
		require.Less(t, w.now-began, 30*roundTrip)
		w.run(roundTrip)
		require.True(t, w.members[3].Deserted())
	}
}

func TestVoterThatLeavesWhileItIsBeingAdmittedDoesNotStopTheGroup(t *testing.T) {
	for delay := time.Duration(0); delay < 10*roundTrip; delay += latency / 2 {
		w := openWorld(t, 2, 1)
		w.stopCleanly(1)
		w.start(1)
		w.run(delay)
		w.stopCleanly(1)
		w.run(lease / 10)
		require.NoError(t, w.call(2, storecall.Call{}).Err, "leaving after %v", delay)
	}
}

func TestListThatWaitsForADeadVoterIsAnsweredAfterTheShrink(t *testing.T) {
	w := openWorld(t, 2, 1)
	w.mustList(2)
	w.drop(func(_ *packet, m *message) bool { return m.raft.GetType() == pb.MsgHeartbeatResp })
	answered := false
	w.begin(2, storecall.Call{}, func(r storecall.Result) { answered = r.Err == nil })
	w.stopCleanly(1)
	w.await(roundTrip, "the listing", func() bool { return answered })
}

// Voter 1 answers the founder as blank, and then joins the old group of voter 2. That one leaves, which shrinks the
// group to voter 1. It restarts, and answers the founder as blank too.
func TestFounderWithAStaleAnswerCommitsNoSecondGroup(t *testing.T) {
	for _, founderLevel := range []int{1, 2} {
		w := openWorld(t, 3, 2)
		w.mustSwap(3, "key", 0, []byte("value"))
		w.stop(0)
		w.mustList(3)
		w.stopCleanly(1)
		require.Equal(t, uint64(1), w.counters().Shrinks)
		w.run(lease)

		w.members[0].level = founderLevel
		w.isolate(0, 1)
		w.start(0)
		w.start(1)
		w.run(2 * roundTrip)
		w.isolate(0)
		answeredAt := w.now
		if founderLevel == 1 {
			w.start(1) // so that it does not even know of its answer
		}
		w.awaitReady(1)
		w.stopCleanly(2)
		if founder := w.members[0]; founderLevel == 2 { // it takes the answer for fresh, as after a suspend
			founder.voter.peer(w.members[1].self).answer.askedAt += w.now - answeredAt
		}
		require.Equal(t, uint64(2), w.counters().Shrinks)
		w.isolate(0, 2, 4)
		w.start(2)
		require.Error(t, w.call(4, storecall.Call{Timeout: 3 * lease}).Err)
		require.Equal(t, uint64(founderLevel), w.counters().Founded, "a level 1 founder's answer must be too old to use")
		require.False(t, w.members[0].Leading() || w.members[2].Leading())

		w.route = nil
		w.members[0].level = 2
		if founderLevel == 1 {
			w.start(0)
		}
		w.await(lease, "all to vote", w.allVoting)
		require.Len(t, w.mustList(4), 1)
	}
}

func TestVotersThatCannotReachTheSoleVoterWaitAndSayForWhom(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.mustSwap(0, "key", 0, []byte("value"))
	w.stopCleanly(0)
	w.stopCleanly(1)
	w.isolate(2)
	w.start(0)
	w.start(1)
	require.EqualError(t, w.call(0, patientList).Err,
		"the embedded store is waiting to be founded, which takes every voter: no answer from c:1")
	require.Len(t, w.mustList(2), 1)
	w.route = nil
	w.await(lease/4, "all to vote", w.allVoting)
	require.Len(t, w.mustList(0), 1)
}

func TestLeaverThatDiesInTheShrinkLeavesOneGroupThatWorksOnceAllRun(t *testing.T) {
	outcomes := map[uint64]int{}
	for leaver := range 2 {
		for delay := time.Duration(0); delay < 10*roundTrip; delay += latency {
			w := openWorld(t, 3, 0)
			w.stopCleanly(2)
			w.retire(leaver)
			w.run(delay)
			w.stop(leaver)
			w.run(lease / 2)
			w.start(leaver)
			w.start(2)
			w.await(3*lease, "all to vote", w.allVoting)
			for _, m := range w.members {
				require.Equal(t, w.members[0].voter.replica.group, m.voter.replica.group)
			}
			require.NoError(t, w.call(2, patientList).Err)
			outcomes[w.counters().FoundedAnew]++
		}
	}
	require.Len(t, outcomes, 2, "an early death ends the group, and a late one does not")
}

func TestLevel1VoterIsAdmittedOnlyToAFullRoster(t *testing.T) {
	for _, lastLevel := range []int{1, 2} {
		w := openWorld(t, 3, 1)
		r := w.renew(3)
		w.stopCleanly(2)
		w.stopCleanly(1)
		w.members[1].level, w.members[2].level = 1, lastLevel
		w.start(1)
		w.run(2 * lease)
		require.False(t, w.members[1].Voting())
		w.start(2)
		w.await(lease/4, "all to vote", w.allVoting)
		w.stop(0)
		w.run(lease)
		w.requireUninterrupted(r)
	}
}

func TestRosterDoesNotShrinkBesideALevel1Voter(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.members[1].level = 1
	w.startAll()
	w.run(2 * lease)
	w.stop(2)
	w.run(lease / 5)
	w.stopCleanly(0)
	require.Zero(t, w.counters().Shrinks+w.counters().Panics)
}

func TestTwoVotersAreRolledBackToLevel1AsFarAsTheyCan(t *testing.T) {
	w := openWorld(t, 2, 1)
	r := w.renew(2)
	w.members[1].level = 1
	w.restart(1)
	w.run(lease)
	w.requireUninterrupted(r)
}

func TestGroupRollsFromLevel1ToLevel2AndBack(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.setLevel(1)
	w.startAll()
	w.run(2 * lease)
	r := w.renew(3)
	for _, level := range []int{2, 1} {
		w.setLevel(level)
		for i := range 3 {
			w.restart(i)
		}
	}
	w.requireUninterrupted(r)
}

func (w *world) setLevel(level int) {
	for _, m := range w.members {
		m.level = level
	}
}

// Voter 0 runs at level 1, and is cut off while the roster shrinks to voter 2. It cannot be told to drop its replica.
func TestLevel1VoterThatMissedAShrinkVotesAgain(t *testing.T) {
	for _, leaverLevel := range []int{1, 2} {
		for _, swaps := range []int{0, 400} { // the longer log is compacted, so voter 0 is sent a snapshot
			t.Run(fmt.Sprint(leaverLevel, swaps), func(t *testing.T) {
				w := openWorld(t, 3, 1)
				w.members[0].level = 1
				w.restart(0)
				w.isolate(0)
				w.run(2 * lease)
				r := w.renew(3)
				w.stopCleanly(1)
				require.Equal(t, uint64(1), w.counters().Shrinks)
				var version int64
				for range swaps {
					version = w.mustSwap(2, "other", version, []byte("value"))
				}
				w.members[1].level = leaverLevel
				w.start(1)
				w.run(lease)

				w.route = nil
				w.await(lease/2, "all to vote", w.allVoting)
				w.stop(2)
				w.run(lease)
				require.Less(t, max(r.longest, w.now-r.lastAt), lease*6/10)
				require.Equal(t, uint64(1), w.counters().Founded)
				require.Equal(t, swaps == 0, w.counters().Panics == 1, "only the log makes it drop its replica")
			})
		}
	}
}

// Voter 0 founds a group at level 1 with answers that are out of date, so nobody joins it. It gives that group up only
// when a majority is in another, which takes the admission of voter 1.
func TestLevel1VoterInAnotherGroupDoesNotKeepTheRosterShrunk(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.stopCleanly(0)
	w.stopCleanly(1)
	w.members[0].level, w.members[1].level = 1, 1
	w.start(0)
	founder := w.members[0]
	initial := configuration{list: founder.own.voters, foundingWait: lease}
	initial.roster, _ = rosterBySlot([]uint64{founder.voter.id, newID(w.random, 1), newID(w.random, 2)}, initial.list, lease)
	founder.voter.join(1, initial)
	w.start(1)
	w.await(lease/2, "all to vote", w.allVoting)
}

func TestLeaderThatLeavesRightAfterItsElectionStillHandsOver(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.members[2].packetLag = 5 * roundTrip
	w.retire(0)
	w.await(10*roundTrip, "the transfer", func() bool { return w.leader() == 1 })
	w.retire(1)
	w.await(lease/20, "the voter that stays to lead", func() bool { return w.leader() == 2 })
	w.stopCleanly(0)
	w.stopCleanly(1)
	w.mustSwap(3, "key", 0, []byte("value"))
}

func TestVoterThatLeavesCampaignsOnceItHasRefusedAShorterLog(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.isolate(2)
	w.mustSwap(3, "key", 0, []byte("value"))
	w.stop(0)
	w.route = nil
	w.retire(1)
	w.await(lease/4, "an election", func() bool { return w.leader() >= 0 })
	w.stopCleanly(1)
	require.Len(t, w.mustList(3), 1)
}
