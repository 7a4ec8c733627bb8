package wire

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// FuzzValuesHaveTheReleasedBytes compares each kind of value with the package that the first release encodes with.
func FuzzValuesHaveTheReleasedBytes(f *testing.F) {
	for bit := range 64 {
		for _, number := range []uint64{1<<bit - 1, 1 << bit, -(1 << bit), -(1 << bit) - 1} {
			f.Add(number, "")
		}
	}
	for _, length := range []int{31, 32, math.MaxUint8, math.MaxUint8 + 1, math.MaxUint16, math.MaxUint16 + 1} {
		f.Add(uint64(0), strings.Repeat("\xff", length))
	}
	f.Fuzz(func(t *testing.T, number uint64, text string) {
		signed, odd := int64(number), number%2 == 1
		var released bytes.Buffer
		e := msgpack.NewEncoder(&released)
		require.NoError(t, errors.Join(
			e.EncodeUint(number), e.EncodeInt(signed), e.EncodeBool(odd), e.EncodeString(text), e.EncodeBytesLen(len(text))))
		released.WriteString(text)

		w := NewWriter()
		w.Uint(number)
		w.Int(signed)
		w.Bool(odd)
		w.String(text)
		w.Bytes([]byte(text))
		require.Equal(t, released.Bytes(), w.Record())

		r := NewReader(released.Bytes())
		require.Equal(t, []any{number, signed, odd, text, text}, []any{r.Uint(), r.Int(), r.Bool(), r.String(), r.String()})
		require.NoError(t, r.Err())
		require.False(t, r.More())
	})
}
