package gocron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

const (
	defaultWindow = time.Second
	minWindow     = 10 * time.Millisecond

	// defaultPatience is 0.35 of the default lease. The death of a bystander delays an answer by at most 0.3 lease, and
	// a dead holder's names come free after no less than 0.8.
	defaultPatience = 1750 * time.Millisecond
)

// Config tunes a Locker or an Elector. The zero value suits the default Algorithm and Lease.
type Config struct {
	// Window tells a Locker's ticks apart. Runs of a job belong to one tick if they begin within three quarters of Window
	// of each other, each by its replica's own clock. If they begin Window or more apart, they do not. Make it longer
	// than a scheduler may be late, and at most half the shortest period. All replicas need the same. The default is 1 s.
	Window time.Duration

	// Patience is how long to wait for the group's answer before skipping a tick. gocron schedules a job's next tick only
	// after that wait. Use 0.35 Lease; the default is 1.75 s.
	//
	// With less, a tick may be missed when the coordinator dies. With over half a Lease, a tick may run again if its replica
	// dies just after running it. The algorithms other than Centralized stall for a Lease when any member dies, so there
	// you have to choose: two Leases make a repeat possible, and the default a miss.
	Patience time.Duration
}

// normalized returns the config with its defaults filled in, or what is wrong with it or with the node.
func (c Config) normalized(node *dmutex.Node) (Config, error) {
	c.Window, c.Patience = cmp.Or(c.Window, defaultWindow), cmp.Or(c.Patience, defaultPatience)
	switch {
	case node == nil:
		return c, errors.New("gocron: the node is nil: pass the result of dmutex.Join")
	case c.Window < minWindow:
		return c, fmt.Errorf("gocron: Config.Window is %v: use at least %v, or zero for the default", c.Window, minWindow)
	case c.Patience < 0:
		return c, fmt.Errorf("gocron: Config.Patience is %v: use a positive time, or zero for the default", c.Patience)
	}
	return c, nil
}

// withPatience bounds a try. Without a bound, a try for the name of a member that has just run the tick and died would
// succeed a lease later, and run the tick again.
func (c Config) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.Patience)
}
