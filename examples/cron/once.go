package main

import (
	"context"
	"errors"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// taken is how long a tick's lock stays taken. It must outlast the difference between the replicas' clocks, and
// whatever else can make one of them late.
const taken = 2 * time.Minute

// runOnce runs the job of a tick, unless another replica does so or has done so. Every replica calls it when its own
// clock reaches the tick.
//
// MaxWait(0) turns away those who come while the job runs, and MinHold those who come after it. The tick is in the
// lock's name, so that a long MinHold is not in the way of the next one.
func runOnce(ctx context.Context, node *dmutex.Node, tick time.Time, job func()) (ran bool, err error) {
	name := "report/" + tick.UTC().Format(time.RFC3339Nano)
	for {
		err := node.Do(ctx, name, func(context.Context, dmutex.Token) error {
			job()
			ran = true
			return nil
		}, dmutex.MaxWait(0), dmutex.MinHold(taken))

		switch {
		case ran || errors.Is(err, dmutex.ErrBusy):
			return ran, nil // even with ErrLost, which does not undo the job
		case !errors.Is(err, dmutex.ErrNoQuorum):
			return false, err
		}
		time.Sleep(100 * time.Millisecond) // out of touch with the group, and the others may be too: ask again
	}
}
