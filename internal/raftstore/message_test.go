package raftstore

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

type sample struct {
	name string
	message
}

func (s sample) bytes() []byte { return s.encode(wire.NewWriter()) }

// samples has a message of every shape and level, for three voters.
func samples() []sample {
	all, list := samplesOfLevel1(), settingsAt(2).voters
	for _, s := range samplesOfLevel1() {
		s.name, s.level, s.caller = s.name+"-2", 2, callerInfo{settings: 0x51, list: 0x52}
		s.poll.lease, s.poll.leaving, s.poll.lists = lease, true, voterLists{voters: list, former: list[:1]}
		s.reply.leaseCap, s.reply.list, s.reply.blamed = lease, list, list[2:]
		s.reply.change, s.goodbye.deserted = Change{To: list[:2], WaitingFor: list[:1], stalled: true}, true
		all = append(all, s)
	}
	d := dismissal{id: 0x21, leaving: true, group: 7, index: 6, list: list}
	return append(all, sample{"dismissal", message{kind: kindDismissal, level: 2, dismissal: d}})
}

func samplesOfLevel1() []sample {
	put := request{op: opPut, token: 0xabcd, group: 7, anchor: 5, key: "key", value: []byte("value")}
	s := newState()
	s.index, s.term, s.open, s.foundingWait = 6, 2, true, lease
	s.list, s.nextList = settingsAt(1).voters, settingsAt(1).voters
	s.roster, _ = rosterBySlot([]uint64{0x10, 0x21, 0x42}, s.list, lease)
	s.outgoing, _ = rosterBySlot([]uint64{0x10, 0x21, 0x32}, s.list, lease)
	s.swap(&put)
	s.swap(&request{op: opDelete, token: 0xef, group: 7, anchor: 5, key: "key", old: 1})
	listing, entry := wire.NewWriter(), wire.NewWriter()
	encodeRecords(listing, s.records)
	put.encode(entry)
	raft := func(kind pb.MessageType, m *pb.Message) message {
		m.Type, m.From, m.To, m.Term = &kind, new(uint64(0x10)), new(uint64(0x21)), new(uint64(2))
		return message{kind: kindRaft, group: 7, raft: m}
	}
	asking := poll{status: status{id: 0x10, group: 7, hasRoster: true}, nonce: 9, sentAt: time.Second}
	return []sample{
		{"list", message{kind: kindRequest, request: request{op: opList, token: 0xabcd, group: 7}}},
		{"put", message{kind: kindRequest, request: put}},
		{"listed", message{kind: kindReply, reply: reply{
			verdict: verdictDone, token: 0xabcd, asked: 7, group: 7, index: 6, listing: listing.Record(),
		}}},
		{"no-leader", message{kind: kindReply, reply: reply{verdict: verdictNoLeader, token: 0xabcd, departed: 2, silent: 6}}},
		{"append", raft(pb.MsgApp, &pb.Message{
			LogTerm: new(uint64(1)), Index: new(uint64(5)), Commit: new(uint64(4)),
			Entries: []*pb.Entry{
				{Term: new(uint64(2)), Data: entry.Record()},
				{Term: new(uint64(2)), Type: pb.EntryConfChangeV2.Enum()},
			},
		})},
		{"rejection", raft(pb.MsgAppResp, &pb.Message{Index: new(uint64(5)), Reject: new(true), RejectHint: new(uint64(3))})},
		{"heartbeat", raft(pb.MsgHeartbeat, &pb.Message{Context: []byte{1, 0, 0, 0, 0, 0, 0, 0}})},
		{"snapshot", raft(pb.MsgSnap, &pb.Message{Snapshot: s.snapshot(s.encode())})},
		{"poll", message{kind: kindPoll, poll: asking}},
		{"poll-back", message{kind: kindPollBack, poll: asking}},
		{"answer", message{kind: kindAnswer, poll: poll{status: status{id: 0x21}, nonce: 9, sentAt: time.Second}}},
		{"goodbye", message{kind: kindGoodbye, goodbye: goodbye{id: 0x10, departed: 1, callers: []string{"d:1"}}}},
	}
}

func TestMessagesKeepTheirBytes(t *testing.T) {
	const path = "testdata/messages.golden"
	var got []byte
	for _, s := range samples() {
		got = fmt.Appendf(got, "%-10s %x\n", s.name, s.bytes())
	}
	if *testflag.Update {
		require.NoError(t, os.WriteFile(path, got, 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, strings.Fields(string(want)), strings.Fields(string(got)))
}

func TestDecodingIgnoresAddedFieldsAndRefusesMissingOnes(t *testing.T) {
	for _, s := range samples() {
		body := s.bytes()
		var m message
		require.NoError(t, m.decode(wire.NewReader(nil), append(slices.Clone(body), 0x2a), settingsAt(s.level)), s.name)
		require.Equal(t, body, m.encode(wire.NewWriter()), s.name)
		older := s
		older.level = 1
		for cut := range body {
			if cut != len(older.bytes()) { // which is the whole message of level 1
				require.ErrorIs(t, m.decode(wire.NewReader(nil), body[:cut], settingsAt(s.level)), wire.ErrMalformed, s.name)
			}
		}
	}
}

func TestLargestMessagesFitInAPacket(t *testing.T) {
	s := newState()
	s.index, s.term = maxIndex, maxIndex
	longest := address.New(strings.Repeat("x", maxAddressSize))
	s.roster = slices.Repeat(roster{{id: math.MaxUint64, addr: longest, lease: never}}, maxRoster)
	s.list = slices.Repeat(address.List{longest}, MaxVoters)
	s.outgoing, s.nextList = s.roster, s.list
	for i := 0; ; i++ { // each record has the longest encoding of a key and of a short value
		q := request{op: opPut, token: uint64(i), group: maxIndex, anchor: maxIndex, key: fmt.Sprintf("%032d", i)}
		q.value = make([]byte, 256)
		if verdict, _ := s.swap(&q); verdict == verdictFull {
			break
		}
	}
	s.receipts = slices.Repeat([]receipt{{token: math.MaxUint64, index: maxIndex}}, maxReceipts)
	snapshot := &pb.Message{Type: pb.MsgSnap.Enum(), Snapshot: s.snapshot(s.encode())}
	clients := slices.Repeat([]string{strings.Repeat("x", maxAddressSize)}, maxRecentCallers)
	for _, m := range []message{{kind: kindRaft, level: 2, raft: snapshot}, {kind: kindGoodbye, goodbye: goodbye{callers: clients}}} {
		require.Less(t, len(m.encode(wire.NewWriter())), maxBody-1024)
	}
}

func FuzzDecode(f *testing.F) {
	for _, s := range samples() {
		f.Add(s.bytes())
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second message
		if err := first.decode(wire.NewReader(nil), body, settingsAt(2)); err != nil {
			require.ErrorIs(t, err, wire.ErrMalformed)
			return
		}
		decodeRecords(wire.NewReader(first.reply.listing))
		encoded := first.encode(wire.NewWriter())
		require.NoError(t, second.decode(wire.NewReader(nil), encoded, settingsAt(2)))
		require.True(t, bytes.Equal(encoded, second.encode(wire.NewWriter())))
	})
}
