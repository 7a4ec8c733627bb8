package gocron

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// A replica is a voter with a real scheduler, on simulated time.
type replica struct {
	node      *dmutex.Node
	wire      *wire
	clock     skewedClock
	scheduler gocron.Scheduler
}

// A wire is a transport that can go silent, as that of a machine that has died does.
type wire struct {
	transport.Transport
	dead atomic.Bool
}

func (w *wire) Send(to string, msg []byte) {
	if !w.dead.Load() {
		w.Transport.Send(to, msg)
	}
}

type skewedClock struct {
	clockwork.Clock
	ahead time.Duration
}

func (c skewedClock) Now() time.Time { return c.Clock.Now().Add(c.ahead) }

// startReplicas starts three replicas with the default lease, whose clocks are ahead by the given times. The last is
// the coordinator. It returns five seconds before a whole minute.
func startReplicas(t *testing.T, ahead [3]time.Duration, option func(*replica) gocron.SchedulerOption) []*replica {
	network, voters := transport.NewNetwork(), []string{"a", "b", "c"}
	var replicas []*replica
	var joins sync.WaitGroup
	for i, addr := range voters {
		listener, err := network.Listen(addr)
		require.NoError(t, err)
		r := &replica{wire: &wire{Transport: listener}, clock: skewedClock{clockwork.NewRealClock(), ahead[i]}}
		replicas = append(replicas, r)
		joins.Go(func() {
			var err error
			r.node, err = dmutex.Join(t.Context(), dmutex.Config{
				Group: "test", Transport: r.wire, Voters: voters, Priority: i, Logger: zap.NewNop(),
			})
			assert.NoError(t, err)
		})
	}
	joins.Wait()
	require.False(t, t.Failed())
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(55 * time.Second)))

	for _, r := range replicas {
		var err error
		r.scheduler, err = gocron.NewScheduler(gocron.WithClock(r.clock), option(r))
		require.NoError(t, err)
		t.Cleanup(r.stop)
	}
	// Closing a node takes time, in which the next tick may come. So all the schedulers stop before any node does.
	t.Cleanup(func() {
		for _, r := range replicas {
			r.stopScheduler()
		}
	})
	return replicas
}

// kill silences the replica first, so the others hear nothing of its stopping.
func (r *replica) kill() {
	r.wire.dead.Store(true)
	r.stopScheduler()
}

func (r *replica) stop() {
	r.stopScheduler()
	_ = r.node.Close() // a dead replica, or the last, has no quorum to leave with
}

// stopScheduler must not be called while a job runs. gocron waits for one by spinning, which stops simulated time.
func (r *replica) stopScheduler() {
	if r.scheduler != nil {
		_ = r.scheduler.Shutdown() // fails only if a job is stuck, which the count of runs shows
		r.scheduler = nil
	}
}

// A job counts its runs on all replicas.
type job struct {
	period time.Duration
	first  time.Time // its first tick

	mu         sync.Mutex
	runs       []int // by tick
	lastRunner int
}

// schedule gives every replica a job of 10 ms.
func schedule(t *testing.T, replicas []*replica, crontab string, period time.Duration) *job {
	j := &job{period: period, first: time.Now().Truncate(period).Add(period)}
	for i, r := range replicas {
		_, err := r.scheduler.NewJob(gocron.CronJob(crontab, true), gocron.NewTask(func() {
			j.record(i, r.clock.Now())
			time.Sleep(10 * time.Millisecond)
		}), gocron.WithName(crontab))
		require.NoError(t, err)
	}
	return j
}

func (j *job) record(runner int, now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	tick := int(now.Sub(j.first) / j.period)
	for len(j.runs) <= tick {
		j.runs = append(j.runs, 0)
	}
	j.runs[tick]++
	j.lastRunner = runner
}

func (j *job) runner() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.lastRunner
}

// assertEachTickRanOnce must not be called close to a tick.
func (j *job) assertEachTickRanOnce(t *testing.T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	want := make([]int, time.Since(j.first)/j.period+1)
	for i := range want {
		want[i] = 1
	}
	assert.Equal(t, want, j.runs, "the runs of each tick of %v", j.period)
}

func localNodes(t *testing.T, n int) []*dmutex.Node {
	nodes, err := dmutex.Local(n, dmutex.Config{Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, node := range nodes {
			assert.NoError(t, node.Close())
		}
	})
	return nodes
}

// runs reports whether a locker lets a job run now, and ends that run.
func runs(t *testing.T, l *Locker, job string) bool {
	lock, err := l.Lock(t.Context(), job)
	if errors.Is(err, dmutex.ErrBusy) {
		return false
	}
	require.NoError(t, err)
	require.NoError(t, lock.Unlock(context.Background()))
	return true
}
