package wire

import (
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestFieldsComeBackAndLaterOnesAreIgnored(t *testing.T) {
	w := NewWriter()
	w.Uint(math.MaxUint64)
	w.Int(-7)
	w.Bool(true)
	w.Duration(time.Second)
	w.String("name")
	w.Bytes(nil)
	w.Bytes([]byte{1, 2})
	w.String("a field of a later release")

	r := NewReader(w.Record())
	require.Equal(t,
		[]any{uint64(math.MaxUint64), int64(-7), true, time.Second, "name", []byte(nil), []byte{1, 2}},
		[]any{r.Uint(), r.Int(), r.Bool(), r.Duration(), r.String(), r.Bytes(), r.Bytes()})
	require.NoError(t, r.Err())
	require.True(t, r.More())
}

func TestClaimsBeyondTheBytesOrTheLimitAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		record string
		read   func(*Reader)
	}{
		"4 GiB in five bytes":  {"c6ffffffff", func(r *Reader) { r.Bytes() }},
		"a byte too many":      {"c40200", func(r *Reader) { r.Bytes() }},
		"a count past the end": {"7f00", func(r *Reader) { r.Count(1000) }},
		"256 for a byte":       {"cd0100", func(r *Reader) { r.UintUpTo(math.MaxUint8) }},
		"a negative index":     {"ff", func(r *Reader) { r.Index(3) }},
		"an array":             {"9100", func(r *Reader) { r.Uint() }},
		"nothing":              {"", func(r *Reader) { r.Bool() }},
	} {
		record, err := hex.DecodeString(c.record)
		require.NoError(t, err)
		r := NewReader(record)
		c.read(r)
		require.ErrorIs(t, r.Err(), ErrMalformed, name)
		require.Zero(t, r.Uint(), name)
	}
}

func TestALengthThatOverflows32BitsNeverReachesMsgp(t *testing.T) {
	for _, record := range []string{"\xc6\x80\x00\x00\x00", "\xdb\xff\xff\xff\xff"} {
		r := NewReader([]byte(record))
		require.Nil(t, r.Bytes())
		require.ErrorContains(t, r.Err(), "2 GiB or more")
	}
}

func TestAWriterServesAsAQueue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, queued := NewWriter(), []byte{}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				value := rapid.SliceOfN(rapid.Byte(), 0, 100).Draw(t, "value")
				w.Bytes(value)
				queued = append(append(queued, 0xc4, byte(len(value))), value...)
			},
			"discard": func(t *rapid.T) {
				n := rapid.IntRange(0, len(queued)).Draw(t, "n")
				w.Discard(n)
				queued = queued[n:]
			},
			"": func(t *rapid.T) { require.Equal(t, queued, w.Record()) },
		})
	})
}

func TestAQueueThatNeverEmptiesDoesNotGrow(t *testing.T) {
	w, value := NewWriter(), make([]byte, 98)
	w.Bytes(value)
	for range 10_000 {
		w.Bytes(value)
		w.Discard(100)
	}
	require.Less(t, cap(w.buffer), 1000)
}

func TestAPacketHasItsGoldenBytesAndCostsNoAllocation(t *testing.T) {
	packet := Packet{Channel: Raft, Fingerprint: 0x0102030405060708, Body: []byte("hi"), To: 9, GroupHash: 10}
	w, r := NewWriter(), NewReader(nil)
	var decoded Packet
	require.Zero(t, testing.AllocsPerRun(10, func() {
		w.Reset()
		packet.Encode(w)
		r.Reset(w.Record())
		decoded = DecodePacket(r)
	}))
	require.Equal(t, "0103cf0102030405060708c4026869"+"090a", hex.EncodeToString(w.Record()))
	require.NoError(t, r.Err())
	require.Equal(t, packet, decoded)

	r.Reset(w.Record()[:len(w.Record())-2])
	require.Equal(t, Packet{Channel: Raft, Fingerprint: packet.Fingerprint, Body: packet.Body}, DecodePacket(r),
		"the first release names no recipient")
	require.NoError(t, r.Err())

	r.Reset([]byte{2})
	DecodePacket(r)
	require.ErrorContains(t, r.Err(), "protocol version 2, where this release speaks 1")
}

func FuzzPacket(f *testing.F) {
	f.Add([]byte("\x01\x03\x07\xc4\x02hi"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		r := NewReader(encoded)
		packet := DecodePacket(r)
		if r.Err() != nil {
			return
		}
		w := NewWriter()
		packet.Encode(w)
		r.Reset(w.Record())
		require.Equal(t, packet, DecodePacket(r))
	})
}
