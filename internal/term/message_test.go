package term

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// golden is what neighbouring releases must be able to read.
var golden = map[string]message{
	"0f03":       {topic: wire.TopicAskStandIn, incarnation: 3},
	"1003a17801": {topic: wire.TopicKeep, incarnation: 3, name: "x", mode: algorithm.Shared},
	"1103":       {topic: wire.TopicStandInDone, incarnation: 3},
	"12":         {topic: wire.TopicResetNotes},
	"13a17801":   {topic: wire.TopicNote, name: "x", mode: algorithm.Shared},
	"14a17800":   {topic: wire.TopicEraseNote, name: "x"},
	"1502":       {topic: wire.TopicAskNoted, question: 2},
	"1602":       {topic: wire.TopicNoted, question: 2},
}

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	for want, m := range golden {
		w := wire.NewWriter()
		m.encode(w)
		require.Equal(t, want, hex.EncodeToString(w.Record()))
		r := wire.NewReader(append(w.Record(), "\xa5later"...))
		decoded := message{topic: r.Topic()}
		decoded.decode(r, func(name []byte) string { return string(name) })
		require.NoError(t, r.Err())
		require.Equal(t, m, decoded)
	}
}

type quietHost struct{}

func (quietHost) Answered(*engine.Request)        {}
func (quietHost) Lost(*engine.Request, error)     {}
func (quietHost) Revoked(*engine.Request, string) {}
func (quietHost) Heard(*engine.Inquiry)           {}

// FuzzMessages has member 2 send anything to member 1. Either may be the coordinator, and member 3 is silent.
func FuzzMessages(f *testing.F) {
	f.Add(true, []byte("\xc4\x07\x04\xa1x\x00\xc3\x01\x00\xc4\x01\x05\xc4\x05\x10\x03\xa1x\x00\xc4\x02\x11\x03\xc4\x02\x16\x02"))
	f.Add(false, []byte("\xc4\x01\x07\xc4\x01\x12\xc4\x04\x13\xa1x\x00\xc4\x02\x15\x01\xc4\x02\x0f\x03\xc4\x05\x0a\xa1x\x00\x01"))
	f.Add(true, []byte("\xc4\x07\x17\x01\xa1x\x07\xa1a\xc4\x08\x1a\x01\xa0\xa0\xa0\xc2\x07\x00\xc4\x03\x1b\x01\x00\xc4\x02\x18\x01"))
	f.Fuzz(func(t *testing.T, coordinates bool, messages []byte) {
		e := engine.New(engine.Config{}, quietHost{})
		term := New(0, Config{
			Environment: e.Environment(), ID: 2, Self: 1, Coordinator: map[bool]uint64{true: 1, false: 2}[coordinates],
			Previous: Previous{ID: 1, Coordinator: 3, Deputy: 2}, Transmit: func(uint64, grant.Packet) {},
		}, View{Epoch: 2, Members: []uint64{1, 2, 3}}, nil)
		e.Attach(0, term)
		term.Tick(0)
		term.AppointDeputy(2)
		var requests [3]engine.Request
		e.Acquire(0, &requests[0], "x", engine.Options{Shared: true})
		e.Acquire(0, &requests[1], "x", engine.Options{Limited: true, Also: []string{"y"}})
		var inquiry engine.Inquiry
		e.Watch(0, &inquiry, "x")
		for r := wire.NewReader(messages); r.More() && r.Bytes() != nil; e.Settle(0) {
			_ = term.Receive(0, grant.Packet{From: 2, Link: link.Packet{Messages: messages[:r.Consumed()]}})
		}
		e.Acquire(0, &requests[2], "x", engine.Options{})
		if coordinates {
			term.Update(0, View{Epoch: 3, Members: []uint64{1}})
		}
		e.EndInquiry(0, &inquiry)
		for i := range requests {
			e.Release(0, &requests[i])
		}
		term.Link().Flush(0)
		term.Tick(time.Second)
		e.Tick(time.Second)
		require.True(t, e.Idle())
		for e.Deadline() <= time.Second {
			e.Tick(time.Second)
		}
		require.True(t, !coordinates || term.Idle(), "nothing is left of members that were dropped")
	})
}
