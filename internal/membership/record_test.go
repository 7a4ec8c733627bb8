package membership

import (
	"encoding/hex"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// These bytes lie in users' stores, so every later release must read them.
const (
	goldenView   = "010506a161a165ce3b9aca0001c407a16ba178a16eff"
	goldenRecord = "01ce3b9aca00c407a16ba178a16eff06020003"

	goldenTermView   = goldenView + "c40b0102a163a16403a170a171a16f"
	goldenTermRecord = "01ce3b9aca00c407a16ba178a16eff0000070208090a"
	goldenChange     = "0409020102c425" + goldenTermView

	laterField = "a16c"
)

var someMember = Member{Key: "k", Addr: "x", Name: "n", Priority: -1}

func unhex(t testing.TB, text string) []byte {
	decoded, err := hex.DecodeString(text)
	require.NoError(t, err)
	return decoded
}

func TestStoredValuesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	view := &View{Epoch: 5, ID: 6, Settings: Settings{"a", "e", time.Second}, Members: []Member{someMember}}
	require.Equal(t, goldenView, hex.EncodeToString(view.encode()))
	readView, err := decodeView(unhex(t, goldenView+"c400a0"+laterField))
	require.NoError(t, err)
	require.Equal(t, view, readView)

	content := record{lease: time.Second, member: someMember, cuts: cutReport{viewID: 6, positions: []int{0, 3}}}
	require.Equal(t, goldenRecord, hex.EncodeToString(content.encode()))
	readRecord, err := decodeRecord(wire.NewReader(nil), unhex(t, goldenRecord+"000000"+laterField))
	require.NoError(t, err)
	require.Equal(t, content, readRecord)
}

func TestAnotherFormatIsRefusedByName(t *testing.T) {
	_, err := decodeView(unhex(t, "02"+goldenView[2:]))
	require.ErrorContains(t, err, "format 2, where this release reads 1")
	_, err = decodeRecord(wire.NewReader(nil), unhex(t, "02"+goldenRecord[2:]))
	require.ErrorContains(t, err, "format 2, where this release reads 1")
}

func TestWhatTermsAppendHasItsGoldenBytes(t *testing.T) {
	view := &View{
		Epoch: 5, ID: 6, Settings: Settings{"a", "e", time.Second}, Members: []Member{someMember}, ousted: "o",
		Term: &Term{ID: 1, Epoch: 2, Coordinator: "c", Deputy: "d", Previous: PreviousTerm{ID: 3, Coordinator: "p", Deputy: "q"}},
	}
	require.Equal(t, goldenTermView, hex.EncodeToString(view.encode()))
	readView, err := decodeView(unhex(t, goldenTermView+laterField))
	require.NoError(t, err)
	require.Equal(t, view, readView)

	content := record{lease: time.Second, member: someMember, cuts: cutReport{termID: 7, incarnations: []uint64{8, 9}}}
	content.acknowledged = 10
	require.Equal(t, goldenTermRecord, hex.EncodeToString(content.encode()))
	readRecord, err := decodeRecord(wire.NewReader(nil), unhex(t, goldenTermRecord+laterField))
	require.NoError(t, err)
	require.Equal(t, content, readRecord)

	change := viewChange{baseID: 4, version: 9, removed: []int{1, 2}, rest: view}
	require.Equal(t, goldenChange, hex.EncodeToString(change.encode()))
	readChange, err := decodeViewChange(unhex(t, goldenChange+laterField))
	require.NoError(t, err)
	require.Equal(t, change, readChange)
}

func TestMessagesHaveTheirGoldenBytes(t *testing.T) {
	for golden, msg := range map[string]message{
		"0605a16b":       {kind: kindReady, epoch: 5, key: "k"},
		"0705a0c40178":   {kind: kindViewChange, epoch: 5, change: []byte("x")},
		"0805a16b07":     {kind: kindPing, epoch: 5, key: "k", askedAt: 7},
		"0905a16b0702c3": {kind: kindPong, epoch: 5, key: "k", askedAt: 7, fitness: fitness{pace: slow, leaving: true}},
	} {
		w := wire.NewWriter()
		msg.encode(w)
		require.Equal(t, golden, hex.EncodeToString(w.Record()))
		r := wire.NewReader(unhex(t, golden+laterField))
		require.Equal(t, msg, decodeMessage(r))
		require.NoError(t, r.Err())
	}
}

func TestAKeyStatesTheLevelAndFitsInAMessageOfTheFirstRelease(t *testing.T) {
	const prefix = "member-0123456789abcdef-"
	require.Equal(t, prefix+"1", newKey(prefix, 1, BaseLevel, false))
	require.Equal(t, prefix+"1-l2", newKey(prefix, 1, TermsLevel, false))
	require.Equal(t, prefix+"1-l2c", newKey(prefix, 1, TermsLevel, true))
	require.LessOrEqual(t, len(newKey(prefix, math.MaxInt, TermsLevel, true)), maxKeyBytes)

	for suffix, level := range map[string]int{"1": 1, "1-l2": 2, "1-l13x": 13, "1-l": 1, "1-l0c": 1, "1-lc": 1} {
		require.Equal(t, level, Member{Key: prefix + suffix}.Level(), suffix)
		require.False(t, Member{Key: prefix + suffix}.IsClient(), suffix)
	}
	require.True(t, Member{Key: prefix + "1-l3cx"}.IsClient())
}

func TestATermThatMakesNoSenseIsDropped(t *testing.T) {
	members := []Member{{Key: "a-l2"}, {Key: "b-l2"}, {Key: "c-l2c"}}
	for term, kept := range map[Term]bool{
		{Coordinator: "a-l2", Deputy: "b-l2"}:  true,
		{Coordinator: "x-l2"}:                  false,
		{Coordinator: "c-l2c"}:                 false,
		{Coordinator: "a-l2", Deputy: "a-l2"}:  false,
		{Coordinator: "a-l2", Deputy: "c-l2c"}: false,
		{Coordinator: "a-l2", Deputy: "x-l2"}:  false,
	} {
		view := &View{Settings: Settings{Election: "bully"}, Members: members, Term: &term}
		view.dropSenselessTerm()
		require.Equal(t, kept, view.Term != nil, term)
	}
}

func FuzzDecoders(f *testing.F) {
	f.Add(unhex(f, goldenView))
	f.Add(unhex(f, goldenRecord))
	f.Add(unhex(f, goldenTermView))
	f.Add(unhex(f, goldenTermRecord))
	f.Add(unhex(f, goldenChange))
	f.Fuzz(func(t *testing.T, value []byte) {
		r := wire.NewReader(value)
		require.LessOrEqual(t, len(decodeMessage(r).key), maxKeyBytes)
		if view, err := decodeView(value); err == nil {
			again, err := decodeView(view.encode())
			require.NoError(t, err)
			require.Equal(t, view, again)
		}
		if change, err := decodeViewChange(value); err == nil {
			if view := change.applyTo(&View{ID: change.baseID, Members: make([]Member, 3)}); view != nil {
				require.LessOrEqual(t, len(view.Members), MaxMembers)
			}
		}
		if content, err := decodeRecord(r, value); err == nil {
			again, err := decodeRecord(r, content.encode())
			require.NoError(t, err)
			require.Equal(t, content, again)
		}
	})
}
