package engine

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// golden is what neighbouring releases must be able to read.
var golden = map[string]message{
	"02c4020102":             {topic: topicElection, body: []byte{1, 2}},
	"03":                     {topic: topicAskReport},
	"04a17801c207ce3b9aca00": {topic: topicReportClaim, name: "x", mode: algorithm.Shared, stamp: 7, age: time.Second},
	"05":                     {topic: topicReportDone},
	"06a17800c302":           {topic: topicClaim, name: "x", holding: true, member: 2},
	"07":                     {topic: topicOpen},
	"08a17800c300":           {topic: topicEndClaim, name: "x", holding: true},
	"09a17800c201":           {topic: topicClaimEnded, name: "x", member: 1},
	"0aa1780109":             {topic: topicProbe, name: "x", mode: algorithm.Shared, id: 9},
	"0ba1780009":             {topic: topicEndProbe, name: "x", id: 9},
	"0c0903":                 {topic: topicFinding, id: 9, finding: foundBusy},
	"0d02":                   {topic: topicSuspect, member: 2},
	"0e":                     {topic: topicPing},
}

func encodeMessage(m message) []byte {
	w := wire.NewWriter()
	m.encode(w)
	return w.Record()
}

func decodeMessage(encoded []byte) (message, error) {
	r := wire.NewReader(encoded)
	m := message{topic: decodeTopic(r)}
	m.decode(r, 3, func(name []byte) string { return string(name) })
	return m, r.Err()
}

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	for want, m := range golden {
		encoded := encodeMessage(m)
		require.Equal(t, want, hex.EncodeToString(encoded))
		decoded, err := decodeMessage(append(encoded, "\xa5later"...))
		require.NoError(t, err)
		require.Equal(t, m, decoded)
	}
}

type recordingHost struct {
	quietHost
	packets []string
}

func (h *recordingHost) Transmit(_ int, packet []byte) {
	h.packets = append(h.packets, hex.EncodeToString(packet))
}

func TestALockPacketHasItsGoldenBytes(t *testing.T) {
	host := new(recordingHost)
	e := New(Config{Algorithm: RicartAgrawala}, host)
	e.Enter(0, View{Epoch: 5, ID: 6, Members: []election.Peer{{Addr: "a"}, {Addr: "b"}}})
	e.Flush(0)
	require.Equal(t, []string{"050600" + "0000" + "c403" + "c40103"}, host.packets)
}

func FuzzMessage(f *testing.F) {
	for _, m := range golden {
		f.Add(encodeMessage(m))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if m, err := decodeMessage(encoded); err == nil {
			again, err := decodeMessage(encodeMessage(m))
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
