package election

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	const laterField = "\xa1l"
	peers := []Peer{{Addr: "a"}, {Addr: "b"}, {Addr: "c"}}
	for _, c := range []struct {
		algorithm Algorithm
		from      int
		message   message
		golden    string
	}{
		{Bully, 0, message{kind: challenge}, "\x01"},
		{Bully, 2, message{kind: answer}, "\x02"},
		{Bully, 2, message{kind: victory}, "\x03"},
		{Ring, 0, message{kind: rollCall, present: peerSet{0b101}}, "\x04\xc4\x01\x05"},
		{Ring, 0, message{kind: result, origin: 1, winner: 2}, "\x05\x01\x02"},
	} {
		var sent string
		m := NewMachine(c.algorithm, peers, 1, func(_ int, encoded []byte) { sent = string(encoded) })
		m.send(0, c.message)
		require.Equal(t, c.golden, sent)
		decoded, err := m.decode(c.from, []byte(c.golden+laterField))
		require.NoError(t, err)
		require.Equal(t, c.message, decoded)
	}
}
