package membership

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// viewsOnDemand has members ask for one view after another, and returns how many they get. The world checks that none
// of them overtakes the clock.
func (w *world) viewsOnDemand(d time.Duration, addrs ...string) int {
	before := len(w.views)
	for end := w.now + d; w.now < end; w.run(latency) {
		for _, addr := range addrs {
			p := w.at(addr)
			p.needsView = true
			p.wake(p.machine.Tick)
		}
	}
	return len(w.views) - before
}

func TestAQuietTimePaysForABurstOfViews(t *testing.T) {
	const quiet, busy = time.Second, 10 * time.Second
	atEachLevel(t, func(t *testing.T, w *world) {
		w.group("a", "b")
		w.run(quiet)
		require.Greater(t, w.viewsOnDemand(10*epochCost, "a", "b"), 20)

		w.viewsOnDemand(busy, "a", "b")
		require.InDelta(t, int(time.Second/epochCost), w.viewsOnDemand(time.Second, "a", "b"), 2)
	})
}

func TestOnlySoMuchTimeIsSaved(t *testing.T) {
	const now = time.Hour
	saved := uint64(maxSavedTime / epochCost)
	require.LessOrEqual(t, nextEpochAt(now, 0, saved), now)
	require.Greater(t, nextEpochAt(now, 0, saved+1), now)
	require.Equal(t, now+epochCost, nextEpochAt(now, now, MaxEpoch))
}
