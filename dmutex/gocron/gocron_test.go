package gocron

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
)

const (
	skew = 300 * time.Millisecond

	// Times from a tick, by the middle clock.
	beforeTheTick = -skew - 50*time.Millisecond
	afterTheRun   = -skew + 50*time.Millisecond
	afterTheTick  = skew + 50*time.Millisecond
)

// The fastest clock wins each tick, so these make the winner an ordinary member, the deputy and the coordinator.
var skews = [][3]time.Duration{{skew, 0, -skew}, {-skew, skew, 0}, {0, -skew, skew}}

func newLocker(t *testing.T, node *dmutex.Node) *Locker {
	l, err := NewLocker(node, Config{})
	require.NoError(t, err)
	return l
}

func newElector(t *testing.T, node *dmutex.Node) *Elector {
	e, err := NewElector(node, Config{})
	require.NoError(t, err)
	return e
}

// testTicks runs a job every 2 s and another every minute. It calls strike at the given time from a tick of both, and
// checks every tick until a minute after that.
func testTicks(t *testing.T, replicas []*replica, at time.Duration, strike func(lastRunner int)) {
	fast, slow := schedule(t, replicas, "*/2 * * * * *", 2*time.Second), schedule(t, replicas, "0 * * * * *", time.Minute)
	for _, r := range replicas {
		r.scheduler.Start()
	}
	time.Sleep(time.Until(slow.first.Add(at)))
	strike(fast.runner())
	time.Sleep(time.Until(slow.first.Add(time.Minute + time.Second)))
	fast.assertEachTickRanOnce(t)
	slow.assertEachTickRanOnce(t)
}

func TestALockerRunsEachTickOnceWhenAnIdleReplicaGoes(t *testing.T) {
	for i, fate := range []struct {
		name   string
		strike func(*replica)
		at     time.Duration
	}{
		{"killed before anybody asks", (*replica).kill, beforeTheTick},
		{"killed after the run, before the others ask", (*replica).kill, afterTheRun},
		{"killed after all have asked", (*replica).kill, afterTheTick},
		{"stopped after the run, before the others ask", (*replica).stop, afterTheRun},
	} {
		for j, ahead := range skews {
			for victim := range ahead {
				t.Run(fmt.Sprint("replica ", victim, " ", fate.name, " with ", ahead), func(t *testing.T) {
					t.Parallel()
					synctest.Test(t, func(t *testing.T) {
						replicas := startReplicas(t, ahead, func(r *replica) gocron.SchedulerOption {
							l := newLocker(t, r.node)
							if (i+j)%2 == 0 { // or else the skew shows as lateness, which is the harder case for the window
								l.now = r.clock.Now
							}
							return gocron.WithDistributedLocker(l)
						})
						testTicks(t, replicas, fate.at, func(int) { fate.strike(replicas[victim]) })
					})
				})
			}
		}
	}
}

func TestAnElectorRunsEachTickOnceWhenAFollowerIsKilled(t *testing.T) {
	for _, ahead := range skews {
		for _, next := range []int{1, 2} {
			t.Run(fmt.Sprint("follower ", next, " with ", ahead), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					replicas := startReplicas(t, ahead, func(r *replica) gocron.SchedulerOption {
						return gocron.WithDistributedElector(newElector(t, r.node))
					})
					testTicks(t, replicas, beforeTheTick, func(leader int) { replicas[(leader+next)%3].kill() })
				})
			})
		}
	}
}

func TestTheWindowHoldsWhereverATickFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := localNodes(t, 2)
		first, second := newLocker(t, nodes[0]), newLocker(t, nodes[1])
		for range 25 {
			time.Sleep(2*time.Second + 10*time.Millisecond)
			require.True(t, runs(t, first, "report"))
			require.True(t, runs(t, second, "another job"))
			time.Sleep(750 * time.Millisecond)
			require.False(t, runs(t, second, "report"))
			time.Sleep(250 * time.Millisecond)
			require.True(t, runs(t, second, "report"))
		}
	})
}

func TestAClockThatIsFarBehindRepeatsNoTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := localNodes(t, 2)
		behind := newLocker(t, nodes[1])
		behind.now = func() time.Time { return time.Now().Add(-maxSkew) }
		require.True(t, runs(t, newLocker(t, nodes[0]), "report"))
		time.Sleep(maxSkew)
		require.False(t, runs(t, behind, "report"))
	})
}

func TestASlowRunKeepsOutLaterTicksAndLearnsOfItsLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := localNodes(t, 2)
		other := newLocker(t, nodes[1])
		slow, err := newLocker(t, nodes[0]).Lock(t.Context(), "report")
		require.NoError(t, err)
		time.Sleep(2 * maxSkew)
		require.False(t, runs(t, other, "report"))

		dmutextest.Expire(nodes[0])
		require.ErrorIs(t, slow.Unlock(t.Context()), dmutex.ErrLost)
		time.Sleep(time.Minute)
		require.True(t, runs(t, other, "report"))
	})
}

func TestLeadershipPassesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := localNodes(t, 2)
		a, b := newElector(t, nodes[0]), newElector(t, nodes[1])
		var jobs sync.WaitGroup
		for range 10 {
			jobs.Go(func() { assert.NoError(t, a.IsLeader(t.Context())) })
		}
		jobs.Wait()
		require.ErrorIs(t, b.IsLeader(t.Context()), dmutex.ErrBusy)

		a.Resign()
		require.NoError(t, b.IsLeader(t.Context()))
		require.ErrorIs(t, a.IsLeader(t.Context()), dmutex.ErrBusy)

		heal := dmutextest.Isolate(nodes[1])
		require.ErrorIs(t, b.IsLeader(t.Context()), dmutex.ErrNoQuorum)
		time.Sleep(time.Minute)
		require.NoError(t, a.IsLeader(t.Context()))
		heal()
		time.Sleep(time.Minute)

		require.NoError(t, nodes[0].Close())
		require.ErrorIs(t, a.IsLeader(t.Context()), dmutex.ErrClosed)
		require.NoError(t, b.IsLeader(t.Context()))
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	node := localNodes(t, 1)[0]
	_, err := NewLocker(nil, Config{})
	assert.ErrorContains(t, err, "the node is nil")
	_, err = NewLocker(node, Config{Window: 2}) // meant as seconds
	assert.ErrorContains(t, err, "Config.Window is 2ns")
	_, err = NewElector(node, Config{Patience: -time.Second})
	assert.ErrorContains(t, err, "Config.Patience is -1s")
	_, err = newLocker(t, node).Lock(t.Context(), strings.Repeat("x", 1024))
	assert.ErrorIs(t, err, dmutex.ErrInvalidName)
}

func TestTheDocsShowTheExample(t *testing.T) {
	source, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/gocron.md")
	require.NoError(t, err)
	_, example, found := strings.Cut(string(source), "\nfunc scheduleReport")
	require.True(t, found)
	assert.Contains(t, string(page), example)
}
