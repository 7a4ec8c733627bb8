package probe

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	for want, m := range map[string]message{
		"0aa1780109": {topic: wire.TopicProbe, name: "x", mode: algorithm.Shared, id: 9},
		"0ba1780009": {topic: wire.TopicEndProbe, name: "x", id: 9},
		"0c0903":     {topic: wire.TopicFinding, id: 9, finding: grant.FoundBusy},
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
