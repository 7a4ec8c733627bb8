package timing

import "time"

// WitnessLag is how long a witness that knows of no live member waits to read of one. Nobody tells it of a new view.
func (l Lease) WitnessLag() time.Duration { return 2 * l.WatcherListing() }
