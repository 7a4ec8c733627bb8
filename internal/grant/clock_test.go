package grant

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTokensRiseUntilAnEpochHasNoMoreAndThenInTheNext(t *testing.T) {
	var c Clock
	c.Observe(Packet{Epoch: 1, Time: maxTime - 5})
	var last int64
	for c.HasTokens() {
		token := c.DrawToken()
		require.Greater(t, token, last)
		last = token
	}
	require.EqualValues(t, 1<<timeBits|maxTime, last)

	c.Advance(2)
	require.True(t, c.HasTokens())
	require.Greater(t, c.DrawToken(), last)
}
