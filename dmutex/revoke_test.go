package dmutex_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex"
)

func requireRevoked(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, dmutex.ErrRevoked)
	require.ErrorIs(t, err, dmutex.ErrLost)
}

func TestTheOldHolderIsToldBeforeItsSuccessorEnters(t *testing.T) {
	const maxHold = time.Second
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := distant(t, 3, cfg)
		for i := range 2 * 3 * 3 {
			byMaxHold, holder, successor := i%2 == 0, nodes[i/2%3], nodes[i/6]
			limit := time.Duration(0)
			if byMaxHold {
				limit = maxHold
			}
			old := acquire(t, holder, "x", dmutex.MaxHold(limit))
			due := time.Now().Add(maxHold)
			// Nothing calls the hold's own methods from here on, since those would notice by themselves.
			derived, cancel := context.WithCancel(old.Context())
			var next *dmutex.Hold
			var entered time.Time
			var waiter sync.WaitGroup
			waiter.Go(func() {
				next, _ = successor.Acquire(t.Context(), "x")
				entered = time.Now()
				assert.ErrorIs(t, context.Cause(derived), dmutex.ErrRevoked)
			})
			if !byMaxHold {
				time.Sleep(maxHold)
				require.NoError(t, nodes[1].Revoke(t.Context(), "x", old.Token()))
				require.Error(t, derived.Err())
			}
			waiter.Wait()
			cancel()

			require.WithinRange(t, entered, due, due.Add(4*roundTrip))
			require.Greater(t, next.Token(), old.Token())
			requireRevoked(t, old.Err())
			requireRevoked(t, old.Release())
			requireRevoked(t, old.Release())
			requireBusy(t, nodes[2], "x")
			require.NoError(t, next.Release())
		}
		time.Sleep(lease) // for the caches to empty
		requireIdle(t, nodes)
	})
}

func TestRevokeEndsOneHoldWithAllItsNamesAndSaysWhoDidIt(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		core, logs := observer.New(zap.WarnLevel)
		losses := make(chan string, 10)
		cfg.Logger, cfg.OnLost = zap.New(core), func(name string, err error) { losses <- fmt.Sprint(name, ": ", err) }
		nodes := local(t, 2, cfg)
		both, other := acquire(t, nodes[0], "a", dmutex.Also("b")), acquire(t, nodes[0], "c")
		require.NoError(t, nodes[1].Revoke(t.Context(), "b", both.Token()))

		const why = `dmutex: the lock was lost: it was revoked by "local-2"`
		require.EqualError(t, both.Err(), why)
		require.Equal(t, []string{"a: " + why, "b: " + why}, []string{<-losses, <-losses})
		require.NoError(t, acquire(t, nodes[1], "a", dmutex.Also("b"), dmutex.MaxWait(0)).Release())
		require.NoError(t, other.Release())
		synctest.Wait()
		require.Equal(t, why, logs.FilterMessage("a hold was revoked").All()[0].ContextMap()["error"])

		// Its owner may be stuck for good, so Shutdown does not wait for it.
		require.NoError(t, nodes[0].Close())
		require.EqualError(t, both.Release(), why)
		synctest.Wait()
		require.Empty(t, losses)
	})
}

func TestAStaleTokenRevokesNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		old := acquire(t, nodes[0], "x")
		require.NoError(t, old.Release())
		err := nodes[1].Revoke(t.Context(), "x", old.Token())
		require.ErrorIs(t, err, dmutex.ErrNotHeld)
		require.ErrorContains(t, err, `nobody holds "x"`)

		next := acquire(t, nodes[0], "x")
		err = nodes[1].Revoke(t.Context(), "x", old.Token())
		require.ErrorIs(t, err, dmutex.ErrNotHeld)
		require.ErrorContains(t, err, fmt.Sprintf(`held by "local-1" with token %d, not %d`, next.Token(), old.Token()))
		require.ErrorIs(t, nodes[1].Revoke(t.Context(), "y", next.Token()), dmutex.ErrNotHeld)
		require.NoError(t, next.Release())
	})
}

