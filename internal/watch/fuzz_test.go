package watch

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// FuzzMessage checks that whatever decodes is within its limits, and survives being passed on. The fuzz targets of
// packages term and handover feed such messages to a live member.
func FuzzMessage(f *testing.F) {
	f.Add([]byte("\x17\x09\xa1x\x07\xa1a"))
	f.Add([]byte("\x1a\x09\xa1a\xa1i\xa1n\xc3\x07\x05"))
	f.Add([]byte("\x1b\x09\x02"))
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
		require.LessOrEqual(t, max(len(m.question.By), len(m.holder.Addr), len(m.holder.Info), len(m.holder.Note)), grant.MaxTextBytes)
		require.GreaterOrEqual(t, min(m.question.Revoke, m.holder.Token, int64(m.holder.Age)), int64(0))

		w := wire.NewWriter()
		m.encode(w)
		again, err := decode(w.Record())
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
