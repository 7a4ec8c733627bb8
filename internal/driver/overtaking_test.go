package driver

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// In each of these tests, one goroutine stops between two steps, and another overtakes it.

func TestAHoldThatACheckFindsLostDuringItsRevocationAwaitsItsRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := alone(t)
		hold, err := d.Acquire(t.Context(), "x", &engine.Options{MaxHold: time.Second})
		require.NoError(t, err)
		hold.decide(lost) // as a check does when the lease ends after the revoking event has begun
		time.Sleep(2 * time.Second)

		require.NoError(t, take(t, d, "x").Release(), "the engine lets a revoked hold keep out nobody")
		require.True(t, hold.AwaitsLateRelease(), "so the hold's handle has to")
		require.NotZero(t, d.Revocations())
		require.Equal(t, ErrLost, hold.Release())
		require.False(t, hold.AwaitsLateRelease())
	})
}

func TestNobodyGetsAContextThatItsLeaseCannotEnd(t *testing.T) {
	hold := take(t, alone(t), "x")
	var maker sync.WaitGroup
	defer maker.Wait()
	hold.lease.mu.Lock() // which keeps the context off the lease's list
	defer hold.lease.mu.Unlock()
	maker.Go(func() { hold.Context() })
	require.Never(t, func() bool { return hold.context.Load() != nil }, 50*time.Millisecond, time.Millisecond)
}

func TestAContextThatIsMadeDuringAReleaseEndsBeforeTheSuccessorIsWoken(t *testing.T) {
	d := alone(t)
	hold := take(t, d, "x")
	d.mu.lock(urgent)
	var releaser sync.WaitGroup
	releaser.Go(func() { assert.NoError(t, hold.Release()) })
	for queue := &d.mu.queues[forCaller]; queue.TryLock(); runtime.Gosched() {
		queue.Unlock() // Release is not waiting for the mutex yet
	}
	done, endedInTime := hold.Context().Done(), false
	d.watches = append(d.watches, &watch{met: make(chan struct{}), condition: func() bool {
		endedInTime = isClosed(done)
		return hold.request.State() == engine.Released
	}})
	d.mu.unlock()
	releaser.Wait()
	require.True(t, endedInTime)
}

func TestACheckThatFindsAnEndWaitsForWhoeverIsEndingTheDerivedContexts(t *testing.T) {
	for name, c := range map[string]struct {
		end   func(h *Hold, cancelParent context.CancelFunc)
		check func(h *Hold) error
	}{
		"Hold.Err": {
			end:   func(h *Hold, _ context.CancelFunc) { h.decide(lost); h.maybeEndContext() },
			check: (*Hold).Err,
		},
		"Context.Err": {
			end:   func(_ *Hold, cancelParent context.CancelFunc) { cancelParent() },
			check: func(h *Hold) error { return h.Context().Err() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := alone(t)
			for range 100 {
				hold := take(t, d, "x")
				ctx, cancelParent := hold.ContextUnder(t.Context())
				derived := make([]context.Context, 200)
				for i := range derived {
					child, cancel := context.WithCancel(ctx)
					t.Cleanup(cancel)
					derived[i] = child
				}
				var ender sync.WaitGroup
				ender.Go(func() { c.end(hold, cancelParent) })
				for turn := 1; c.check(hold) == nil; turn++ {
					if turn%1000 == 0 {
						runtime.Gosched() // there may be only one processor
					}
				}
				live := 0
				for _, child := range derived {
					if child.Err() == nil {
						live++
					}
				}
				ender.Wait()
				require.Zero(t, live)
				hold.Discard()
				cancelParent()
			}
		})
	}
}

func TestAReleaseThatOvertakesARevocationDoesNotHideIt(t *testing.T) {
	hold := take(t, alone(t), "x")
	ctx := hold.Context()
	hold.revocation.Store(&revocation{err: errMaxHold}) // the first step of memberHost.Revoked
	require.ErrorIs(t, hold.Release(), ErrRevoked)
	require.ErrorIs(t, context.Cause(ctx), ErrRevoked)
}
