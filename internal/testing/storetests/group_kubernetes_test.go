//go:build unix

package storetests

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

func TestKubernetesKeepsNoObjectOfAMemberThatIsGone(t *testing.T) {
	const members, views = 3, 1
	a := startAPIServer(t)
	g := chaos.Start(t, chaos.Config{Members: members, Store: a.deployment().description, Lease: shortLease})
	awaitLeases := func(want int) {
		t.Helper()
		require.Eventually(t, func() bool { return a.countLeases(t, "") == want }, patience, 100*time.Millisecond)
	}
	awaitLeases(members + views)

	g.Kill(0)
	awaitLeases(members - 1 + views)

	g.KillAll() // which leaves nobody to clear up, until the next members come
	g.Restart()
	g.AwaitJoined()
	awaitLeases(members + views)

	for i := range members {
		g.Close(i)
	}
	awaitLeases(views)
}
