package grant

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// FuzzPacket checks that a lock packet which decodes is encoded as the same packet, and that no reading of a peer's clock
// makes this member's tokens fall or overflow.
func FuzzPacket(f *testing.F) {
	for _, p := range []Packet{
		{Epoch: 5, Time: 9, SourceID: 1, Link: link.Packet{Messages: []byte("\xc4\x01\x07")}},
		{Epoch: maxEpoch, Time: maxTime - 1, SourceID: 1 << 60, From: 1 << 61},
	} {
		w := wire.NewWriter()
		p.Encode(w)
		f.Add(w.Record())
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		r := wire.NewReader(encoded)
		packet := DecodePacket(r)
		if r.Err() != nil {
			require.ErrorIs(t, r.Err(), wire.ErrMalformed)
			return
		}
		w := wire.NewWriter()
		packet.Encode(w)
		r.Reset(w.Record())
		require.Equal(t, packet, DecodePacket(r))
		require.NoError(t, r.Err())

		var c Clock
		c.Advance(5)
		before := c.DrawToken()
		if c.Observe(packet); c.HasTokens() {
			require.Greater(t, c.DrawToken(), before)
		}
	})
}
