package raftstore

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// forge hands a voter a Raft message as if from another voter of its group, in its present term unless m has one.
func (w *world) forge(from, to int, m *pb.Message) error {
	receiver := w.members[to]
	m.From, m.To = new(w.members[from].voter.id), new(receiver.voter.id)
	if m.Term == nil {
		m.Term = new(receiver.voter.replica.term)
	}
	forged := message{kind: kindRaft, group: receiver.voter.replica.group, raft: m}
	defer w.finish(receiver)
	return receiver.Receive(w.clock(receiver), w.members[from].address, forged.encode(wire.NewWriter()))
}

// forgeAppend extends the log of voter 1 by entry, as if the leader had.
func (w *world) forgeAppend(entry *pb.Entry, commit bool) error {
	r, last := w.members[1].voter.replica, w.lastIndex(1)
	entry.Term = new(r.term)
	m := &pb.Message{Type: pb.MsgApp.Enum(), Index: &last, LogTerm: new(r.term), Entries: []*pb.Entry{entry}}
	if commit {
		m.Commit = new(last + 1)
	}
	return w.forge(0, 1, m)
}

func TestMessagesThatWouldPanicRaftAreRefused(t *testing.T) {
	for want, c := range map[string]struct {
		from, to int
		m        *pb.Message
	}{
		"do not send MsgProp":           {1, 0, &pb.Message{Type: pb.MsgProp.Enum()}},
		"do not send MsgHup":            {1, 0, &pb.Message{Type: pb.MsgHup.Enum()}},
		"another voter than its sender": {1, 1, &pb.Message{Type: pb.MsgHeartbeat.Enum()}},
		"MsgHeartbeat names entry 999":  {0, 1, &pb.Message{Type: pb.MsgHeartbeat.Enum(), Commit: new(uint64(999))}},
		"MsgAppResp names entry 999":    {1, 0, &pb.Message{Type: pb.MsgAppResp.Enum(), Index: new(uint64(999))}},
		"context of 1 bytes":            {1, 0, &pb.Message{Type: pb.MsgHeartbeatResp.Enum(), Context: []byte{1}}},
		"without a term":                {0, 1, &pb.Message{Type: pb.MsgVote.Enum(), Term: new(uint64(0))}},
		"its snapshot":                  {0, 1, &pb.Message{Type: pb.MsgSnap.Enum()}},
	} {
		w := openWorld(t, 3, 0)
		require.ErrorContains(t, w.forge(c.from, c.to, c.m), want)
		w.mustList(1)
		require.Zero(t, w.counters().Panics)
	}
}

func TestOnlyVotersSendAndReceiveVotersMessages(t *testing.T) {
	w := openWorld(t, 3, 1)
	body := w.members[1].voter.newPoll(kindPoll).encode(wire.NewWriter())
	voter, client := w.members[0], w.members[3]
	require.NoError(t, voter.Receive(w.clock(voter), "B:1", body))
	require.ErrorContains(t, voter.Receive(w.clock(voter), "d:1", body), "from a member that does not vote")
	require.ErrorContains(t, client.Receive(w.clock(client), "b:1", body), "this member does not vote")
}

func TestSenselessLogCostsOnlyThatReplica(t *testing.T) {
	for name, entry := range map[string]*pb.Entry{
		"leaving a joint change that never began": {Type: pb.EntryConfChangeV2.Enum()},
		"a malformed change":                      {Type: pb.EntryConfChangeV2.Enum(), Data: []byte{0xff}},
		"a malformed swap":                        {Data: []byte{byte(opPut)}},
	} {
		w := openWorld(t, 3, 0)
		w.mustSwap(0, "key", 0, []byte("value"))
		w.run(roundTrip)
		require.NoError(t, w.forgeAppend(entry, true))
		require.False(t, w.members[1].Voting(), name)
		w.await(10*roundTrip, "all to vote", w.allVoting)
		require.Equal(t, Counters{Founded: 1, VotersReplaced: 1, SnapshotsRestored: 3, Panics: 1}, w.counters(), name)
		w.stop(0)
		require.Len(t, w.mustList(1), 1)
	}
}

