package raftstore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func TestWhatALaterReleaseAddsIsIgnored(t *testing.T) {
	const later = 99
	for name, body := range map[string][]byte{
		"kind":            {later, 1, 2},
		"kind above 255":  {0xcd, 1, byte(kindPoll)},
		"operation":       {byte(kindRequest), later},
		"verdict":         {byte(kindReply), later},
		"Raft's own kind": {byte(kindRaft), 7, later},
	} {
		w := openWorld(t, 3, 1)
		for _, m := range []*member{w.members[0], w.members[3]} {
			for _, from := range []string{"b:1", "z:1"} {
				sent := m.sent
				require.NoError(t, m.Receive(w.clock(m), from, body), name)
				require.Equal(t, sent, m.sent, name)
			}
		}
	}
}

func TestLogEntryOfALaterReleaseIsSkipped(t *testing.T) {
	w := openWorld(t, 3, 0)
	leader := w.members[0]
	leader.voter.drive(func(raw *raft.RawNode) { require.NoError(t, raw.Propose([]byte{99, 1, 2})) })
	w.finish(leader)
	w.mustSwap(1, "key", 0, []byte("value"))
	require.Zero(t, w.counters().Panics)
}

// Every packet also reaches a process that it was not meant for, at once and again after members have restarted.
func TestMisdeliveredPacketsDoNoHarm(t *testing.T) {
	for seed := range effort[uint64](4, 12, 300) {
		w := newWorld(t, seed, 3, 2)
		w.hostile = true
		w.route = func(p *packet) []time.Duration {
			for _, delay := range []time.Duration{latency / 2, w.upTo(2 * lease)} {
				stray := &packet{from: p.from, to: w.random.IntN(len(w.members)), body: p.body}
				if stray.to != p.from && w.random.IntN(4) == 0 {
					w.after(delay, func() { w.deliver(stray) })
				}
			}
			return []time.Duration{latency}
		}
		w.startAll()
		w.run(lease + lease/10)
		renewals := w.renew(3)
		for turn := range 6 {
			w.retire(turn % 3)
			w.await(lease/4, "retirement", w.members[turn%3].Retired)
			w.start(turn % 3)
			w.start(4)
			w.await(lease, "all to vote", w.allVoting)
			require.Len(t, w.mustList(4), 1)
			w.run(lease / 2)
		}
		require.Less(t, max(renewals.longest, w.now-renewals.lastAt), lease/2, "seed %d", seed)
		require.Equal(t, uint64(1), w.counters().Founded)
		require.Zero(t, w.counters().Panics)
	}
}

func TestGoodbyeToAnEarlierProcessDoesNotCutALeaveShort(t *testing.T) {
	w := openWorld(t, 3, 1)
	late := message{kind: kindGoodbye, goodbye: goodbye{id: 0x10, departed: 0b111}}
	client := w.members[3]
	w.deliver(&packet{from: 0, to: 3, body: late.encode(wire.NewWriter())})
	require.False(t, client.Deserted())
	require.NoError(t, w.call(3, storecall.Call{}).Err)
}
