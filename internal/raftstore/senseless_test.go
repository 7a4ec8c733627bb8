package raftstore

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A babbler turns a script into well-formed messages. It uses the live IDs, terms and tokens, or values near them, so
// that the messages get past the first checks.
type babbler struct {
	*world
	script []byte
}

func (b *babbler) choose(n int) int {
	if len(b.script) == 0 {
		return 0
	}
	choice := int(b.script[0]) % n
	b.script = b.script[1:]
	return choice
}

func (b *babbler) flip() bool { return b.choose(2) == 1 }

func (b *babbler) near(v uint64) uint64 {
	return []uint64{v, v, v, v, v, v, v, v, v + 1, v + 1, v - 1, v + 2, v + 1000, 0, 1, maxIndex}[b.choose(16)]
}

func (b *babbler) id(slot int) uint64 {
	if b.choose(8) == 7 {
		return uint64(1+b.choose(3))<<slotBits | uint64(b.choose(4))
	}
	return b.members[slot].voter.id
}

func (b *babbler) lease() time.Duration {
	return []time.Duration{lease, lease, lease / 4, 4 * lease, 0, 1}[b.choose(6)]
}

func (b *babbler) list() address.List {
	return address.NewList([][]string{b.voters, b.voters, b.voters, nil, {"b:1"}, {"a:1", "b:1", "z:1"}}[b.choose(6)])
}

func (b *babbler) roster() (r roster) {
	for slot, addr := range b.list() {
		r = append(r, rosterEntry{id: b.id(slot), addr: addr, lease: b.lease()})
	}
	return r
}

func (b *babbler) request(group, index uint64) request {
	return request{
		op: operation(b.choose(int(opSettle) + 1)), token: uint64(b.choose(8)), group: b.near(group),
		anchor: b.near(index), key: "key", old: int64(b.choose(3) - 1), value: make([]byte, b.choose(3)),
	}
}

func (b *babbler) message(from, to int) *message {
	v := b.members[to].voter
	group, term, index := uint64(1), uint64(1), uint64(1)
	if r := v.replica; r != nil {
		group, term = r.group, r.term
		index, _ = r.log.LastIndex()
	}
	m := &message{kind: kind(b.choose(16)), level: 1 + b.choose(2), group: b.near(group)}
	switch m.kind {
	case kindRequest:
		m.request = b.request(group, index)
	case kindReply:
		c := &b.members[to].client
		m.reply = reply{
			verdict: verdict(b.choose(int(verdictOpening) + 1)), asked: c.group, group: m.group, index: b.near(index),
			departed: slotSet(b.choose(8)), silent: slotSet(b.choose(8)), listing: []byte{byte(b.choose(3))},
			leaseCap: b.lease(), list: b.list(), change: Change{To: b.list(), WaitingFor: b.list()}, deserted: b.flip(),
		}
		if len(c.calls) > 0 {
			m.reply.token = c.calls[0].token
		}
	case kindPoll, kindPollBack, kindAnswer:
		s := status{id: b.id(from), group: m.group * uint64(b.choose(2)), hasRoster: b.flip(), hasLeader: b.flip()}
		s.lease, s.leaving, s.leading, s.hasRival = b.lease(), b.choose(4) == 3, b.flip(), b.choose(8) == 7
		m.poll = poll{status: s, lists: voterLists{voters: b.list(), former: b.list()}, nonce: v.pollNonce, sentAt: time.Duration(b.near(uint64(v.now)))}
	case kindGoodbye:
		m.goodbye = goodbye{id: b.id(from), departed: slotSet(b.choose(8)), callers: []string{"", "a:1", "z:1"}}
	case kindDismissal:
		m.dismissal = dismissal{id: b.id(to), leaving: b.flip(), group: m.group, index: b.near(index), list: b.list()}
	default:
		m.kind, m.raft = kindRaft, b.raft(group, term, index)
		m.raft.From, m.raft.To = new(b.id(from)), new(b.id(to))
	}
	return m
}

