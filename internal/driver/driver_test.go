package driver

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// alone starts a group of one, with a lease of 5 s unless an edit says otherwise.
func alone(t testing.TB, edits ...func(*Config)) *Driver {
	listener, err := transport.NewNetwork().Listen("a")
	require.NoError(t, err)
	config := Config{
		Member:    member.Config{Group: "test", Addr: "a", Settings: member.Settings{Lease: 5 * time.Second}},
		Transport: listener, Store: store.NewMemory(), Logger: zap.NewNop(),
	}
	for _, edit := range edits {
		edit(&config)
	}
	d, err := Join(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Shutdown(t.Context()) }) // that context has ended, and a test may leave locks held
	return d
}

func take(t testing.TB, d *Driver, name string) *Hold {
	hold, err := d.Acquire(t.Context(), name, &engine.Options{})
	require.NoError(t, err)
	return hold
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// overtake puts the end of a lease in the past of one clock, before any timer or the member can know. That is what a
// holder finds who runs first after a pause, or after a suspend if only the wall clock has moved.
func overtake(l *lease, wallOnly bool) {
	until, now := *l.until.Load(), l.driver.clock.now()
	if until.Wall = now.Wall; !wallOnly {
		until.Mono, until.Wall = now.Mono, now.Wall+time.Hour
	}
	l.until.Store(&until)
}

func TestEveryCheckReadsBothClocksWithoutTheMutexAndEndsDerivedContexts(t *testing.T) {
	for name, findsLoss := range map[string]func(*Hold) bool{
		"Hold.Err":     func(h *Hold) bool { return errors.Is(h.Err(), ErrLost) },
		"Context.Err":  func(h *Hold) bool { return h.Context().Err() != nil },
		"Context.Done": func(h *Hold) bool { return isClosed(h.Context().Done()) },
		"Cause":        func(h *Hold) bool { return errors.Is(context.Cause(h.Context()), ErrLost) },
		"deriving": func(h *Hold) bool {
			ctx, cancel := context.WithCancel(h.Context())
			defer cancel()
			return ctx.Err() != nil
		},
	} {
		for _, wallOnly := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				d := alone(t)
				hold := take(t, d, "x")
				derived, cancel := context.WithTimeout(hold.Context(), time.Hour)
				defer cancel()
				d.mu.lock(urgent)
				defer d.mu.unlock()
				require.False(t, findsLoss(hold), name)

				overtake(hold.lease, wallOnly)
				require.True(t, findsLoss(hold), name)
				require.Equal(t, ErrLost, context.Cause(derived), name)
			})
		}
	}
}

func TestACheckOfAnInnerHoldCoversTheHoldThatEnclosesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner := take(t, alone(t), "x"), take(t, alone(t), "y")
		between, cancel := context.WithCancel(outer.Context())
		defer cancel()
		ctx, detach := inner.ContextUnder(between)
		defer detach()
		overtake(outer.lease, false)
		require.Equal(t, ErrLost, context.Cause(ctx))
		require.NoError(t, inner.Release())
	})
}

func TestALossThatACheckHasReportedIsFinalThoughTheMemberHasRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reported := make(chan string, 2)
		d := alone(t, func(c *Config) { c.OnLost = func(name string, _ error) { reported <- name } })
		checked, other := take(t, d, "x"), take(t, d, "y")

		// The check wins the race against an event in which the member's own lease is good.
		d.beginUrgentEvent()
		overtake(checked.lease, false)
		require.Equal(t, ErrLost, checked.Err())
		d.endEvent()

		d.Inspect(func(m *member.Member, _ member.Time) { require.EqualValues(t, 1, m.Counters().Membership.Lapses) })
		require.ElementsMatch(t, []string{"x", "y"}, []string{<-reported, <-reported})
		time.Sleep(time.Minute)
		require.Equal(t, ErrLost, other.Release())
		require.Equal(t, ErrLost, checked.Release())
		require.Greater(t, take(t, d, "x").Token(), checked.Token())
		require.Empty(t, reported)
	})
}

func TestABlockedSelectNoticesASuspendWithinATenthOfALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := alone(t)
		l := newLease(d, member.Time{Mono: member.Never, Wall: member.Never}) // the member knows nothing of it
		done := (&Hold{holdState: holdState{lease: l}}).Context().Done()
		time.Sleep(time.Minute)
		overtake(l, true)
		began := time.Now()
		<-done
		require.LessOrEqual(t, time.Since(began), d.durations.Duration()/10)
	})
}