func TestLogThatIsNeverCommittedIsBounded(t *testing.T) {
	w := openWorld(t, 5, 0)
	for sent := 0; w.counters().Panics == 0; sent += maxValueSize {
		require.LessOrEqual(t, sent, maxLogSize)
		require.NoError(t, w.forgeAppend(&pb.Entry{Data: make([]byte, maxValueSize)}, false))
	}
}

func TestUnansweredRequestsAreBounded(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.isolate(0, 1)
	writer := wire.NewWriter()
	for i := range uint64(3 * maxCallers) {
		for _, m := range w.members[:2] {
			q := request{op: []operation{opList, opPut}[i%2], token: i, group: m.voter.replica.group, key: "key"}
			body := (&message{kind: kindRequest, request: q}).encode(writer)
			require.NoError(t, m.Receive(w.clock(m), fmt.Sprint("client:", i), body))
		}
	}
	leader, follower := w.members[0].voter, w.members[1].voter
	require.Equal(t, maxCallers, max(len(leader.reads), len(leader.swaps)))
	require.Len(t, leader.callers, maxRecentCallers)
	require.Len(t, follower.parked, maxCallers)
	w.run(lease)
	require.Zero(t, len(leader.reads)+len(leader.swaps)+len(follower.parked))
}

func TestVoterLeftBehindByCompactionCatchesUpFromASnapshot(t *testing.T) {
	w := openWorld(t, 3, 0)
	w.isolate(2)
	var version int64
	for range 1000 {
		version = w.mustSwap(0, "key", version, []byte("value"))
	}
	w.route = nil
	w.run(lease / 10)
	require.Equal(t, Counters{Founded: 1, SnapshotsRestored: 3}, w.counters())
	require.Equal(t, w.members[0].voter.replica.state.encode(), w.members[2].voter.replica.state.encode())
}

func TestVoterThatMissesAFewRenewalsOfEveryRecordNeedsNoSnapshot(t *testing.T) {
	w := openWorld(t, 3, 0)
	versions := make([]int64, 200)
	renewAll := func() {
		for i := range versions {
			versions[i] = w.mustSwap(0, fmt.Sprint("key", i), versions[i], make([]byte, 100))
		}
	}
	renewAll()
	before := w.counters()
	w.isolate(2)
	for range 4 {
		renewAll()
	}
	w.route = nil
	w.run(lease / 10)
	require.Equal(t, before, w.counters())
	require.Equal(t, w.members[0].voter.replica.state.encode(), w.members[2].voter.replica.state.encode())
}

func idleWorld(t testing.TB) *world {
	w := openWorld(t, 3, 0)
	for i := range w.members {
		w.renew(i)
	}
	return w
}

func TestIdleMemoryIsFlat(t *testing.T) {
	w := idleWorld(t)
	heapAfter := func(d time.Duration) float64 {
		w.run(d)
		runtime.GC()
		runtime.GC() // empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heapAfter(2 * time.Minute)
	// The logs swing between one tail and two. A leak of 20 bytes a swap in each replica would exceed this.
	require.Less(t, heapAfter(effort(time.Minute, time.Hour, 24*time.Hour))-before, float64(256<<10))
	require.True(t, w.allVoting())
}

// BenchmarkIdleLease is one Lease of three voters that each renew and list, with the simulated network's own cost.
func BenchmarkIdleLease(b *testing.B) {
	w := idleWorld(b)
	b.ReportAllocs()
	for b.Loop() {
		w.run(lease)
	}
	b.ReportMetric(float64(w.members[0].sent+w.members[1].sent+w.members[2].sent)/float64(w.now/lease), "packets/op")
}