func (b *babbler) raft(group, term, index uint64) *pb.Message {
	m := &pb.Message{
		Type: pb.MessageType(b.choose(32)).Enum(), Term: new(b.near(term)), LogTerm: new(b.near(term)),
		Index: new(b.near(index)), Commit: new(b.near(index + 1)), Reject: new(b.flip()), RejectHint: new(b.near(index)),
	}
	if b.flip() {
		m.Context = []byte{byte(b.choose(256)), 0, 0, 0, 0, 0, 0, 0}
	}
	if m.GetType() > pb.MsgPreVoteResp {
		m.Type = pb.MsgApp.Enum()
	}
	switch m.GetType() {
	case pb.MsgApp:
		for range b.choose(3) {
			m.Entries = append(m.Entries, b.entry(group, m.GetTerm(), index))
		}
	case pb.MsgSnap:
		s := newState()
		s.index, s.term, s.open, s.settled = b.near(index+1), b.near(term), b.flip(), b.flip()
		if s.list, s.roster = b.list(), b.roster(); b.flip() {
			s.nextList, s.outgoing = b.list(), b.roster()
		}
		m.Snapshot = s.snapshot(s.encode())
	}
	return m
}

func (b *babbler) entry(group, term, index uint64) *pb.Entry {
	if b.flip() {
		w, q := wire.NewWriter(), b.request(group, index)
		q.encode(w)
		return &pb.Entry{Term: &term, Data: w.Record()}
	}
	change := &pb.ConfChangeV2{Transition: pb.ConfChangeTransition(b.choose(4)).Enum()}
	for range b.choose(4) {
		single := &pb.ConfChangeSingle{Type: pb.ConfChangeType(b.choose(5)).Enum(), NodeId: new(b.id(b.choose(3)))}
		change.Changes = append(change.Changes, single)
	}
	if b.flip() {
		change.Context = (&configuration{list: b.list(), roster: b.roster()}).encode()
	}
	data, err := proto.Marshal(change)
	require.NoError(b.t, err)
	return &pb.Entry{Term: &term, Type: pb.EntryConfChangeV2.Enum(), Data: data}
}

// babble plays script to a live group. Voters that lie can ruin the records, but no Node may panic, spin, or fail to
// give a call its one result.
func babble(t *testing.T, script []byte) Counters {
	w := openWorld(t, 3, 0)
	w.hostile = true
	w.route = func(*packet) []time.Duration { return []time.Duration{lease / 100} }
	b := &babbler{w, script[:min(len(script), 2048)]}
	for len(b.script) > 0 {
		from, to := b.choose(3), b.choose(3)
		switch b.choose(32) {
		case 1:
			w.start(to)
		case 2:
			w.retire(to)
		case 3, 4, 5:
			w.begin(to, storecall.Call{Key: []string{"", "key"}[b.choose(2)], Value: []byte{1}}, func(storecall.Result) {})
		case 6, 7, 8:
			w.run(lease >> (2 + b.choose(8)))
		default:
			w.deliver(&packet{from: from, to: to, body: b.message(from, to).encode(wire.NewWriter())})
		}
		require.Less(t, len(w.events), 10000, "packets multiply")
	}
	w.run(lease)
	for _, m := range w.members {
		require.Empty(t, m.waiting)
	}
	return w.counters()
}

func randomScript(seed byte) []byte {
	script := make([]byte, 2048)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
	return script
}

func TestSenselessMessagesCostAtMostAReplica(t *testing.T) {
	var panics uint64
	for seed := range effort[byte](15, 50, 255) {
		panics += babble(t, randomScript(seed)).Panics
	}
	require.Positive(t, panics, "the messages never got far enough")
}

func TestVotersThatOfferTheSameIDFoundNothing(t *testing.T) {
	for twin := range 2 {
		w := newWorld(t, 1, 3, 0)
		w.startAll()
		w.members[2].voter.id = w.members[twin].voter.id
		w.run(lease)
		require.Zero(t, w.counters().Founded)
	}
}

func FuzzLiveNode(f *testing.F) {
	for seed := range byte(4) {
		f.Add(randomScript(seed)[:256])
	}
	f.Fuzz(func(t *testing.T, script []byte) { babble(t, script) })
}
