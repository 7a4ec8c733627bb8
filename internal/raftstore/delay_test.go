package raftstore

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// starvedWakeUp is how long a goroutine waits for a processor that it shares with 50 busy ones.
const starvedWakeUp = 500 * time.Millisecond

func TestStarvedVotersKeepTheirLeaderAndEveryLease(t *testing.T) {
	for _, timerLag := range []time.Duration{0, starvedWakeUp} { // Go often runs a timer sooner than a socket's reader
		for seed := range effort[uint64](1, 3, 200) {
			w := newWorld(t, seed, 3, 1)
			w.startAll()
			w.run(lease + lease/10)
			var all []*renewals
			for i := range w.members {
				all = append(all, w.renew(i))
			}
			w.run(w.upTo(lease))
			term := w.members[0].voter.replica.term
			for _, m := range w.members[:3] {
				m.packetLag, m.timerLag = starvedWakeUp, timerLag
			}
			w.run(10 * lease)
			require.True(t, w.members[0].Leading())
			require.Equal(t, term, w.members[0].voter.replica.term)
			for i, r := range all {
				require.Less(t, max(r.longest, w.now-r.lastAt), lease*8/10, "member %d, seed %d", i, seed)
			}
		}
	}
}

func TestStarvedVotersStillElectALeader(t *testing.T) {
	for _, timerLag := range []time.Duration{0, starvedWakeUp} {
		for seed := range effort[uint64](2, 8, 200) {
			w := newWorld(t, seed, 3, 1)
			for _, m := range w.members[:3] {
				m.packetLag, m.timerLag = starvedWakeUp, timerLag
			}
			w.startAll()
			w.await(4*lease, "all to vote", w.allVoting)
			w.stop(w.leader())
			require.NoError(t, w.call(3, storecall.Call{Timeout: 4 * lease}).Err, "seed %d", seed)
		}
	}
}

func TestFollowerLearnsOfItsOwnWriteInOneRoundTrip(t *testing.T) {
	for voters, hops := range map[int]time.Duration{2: 2, 3: 2, 4: 4, 5: 4} {
		w := openWorld(t, voters, 0)
		w.mustList(1)
		began := w.now
		w.mustSwap(1, "key", 0, []byte("value"))
		require.Equal(t, hops*latency, w.now-began, "%d voters", voters)
	}
}

func TestWriteThatOnlyAFollowerKnowsToBeCommittedOutlivesTheLeader(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.mustList(1)
	w.drop(func(p *packet, m *message) bool { return m.kind == kindRaft && p.to != 1 })
	w.mustSwap(1, "key", 0, []byte("value"))
	require.Empty(t, w.members[0].voter.replica.state.records)
	w.isolate(1)
	require.Len(t, w.mustList(2), 1)
}

func TestWriteSucceedsSoonAfterTheLeaderFails(t *testing.T) {
	for _, c := range []struct {
		fault         string
		median, worst time.Duration
	}{
		{"stopped", lease * 13 / 100, lease / 5},
		{"stopped, two leases after a starved spell", lease * 13 / 100, lease / 5},
		{"killed", lease / 30, lease / 10},
		{"deaf", lease * 45 / 100, lease / 2},
	} {
		var waits []time.Duration
		for seed := range effort[uint64](6, 30, 2000) {
			voters := 3 + 2*int(seed%2)
			w := newWorld(t, seed, voters, 1)
			w.startAll()
			w.run(lease + lease/10)
			w.mustList(voters)
			w.route = lossy(w, 0, 2*latency)
			if c.fault == "stopped, two leases after a starved spell" {
				for _, lag := range []time.Duration{starvedWakeUp, 0} {
					for _, m := range w.members {
						m.packetLag, m.timerLag = lag, lag
					}
					w.run(2*lease + 3*starvedWakeUp)
				}
			}
			w.run(w.upTo(lease / 5))
			switch leader := w.leader(); c.fault {
			case "killed":
				w.kill(leader)
			case "deaf":
				w.drop(func(p *packet, _ *message) bool { return p.to == leader })
			default:
				w.stop(leader)
			}
			began := w.now
			w.mustSwap(voters, "key", 0, []byte("value"))
			waits = append(waits, w.now-began)
		}
		slices.Sort(waits)
		summary := fmt.Sprintf("%s: median %v, worst %v", c.fault, waits[len(waits)/2], slices.Max(waits))
		t.Log(summary)
		require.Less(t, waits[len(waits)/2], c.median, summary)
		require.Less(t, slices.Max(waits), c.worst, summary)
	}
}