func TestRevokingAHolderThatIsCutOffWaitsForItsLease(t *testing.T) {
	for victim := range 3 {
		t.Run(fmt.Sprint(victim), func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
				g, nodes := distant(t, 3, cfg)
				old := acquire(t, nodes[victim], "x")
				defer letGo(old)
				g.isolate(nodes[victim], nodes)
				var successor sync.WaitGroup
				successor.Go(func() {
					assert.NoError(t, nodes[(victim+1)%3].Do(t.Context(), "x", func(_ context.Context, token dmutex.Token) error {
						assert.Equal(t, dmutex.ErrLost, old.Err())
						assert.Greater(t, token, old.Token())
						return nil
					}))
				})
				began := time.Now()
				require.NoError(t, nodes[(victim+2)%3].Revoke(t.Context(), "x", old.Token()))
				require.Equal(t, dmutex.ErrLost, old.Err())
				require.Less(t, time.Since(began), 2*lease)
				successor.Wait()
			})
		})
	}
}

func TestAMaxHoldThatEndsAtOnceDoesNotKeepAcquireFromReturning(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		cfg.OnEvent = func(context.Context, dmutex.Event) { time.Sleep(time.Millisecond) }
		node := local(t, 2, cfg)[0]
		requireRevoked(t, acquire(t, node, "x", dmutex.MaxHold(1)).Release())
		requireRevoked(t, node.Do(t.Context(), "x", func(context.Context, dmutex.Token) error {
			t.Error("the function ran without the lock")
			return nil
		}, dmutex.MaxHold(1)))
	})
}

func TestALeaderThatIsRevokedCampaignsAgain(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes, runs := local(t, 2, cfg), 0
		require.NoError(t, nodes[0].Lead(t.Context(), "x", func(ctx context.Context, token dmutex.Token) error {
			if runs++; runs == 1 {
				require.NoError(t, nodes[1].Revoke(t.Context(), "x", token))
			}
			return ctx.Err()
		}))
		require.Equal(t, 2, runs)
	})
}

// lockLater calls lock on another goroutine, and returns a function that reports whether it has returned.
func lockLater(lock func()) (hasEntered func() bool) {
	var entered atomic.Bool
	go func() {
		lock()
		entered.Store(true)
	}()
	hasEntered = func() bool {
		time.Sleep(100 * time.Millisecond)
		return entered.Load()
	}
	hasEntered()
	return hasEntered
}

func TestARevokedHandleKeepsOutOnlyItsOwnCallers(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		mu, other := nodes[0].Mutex("x"), nodes[0].Mutex("x")
		mu.Lock()
		early := lockLater(mu.Lock)
		require.NoError(t, nodes[1].Revoke(t.Context(), "x", mu.Hold().Token()))
		require.False(t, early())
		require.False(t, mu.TryLock())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.Equal(t, context.DeadlineExceeded, mu.LockContext(ctx))
		requireRevoked(t, mu.Hold().Err())

		require.True(t, other.TryLock())
		mu.Unlock()
		require.False(t, early(), "the late Unlock freed the successor's lock")
		require.NoError(t, other.Hold().Err())
		other.Unlock()
		require.True(t, early())
		require.NoError(t, mu.Hold().Err())

		require.NoError(t, nodes[0].Revoke(t.Context(), "x", mu.Hold().Token()))
		refused := lockLater(func() { assert.Equal(t, dmutex.ErrClosed, mu.LockContext(t.Context())) })
		require.NoError(t, nodes[0].Close())
		require.True(t, refused())
		mu.Unlock()
	})
}

func TestAHandleWhoseHoldWasReleasedByHandLocksAgain(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		node := local(t, 1, cfg)[0]
		mu := node.Mutex("x")
		mu.Lock()
		require.NoError(t, mu.Hold().Release())
		mu.Lock()
		require.NoError(t, node.Revoke(t.Context(), "x", mu.Hold().Token()))
		requireRevoked(t, mu.Hold().Release())
		mu.Lock()
		require.NoError(t, mu.Hold().Err())
		mu.Unlock()
	})
}

