package handover

import (
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// golden is what neighbouring releases must be able to read.
var golden = map[string]message{
	"02c4020102":   {topic: wire.TopicElection, body: []byte{1, 2}},
	"03":           {topic: wire.TopicAskReport},
	"05":           {topic: wire.TopicReportDone},
	"06a17800c302": {topic: wire.TopicClaim, name: "x", holding: true, member: 2},
	"07":           {topic: wire.TopicOpen},
	"08a17800c300": {topic: wire.TopicEndClaim, name: "x", holding: true},
	"09a17800c201": {topic: wire.TopicClaimEnded, name: "x", member: 1},
	"0d02":         {topic: wire.TopicSuspect, member: 2},
	"0e":           {topic: wire.TopicPing},
}

func intern(name []byte) string { return string(name) }

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	for want, m := range golden {
		w := wire.NewWriter()
		m.encode(w)
		require.Equal(t, want, hex.EncodeToString(w.Record()))
		r := wire.NewReader(append(w.Record(), "\xa5later"...))
		decoded := message{topic: r.Topic()}
		decoded.decode(r, 3, intern)
		require.NoError(t, r.Err())
		require.Equal(t, m, decoded)
	}

	w, claim := wire.NewWriter(), grant.Claim{Name: "x", Mode: algorithm.Shared, Stamp: 7, Age: time.Second}
	w.Topic(wire.TopicReportClaim)
	encodeReportedClaim(w, claim)
	require.Equal(t, "04a17801c207ce3b9aca00", hex.EncodeToString(w.Record()))
	require.Equal(t, claim, DecodeReportedClaim(wire.NewReader(append(w.Record()[1:], "\xa5later"...)), intern))
}

type quietHost struct{}

func (quietHost) Answered(*engine.Request)        {}
func (quietHost) Lost(*engine.Request, error)     {}
func (quietHost) Revoked(*engine.Request, string) {}
func (quietHost) Heard(*engine.Inquiry)           {}

func attach(e *engine.Engine, a catalog.Algorithm, epoch uint64, self int, members ...election.Peer) *Run {
	run := New(0, Config{
		Environment: e.Environment(), Algorithm: a, Epoch: epoch, ViewID: epoch, Members: members, Self: self, Watches: true,
		Transmit: func(int, grant.Packet) {},
	})
	e.Attach(0, run)
	return run
}

var twoMembers = []election.Peer{{Addr: "a"}, {Addr: "b"}}

func TestAMessageThatCannotBeDecodedBreaksTheRunAndAnUnknownTopicDoesNot(t *testing.T) {
	run := attach(engine.New(engine.Config{}, quietHost{}), catalog.RicartAgrawala, 1, 0, twoMembers...)
	require.NoError(t, run.Receive(0, 1, grant.Packet{Link: link.Packet{Messages: []byte("\xc4\x02\x7f\xc1")}}))
	require.False(t, run.Link().Broken())
	err := run.Receive(0, 1, grant.Packet{Link: link.Packet{Offset: 4, Messages: []byte("\xc4\x02\x01\xc1")}})
	require.ErrorIs(t, err, wire.ErrMalformed)
	require.True(t, run.Link().Broken())
}

func FuzzMessages(f *testing.F) {
	f.Add(uint8(0), []byte("\xc4\x07\x04\xa1x\x00\xc3\x00\x00\xc4\x01\x05\xc4\x06\x08\xa1x\x00\xc3\x00"))
	f.Add(uint8(6), []byte("\xc4\x01\x03\xc4\x06\x06\xa1x\x00\xc3\x01\xc4\x01\x07\xc4\x05\x0a\xa1x\x00\x01"))
	f.Add(uint8(2), []byte("\xc4\x07\x17\x01\xa1x\x07\xa1a\xc4\x08\x1a\x01\xa0\xa0\xa0\xc2\x07\x00\xc4\x03\x1b\x01\x00\xc4\x02\x18\x01"))
	f.Fuzz(func(t *testing.T, setup uint8, messages []byte) {
		e, self := engine.New(engine.Config{}, quietHost{}), int(setup/4%2)
		run := attach(e, catalog.Algorithm(setup%4), 1, self, twoMembers...)
		var requests [3]engine.Request
		e.Acquire(0, &requests[0], "x", engine.Options{Shared: true})
		e.Acquire(0, &requests[1], "x", engine.Options{Limited: true, Also: []string{"y"}})
		var inquiry engine.Inquiry
		e.Watch(0, &inquiry, "x")
		for r := wire.NewReader(messages); r.More() && r.Bytes() != nil; e.Settle(0) {
			_ = run.Receive(0, 1-self, grant.Packet{Link: link.Packet{Messages: messages[:r.Consumed()]}})
		}
		e.Acquire(0, &requests[2], "x", engine.Options{})
		e.EndInquiry(0, &inquiry)
		for i := range requests {
			e.Release(0, &requests[i])
		}
		require.Zero(t, e.Counters().Waiting+e.Counters().Held)
	})
}

func TestTokensArePositiveAndRiseWhateverTheEpochAndTheTime(t *testing.T) {
	const maxTime, lastEpoch = 1<<26 - 1, math.MaxInt64 >> 26
	testflag.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		e, a := engine.New(engine.Config{}, quietHost{}), catalog.Algorithm(rapid.IntRange(0, 3).Draw(t, "algorithm"))
		epoch := rapid.OneOf(rapid.Uint64Range(1, lastEpoch), rapid.Just[uint64](lastEpoch-1)).Draw(t, "epoch")
		run := attach(e, a, epoch, 0, twoMembers[0])
		var last int64
		t.Repeat(map[string]func(*rapid.T){
			"lock": func(t *rapid.T) {
				var r engine.Request
				e.Acquire(0, &r, "x", engine.Options{Shared: rapid.Bool().Draw(t, "shared")})
				if r.State() == engine.Held {
					require.Greater(t, r.Token(), last)
					last = r.Token()
				} else {
					require.Equal(t, epoch<<26|maxTime, run.Clock().Stamp(), "only the end of time refuses a free lock")
					require.True(t, run.Clock().RunsLow())
				}
				e.Release(0, &r)
			},
			"hear a peer": func(t *rapid.T) {
				run.Clock().Observe(grant.Packet{Epoch: epoch, Time: rapid.OneOf(
					rapid.Uint64Range(0, maxTime), rapid.Uint64Range(maxTime-6, maxTime+6), rapid.Just[uint64](math.MaxInt64),
				).Draw(t, "time")})
			},
			"next view": func(t *rapid.T) {
				if epoch == lastEpoch {
					t.Skip("no epoch is left")
				}
				epoch++
				run = attach(e, a, epoch, 0, twoMembers[0])
			},
		})
	})
}
