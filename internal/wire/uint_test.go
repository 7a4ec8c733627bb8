package wire

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// FuzzUint compares the shortcuts for unsigned integers with the msgpack package.
func FuzzUint(f *testing.F) {
	for code := range 256 {
		f.Add([]byte{byte(code), 0xf1, 2, 3, 4, 5, 6, 7, 8, 9}[:10-code%2*5])
	}
	f.Add([]byte("\xcf12345678"))
	f.Add([]byte("\xcc\x80"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, record []byte) {
		input, r := bytes.NewReader(record), NewReader(record)
		want, err := msgpack.NewDecoder(input).DecodeUint64()
		got := r.Uint()
		if err != nil {
			require.ErrorIs(t, r.Err(), ErrMalformed)
			return
		}
		require.NoError(t, r.Err())
		require.Equal(t, want, got)
		require.Equal(t, len(record)-input.Len(), r.Consumed())

		var encoded bytes.Buffer
		require.NoError(t, msgpack.NewEncoder(&encoded).EncodeUint(want))
		w := NewWriter()
		w.Uint(want)
		require.Equal(t, encoded.Bytes(), w.Record())
	})
}
