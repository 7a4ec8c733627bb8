package probe

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// FuzzMessage checks that whatever decodes is within its limits, and survives being passed on. The fuzz targets of
// packages term and handover feed such messages to a live member.
func FuzzMessage(f *testing.F) {
	f.Add([]byte("\x0a\xa1x\x01\x09"))
	f.Add([]byte("\x0c\x09\x03"))
	decode := func(encoded []byte) (message, error) {
		r := wire.NewReader(encoded)
		m := message{topic: r.Topic()}
		m.decode(r, func(name []byte) string { return string(name) })
		return m, r.Err()
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := decode(encoded)
		if err != nil {
			require.ErrorIs(t, err, wire.ErrMalformed)
			return
		}
		require.Less(t, int(m.mode), len(grant.Use{}), "the mode is used as an index")
		require.LessOrEqual(t, m.finding, grant.FoundBusy)

		w := wire.NewWriter()
		m.encode(w)
		again, err := decode(w.Record())
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
