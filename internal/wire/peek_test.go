package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPeekChannelAgreesWithTheEncoding(t *testing.T) {
	for _, channel := range []Channel{Locks, Membership, Raft, RollCall, Status} {
		w := NewWriter()
		Packet{Channel: channel, Fingerprint: 1 << 60, Body: []byte("body")}.Encode(w)
		require.Equal(t, channel, PeekChannel(w.Record()))
	}
	require.Zero(t, PeekChannel([]byte{Version}))
}