func TestALateRUnlockFreesNoOtherReader(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		rw := nodes[0].RWMutex("x")
		rw.RLock()
		rw.RLock()
		require.NoError(t, nodes[1].Revoke(t.Context(), "x", rw.Hold().Token()))
		require.False(t, rw.TryRLock())

		rw.RUnlock()
		requireBusy(t, nodes[1], "x")
		require.NoError(t, rw.Hold().Err())
		require.True(t, rw.TryRLock())
		rw.RUnlock()
		rw.RUnlock()
		require.NoError(t, acquire(t, nodes[1], "x", dmutex.MaxWait(time.Second)).Release())
	})
}

// In real time, so that the reader unlocks while its node is still busy with the revocation.
func TestAnRUnlockAtTheMomentOfARevocationFreesNoOtherReader(t *testing.T) {
	node := local(t, 1, dmutex.Config{Logger: zap.NewNop()})[0]
	rw := node.RWMutex("x")
	for range 3 {
		rw.RLock()
		rw.RLock()
		first := rw.Hold()
		// The node closes Done first and ends the derived contexts afterwards, so many of them hold it up in between.
		for range 20_000 {
			_, cancel := context.WithCancel(first.Context())
			t.Cleanup(cancel)
		}
		ended := first.Context().Done()
		var revoker sync.WaitGroup
		revoker.Go(func() { assert.NoError(t, node.Revoke(t.Context(), "x", first.Token())) })
		<-ended
		rw.RUnlock()
		revoker.Wait()

		require.NoError(t, rw.Hold().Err())
		requireBusy(t, node, "x")
		rw.RUnlock()
	}
}

func TestReadersAndWritersOfAHandleWaitForEachOthersLateUnlock(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		rw := nodes[0].RWMutex("x")
		rw.Lock()
		reader := lockLater(rw.RLock)
		require.NoError(t, nodes[1].Revoke(t.Context(), "x", rw.Hold().Token()))
		require.False(t, reader())
		rw.Unlock()
		require.True(t, reader())

		writer := lockLater(rw.Lock)
		require.NoError(t, nodes[1].Revoke(t.Context(), "x", rw.Hold().Token()))
		require.False(t, writer())
		require.NoError(t, acquire(t, nodes[0], "x", dmutex.MaxWait(0)).Release())
		requireRevoked(t, rw.Hold().Err())
		rw.RUnlock()
		require.True(t, writer())
		rw.Unlock()
	})
}

// In real time, so that revocations race with the grants and the Unlocks of handles that goroutines share.
func TestRevocationsRaceWithLockAndUnlock(t *testing.T) {
	for _, algorithm := range algorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			nodes := local(t, 2, dmutex.Config{Algorithm: algorithm, Logger: zap.NewNop()})
			ctx, cancel := context.WithCancel(t.Context())
			var all sync.WaitGroup
			for _, node := range nodes {
				rw, inside := node.RWMutex("x"), 0 // only the handle guards inside
				for i := range 4 {
					all.Go(func() {
						for ctx.Err() == nil {
							if i == 0 {
								rw.RLock()
								assert.Zero(t, inside)
								rw.RUnlock()
								continue
							}
							rw.Lock()
							inside++
							time.Sleep(50 * time.Microsecond)
							inside--
							assert.Zero(t, inside)
							rw.Unlock()
						}
					})
				}
			}
			for revoked := 0; revoked < 50; {
				holders, err := nodes[0].Holders(ctx, "x")
				require.NoError(t, err)
				if len(holders) > 0 && nodes[0].Revoke(ctx, "x", holders[0].Token) == nil {
					revoked++
				}
			}
			cancel()
			all.Wait()
			require.Zero(t, nodes[0].Stats().Held+nodes[1].Stats().Held)
		})
	}
}
