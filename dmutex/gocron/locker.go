package gocron

import (
	"context"
	"fmt"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/godmutex/go-dmutex/dmutex"
)

const (
	// stepsPerWindow is how many names a tick takes. More would sharpen the window's edge, and cost a round trip each.
	stepsPerWindow = 4

	// maxSkew is how far the replicas' clocks may differ. A tick's names stay taken for this long after its window.
	maxSkew = 30 * time.Second

	// shutdownSkew is how far they may differ when the replica that ran a tick shuts down. Shutdown ends a MinHold but
	// waits for a hold, so the tick's names are held for this long.
	shutdownSkew = time.Second
)

// A Locker is a [gocron.Locker]. Each tick of a job runs on one replica, and is skipped if the job's last run has not
// ended. The death of a replica that is not running a job costs that job no tick.
//
// Jobs are told apart by their names. The default name is that of the function, so give jobs that share a function
// a gocron.WithName each.
type Locker struct {
	node   *dmutex.Node
	config Config
	now    func() time.Time
}

var _ gocron.Locker = (*Locker)(nil)

// NewLocker returns a Locker whose locks have names that begin with "gocron/".
func NewLocker(node *dmutex.Node, cfg Config) (*Locker, error) {
	cfg, err := cfg.normalized(node)
	if err != nil {
		return nil, err
	}
	return &Locker{node: node, config: cfg, now: time.Now}, nil
}

// Lock implements [gocron.Locker]. The error matches dmutex.ErrBusy if another replica has the tick, or the job's last run
// has not ended. gocron shows it only to an AfterLockError listener.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	if err := l.takeTick(ctx, job); err != nil {
		return nil, fmt.Errorf("take this tick of job %q: %w", job, err)
	}
	// The tick is this replica's alone, so waiting cannot repeat it, and the try needs no bound. The MinHold only keeps
	// the lock out of the node's cache, where the death of this replica would block the next ticks for a lease.
	run, err := l.node.Acquire(ctx, "gocron/job/"+job, dmutex.MaxWait(0), dmutex.MinHold(time.Nanosecond))
	if err != nil {
		return nil, fmt.Errorf("check that the last run of job %q has ended: %w", job, err)
	}
	return runLock{run}, nil
}

// takeTick succeeds on one replica for each tick.
//
// gocron does not say which tick is due, but each scheduler calls when its own clock reaches the tick. So the readings
// of the clocks agree even if the clocks do not, except for each scheduler's lateness. One name for the rounded time
// would split a tick whose readings lie on both sides of a boundary. Instead, a call takes a name for each step of the
// window that begins with it, and calls whose windows overlap exclude each other.
func (l *Locker) takeTick(ctx context.Context, job string) error {
	step := l.config.Window / stepsPerWindow
	first := l.now().UTC().Truncate(step)
	names := make([]string, stepsPerWindow)
	for i := range names {
		names[i] = "gocron/tick/" + job + "/" + first.Add(time.Duration(i)*step).Format(time.RFC3339Nano)
	}

	ctx, cancel := l.config.withPatience(ctx)
	defer cancel()
	tick, err := l.node.Acquire(ctx, names[0], dmutex.Also(names[1:]...), dmutex.MaxWait(0), dmutex.MinHold(l.config.Window+maxSkew))
	if err == nil {
		time.AfterFunc(shutdownSkew, func() { _ = tick.Release() }) // the node reports a loss itself
	}
	return err
}

type runLock struct{ hold *dmutex.Hold }

// Unlock returns dmutex.ErrLost if the lock was lost during the run.
func (l runLock) Unlock(context.Context) error { return l.hold.Release() }
