package transport

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func requireTicks(t *testing.T, p *pulse, n int, want verdict) {
	t.Helper()
	for i := range n {
		require.Equal(t, want, p.tick(), "tick %d", i+1)
	}
}

func TestSilenceCountsFromTheFirstUnansweredMessage(t *testing.T) {
	var p pulse
	p.sending()
	requireTicks(t, &p, silentTicks-1, healthy)
	p.heard()
	requireTicks(t, &p, 2*silentTicks, healthy)
	for range silentTicks - 1 {
		p.sending()
		requireTicks(t, &p, 1, healthy)
	}
	requireTicks(t, &p, 1, silent)
}

func TestOnlyAMessageWithoutAReplyCostsAHeartbeat(t *testing.T) {
	var p pulse
	p.beginMessage()
	requireTicks(t, &p, 3, owesHeartbeat)
	p.gotMessage()
	p.endMessage()
	requireTicks(t, &p, 1, owesHeartbeat)
	requireTicks(t, &p, 3, healthy)

	p.beginMessage()
	p.gotMessage()
	p.sending()
	p.endMessage()
	requireTicks(t, &p, 3, healthy)
}

func TestAConnectionWithoutMessagesIsQuietUntilItIsUnused(t *testing.T) {
	var p pulse
	requireTicks(t, &p, idleTicks-1, healthy)
	requireTicks(t, &p, 1, unused)
}
