package member

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A recorder keeps the latest packet of each channel.
type recorder struct {
	Host
	bodies map[wire.Channel]string
	asked  map[string]bool // if set, takes the addresses that are sent a roll call
}

func (recorder) QueueDelay() time.Duration { return 0 }

func (r recorder) Send(to string, _ wire.Channel, encoded []byte) {
	packet := wire.DecodePacket(wire.NewReader(encoded))
	r.bodies[packet.Channel] = string(packet.Body)
	if r.asked != nil && packet.Channel == wire.RollCall {
		r.asked[to] = true
	}
}

func newRecorded(moreVoters ...string) (*Member, map[wire.Channel]string) {
	bodies := map[wire.Channel]string{}
	return New(Config{
		Group: "g", Addr: "a", Voters: append([]string{"a", "B"}, moreVoters...),
		Rand: rand.New(rand.NewPCG(1, 2)), Logger: zap.NewNop(),
		Settings: Settings{Algorithm: catalog.RicartAgrawala, Lease: time.Second},
	}, recorder{bodies: bodies}, Time{}), bodies
}

func TestTheFingerprintAndTheRollCallHaveTheirGoldenBytes(t *testing.T) {
	const identity, laterField = "\xa1g\xce\x3b\x9a\xca\x00\xa4a, b", "\x02\xa0\xa0\xa1l"
	m, sent := newRecorded()
	require.Equal(t, uint64(0xba3b220d4557890d), m.identity.fingerprint)

	m.Tick(Time{})
	require.Equal(t, "\xc2\xa1B\xc2"+identity, sent[wire.RollCall])
	require.NoError(t, m.receiveRollCall("b", []byte("\xc2\xa1a\xc3"+identity+laterField)))
	require.Equal(t, "\xc3\xa1a\xc2"+identity, sent[wire.RollCall])
}

func TestAPacketOfLocksHasItsGoldenBytes(t *testing.T) {
	m, sent := newRecorded()
	m.enter(&membership.View{Epoch: 5, ID: 6, Members: []membership.Member{{Addr: "a"}, {Addr: "b"}}}, 0)

	// The peer, at Lamport time 7, sends a ping, its incarnation and a field of a later release.
	require.NoError(t, m.receiveLocks("B", 0, []byte("\x05\x06\x07\x00\x00\xc4\x03\xc4\x01\x0e\x09\xa1l")))
	m.Flush()
	require.Equal(t, "\x05\x06\x08\x03\x00\xc4\x03\xc4\x01\x03", sent[wire.Locks], "an acknowledgement, and a call for reports")
}
