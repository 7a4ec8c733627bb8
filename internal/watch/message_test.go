package watch

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	for want, m := range map[string]message{
		"1709a17807a161":         {topic: wire.TopicWatch, id: 9, question: grant.Question{Name: "x", Revoke: 7, By: "a"}},
		"1809":                   {topic: wire.TopicWatchMore, id: 9},
		"1909":                   {topic: wire.TopicEndWatch, id: 9},
		"1a09a161a169a16ec30705": {topic: wire.TopicHolder, id: 9, holder: grant.Holder{Addr: "a", Info: "i", Note: "n", Shared: true, Token: 7, Age: 5}},
		"1b0902":                 {topic: wire.TopicHoldersDone, id: 9, outcome: grant.EndedAlone},
	} {
		w := wire.NewWriter()
		m.encode(w)
		require.Equal(t, want, hex.EncodeToString(w.Record()))
		r := wire.NewReader(append(w.Record(), "\xa5later"...))
		decoded := message{topic: r.Topic()}
		decoded.decode(r, func(name []byte) string { return string(name) })
		require.NoError(t, r.Err())
		require.Equal(t, m, decoded)
	}
}
