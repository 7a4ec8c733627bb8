package membership

import "time"

// An empty store's first epoch is the wall clock in units of epochUnit. Each later one adds one, and must be paid for
// with that much time. So epochs never overtake the clock, and still rise when a whole group starts afresh. They last
// until 2069.
const (
	epochUnit = 16 * time.Millisecond
	epochCost = 17 * time.Millisecond // epochUnit on a clock that runs 5% fast

	// maxSavedTime is how much of a quiet time may be spent on a later burst of views, such as a script's commands.
	maxSavedTime = time.Minute

	// The year 2000 is where the clock of testing/synctest begins.
	epochOrigin = 946_684_800 * time.Second
)

func firstEpoch(wall time.Duration) uint64 {
	return min(uint64(max(wall-epochOrigin, 0)/epochUnit), MaxEpoch)
}

// nextEpochAt returns from when the epoch after a view that has just been seen may be written. That view is some epochs
// past an earlier one, whose successor was allowed from earlierAt. Both bounds are safe, so the sooner one is taken.
func nextEpochAt(now, earlierAt time.Duration, epochs uint64) time.Duration {
	return min(now+epochCost, max(earlierAt, now-maxSavedTime)+time.Duration(epochs)*epochCost)
}
