package statuspage_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

func TestPageShowsAChangeOfVotersAndWhomItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := transport.NewNetwork()
		join := func(addr string, voters, former []string) *dmutex.Node {
			listener, err := network.Listen(addr)
			require.NoError(t, err)
			node, err := dmutex.Join(t.Context(), dmutex.Config{
				Group: "shop", Transport: listener, Voters: voters, FormerVoters: former, Logger: zap.NewNop(),
			})
			require.NoError(t, err)
			t.Cleanup(func() { halt(node) })
			return node
		}
		old := join("<old>", []string{"<old>"}, nil)
		assert.NotContains(t, get(old, "/").Body.String(), "changing")
		assert.NotContains(t, get(old, "/?format=json").Body.String(), "VoterChange")

		join("<new>", []string{" <new>"}, []string{"", "<old> "})
		time.Sleep(time.Minute)
		assert.Regexp(t, `(?s)<h2>Voters</h2>.*&lt;old&gt;.*changing to.*&lt;new&gt;.*waits for <bdi>&lt;old&gt;</bdi> to run`,
			get(old, "/").Body.String())
		status, err := old.Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []dmutex.VoterStatus{{Addr: "<old>", Answers: true}}, status.Voters)
		assert.Equal(t, &dmutex.VoterChange{To: []string{"<new>"}, WaitingFor: []string{"<old>"}}, status.VoterChange)
	})
}