// kill stops a member, and resets the others' connections to it. As on a socket, the reset follows what was sent.
func (w *world) kill(i int) {
	w.stop(i)
	w.run(roundTrip)
	for _, m := range w.members {
		if m.Node != nil {
			m.Reset(w.clock(m), w.members[i].address)
			w.finish(m)
		}
	}
}

func TestResetConnectionToALiveLeaderDeposesNobody(t *testing.T) {
	w := openWorld(t, 3, 0)
	follower, term := w.members[1], w.members[0].voter.replica.term
	for range 50 {
		follower.Reset(w.clock(follower), "a:1")
		w.finish(follower)
		w.run(w.upTo(lease / 10))
	}
	require.True(t, w.members[0].Leading())
	require.Equal(t, term, w.members[0].voter.replica.term)
}

func TestListShowsAWriteThatOnlyAFollowerKnowsToBeCommitted(t *testing.T) {
	for _, leaderLevel := range []int{1, 2} {
		w := newWorld(t, 1, 3, 0)
		w.members[0].level = leaderLevel
		w.startAll()
		w.run(lease + lease/10)
		w.mustList(1)
		healAt := w.now + lease/10
		w.drop(func(_ *packet, m *message) bool { return m.raft.GetType() == pb.MsgAppResp && w.now < healAt })
		w.mustSwap(1, "key", 0, []byte("value"))
		require.Len(t, w.mustList(2), 1, "under a leader of level %d", leaderLevel)
	}
}

func TestFollowerAnswersAMemberThatHasFoundTheLeaderSlow(t *testing.T) {
	for level, hops := range map[int]time.Duration{1: 3, 2: 2} {
		w := newWorld(t, 1, 3, 1)
		w.members[3].level = level
		w.startAll()
		w.run(lease + lease/10)
		w.mustList(3)
		for _, m := range w.members[:3] {
			m.packetLag = starvedWakeUp
		}
		began := w.now
		w.mustSwap(3, "key", 0, []byte("value"))
		require.Equal(t, hops, (w.now-began)/starvedWakeUp, "at level %d", level)
		w.run(lease / 2)
		require.Equal(t, address.List{w.members[0].self}, w.members[3].client.leader, "the next call goes to the leader alone")
	}
}

func TestStarvedFollowerIsGivenTimeToList(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.mustList(1)
	for _, m := range w.members {
		m.packetLag = 2 * starvedWakeUp
	}
	require.NoError(t, w.call(1, storecall.Call{Timeout: lease / 2}).Err)
}

func TestStarvedFollowerDoesNotWaitForALeaderThatWasKilled(t *testing.T) {
	for seed := range uint64(10) {
		w := newWorld(t, seed, 3, 0)
		w.startAll()
		w.run(lease + lease/10)
		w.members[2].packetLag = starvedWakeUp
		w.run(lease)
		w.members[2].voter.QueueDelay = func() time.Duration { return 2 * starvedWakeUp }
		w.stop(0)
		w.run(starvedWakeUp + latency) // the reset is read after the last heartbeat
		w.kill(0)
		w.await(6*starvedWakeUp, "a new leader", func() bool { return w.members[1].Leading() || w.members[2].Leading() })
	}
}