func TestContextsEndWhileTheMutexIsHeld(t *testing.T) {
	d := alone(t, func(c *Config) { c.Member.Settings.Lease = 500 * time.Millisecond })
	var dones []<-chan struct{}
	for i := range 100 {
		hold := take(t, d, strconv.Itoa(i))
		if done := hold.Context().Done(); i%3 == 0 {
			_ = hold.Release() // on a loaded machine it may have been lost
		} else {
			dones = append(dones, done)
		}
	}
	d.mu.lock(urgent)
	defer d.mu.unlock()
	for _, done := range dones {
		select {
		case <-done:
		case <-time.After(time.Minute):
			t.Fatal("a context has not ended")
		}
	}
}

func TestChecksThatRaceWithReleaseAndALossAgree(t *testing.T) {
	d := alone(t)
	for range 2000 {
		hold := &Hold{holdState: holdState{lease: newLease(d, member.Time{Mono: member.Never, Wall: member.Never})}}
		var checked, cause error
		var outcome fate
		var all sync.WaitGroup
		all.Go(hold.lease.end)
		all.Go(func() { checked = hold.Err() })
		all.Go(func() { cause = context.Cause(hold.Context()) })
		all.Go(func() { outcome = hold.decideAtRelease() })
		all.Wait()
		for _, err := range []error{checked, cause, hold.Err(), context.Cause(hold.Context())} {
			if err != nil {
				require.Equal(t, outcome == lost, errors.Is(err, ErrLost))
			}
		}
	}
}

func TestRenewalsGoOnWhileLockWorkCannotGetPastItsQueue(t *testing.T) {
	d := alone(t, func(c *Config) { c.Member.Settings.Lease = time.Second })
	trustedUntil := func() time.Duration {
		d.beginUrgentEvent()
		defer d.endEvent()
		return d.member.TrustedUntil().Mono
	}
	for i := range d.mu.queues {
		d.mu.queues[i].Lock() // as an endless crowd of callers or lock packets would
		defer d.mu.queues[i].Unlock()
	}

	// Keeping the mutex busy makes every event contend for it, so one that is not urgent would stay in the queue.
	giveUp := time.Now().Add(time.Minute)
	for first := trustedUntil(); trustedUntil() < first+time.Second/2; {
		require.True(t, time.Now().Before(giveUp), "the lease is not renewed")
		d.mu.lock(urgent)
		time.Sleep(5 * time.Millisecond)
		d.mu.unlock()
	}
}

func TestLongestEventIsMeasuredOnlyOnceAskedFor(t *testing.T) {
	d := alone(t)
	dawdle := func() { d.Inspect(func(*member.Member, member.Time) { time.Sleep(20 * time.Millisecond) }) }
	dawdle()
	assert.Zero(t, d.LongestEvent())
	dawdle()
	assert.GreaterOrEqual(t, d.LongestEvent(), 20*time.Millisecond)
}

func TestAStarvedMemberSaysSoAndBlamesNoVoter(t *testing.T) {
	listener, err := transport.NewNetwork().Listen("a")
	require.NoError(t, err)
	d := newDriver(Config{
		Member:    member.Config{Group: "test", Addr: "a", Voters: []string{"a", "b"}, Settings: member.Settings{Lease: time.Hour}},
		Transport: listener, Logger: zap.NewNop(),
	})
	t.Cleanup(func() { _ = d.Shutdown(t.Context()) })
	try := func() error {
		_, err := d.Acquire(t.Context(), "x", &engine.Options{Limited: true})
		require.ErrorIs(t, err, ErrNoQuorum)
		return err
	}
	require.ErrorContains(t, try(), `voters ["b"] did not answer`)

	d.mu.lock(urgent)
	d.clock.origin = d.clock.origin.Add(-time.Hour) // so the timer is an hour late
	d.mu.unlock()
	require.ErrorContains(t, try(), "this process was starved of processor time, or paused: it ran up to ")
	require.NotContains(t, try().Error(), "voter")
}

// BenchmarkNotice reports how long it takes to end the contexts of 2,000,000 holds, each of which has been waited on.
func BenchmarkNotice(b *testing.B) {
	for b.Loop() {
		d := alone(b, func(c *Config) { c.Member.Settings.Lease, c.OnLost = time.Minute, func(string, error) {} })
		for i := range 2_000_000 {
			take(b, d, strconv.Itoa(i)).Context().Done()
		}
		l, began := d.lease, time.Now()
		l.end()
		<-l.contextsEnded
		b.ReportMetric(time.Since(began).Seconds(), "s/notice")
	}
}
