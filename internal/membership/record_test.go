package membership

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// These bytes lie in users' stores, so every later release must read them.
const (
	goldenView   = "010506a161a165ce3b9aca0001c407a16ba178a16eff"
	goldenRecord = "01ce3b9aca00c407a16ba178a16eff06020003"
)

var someMember = Member{Key: "k", Addr: "x", Name: "n", Priority: -1}

func unhex(t testing.TB, text string) []byte {
	decoded, err := hex.DecodeString(text)
	require.NoError(t, err)
	return decoded
}

func TestStoredValuesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	const laterField = "a16c"

	view := &View{Epoch: 5, ID: 6, Settings: Settings{"a", "e", time.Second}, Members: []Member{someMember}}
	require.Equal(t, goldenView, hex.EncodeToString(view.encode()))
	readView, err := decodeView(unhex(t, goldenView+"c400a0"+laterField))
	require.NoError(t, err)
	require.Equal(t, view, readView)

	content := record{lease: time.Second, member: someMember, cuts: cutReport{viewID: 6, positions: []int{0, 3}}}
	require.Equal(t, goldenRecord, hex.EncodeToString(content.encode()))
	readRecord, err := decodeRecord(wire.NewReader(nil), unhex(t, goldenRecord+"0000"+laterField))
	require.NoError(t, err)
	require.Equal(t, content, readRecord)
}

func TestAnotherFormatIsRefusedByName(t *testing.T) {
	_, err := decodeView(unhex(t, "02"+goldenView[2:]))
	require.ErrorContains(t, err, "format 2, where this release reads 1")
	_, err = decodeRecord(wire.NewReader(nil), unhex(t, "02"+goldenRecord[2:]))
	require.ErrorContains(t, err, "format 2, where this release reads 1")
}

func TestAMessageHasItsGoldenBytes(t *testing.T) {
	r := wire.NewReader(unhex(t, "0605a16b"))
	require.Equal(t, message{kind: kindReady, epoch: 5, key: "k"}, decodeMessage(r))
	require.NoError(t, r.Err())
}

func FuzzDecoders(f *testing.F) {
	f.Add(unhex(f, goldenView))
	f.Add(unhex(f, goldenRecord))
	f.Fuzz(func(t *testing.T, value []byte) {
		r := wire.NewReader(value)
		require.LessOrEqual(t, len(decodeMessage(r).key), maxKeyBytes)
		if view, err := decodeView(value); err == nil {
			again, err := decodeView(view.encode())
			require.NoError(t, err)
			require.Equal(t, view, again)
		}
		if content, err := decodeRecord(r, value); err == nil {
			again, err := decodeRecord(r, content.encode())
			require.NoError(t, err)
			require.Equal(t, content, again)
		}
	})
}
