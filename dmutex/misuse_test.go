package dmutex_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestMisuseFailsAtTheCallAndFreesNobodysLock(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		node, rw := nodes[0], nodes[0].RWMutex("x")
		rw.Lock()
		defer rw.Unlock()

		require.PanicsWithValue(t, `dmutex: Unlock of "x", which is not locked through this handle`, node.Mutex("x").Unlock)
		require.PanicsWithValue(t, `dmutex: RUnlock of "x", which is not locked for reading through this handle`, rw.RUnlock)
		require.Nil(t, node.Mutex("x").Hold())
		require.ErrorContains(t, node.Do(t.Context(), "x", nil), "function to run under the lock is nil")
		require.ErrorContains(t, node.Lead(t.Context(), "x", nil), "function to run under the lock is nil")
		for want, option := range map[string]dmutex.Option{
			"MaxWait(-1s) is negative":                  dmutex.MaxWait(-time.Second),
			"MinHold(-1s) is negative":                  dmutex.MinHold(-time.Second),
			"an Option is nil":                          nil,
			"1025 names at once, and the limit is 1024": dmutex.Also(addresses(1024)...),
		} {
			_, err := node.Acquire(t.Context(), "x", option)
			require.ErrorContains(t, err, want)
		}
		requireBusy(t, nodes[1], "x")
		requireFree(t, node, "m00", dmutex.Also(addresses(1024)...))
	})
}

func TestABadNameIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := local(t, 1, dmutex.Config{Logger: zap.NewNop()})[0]
		for name, want := range map[string]string{"": "is empty", strings.Repeat("n", 1025): "has 1025 bytes; use at most 1024"} {
			err := node.Mutex(name).LockContext(t.Context())
			require.ErrorIs(t, err, dmutex.ErrInvalidName)
			require.ErrorContains(t, err, want)
			_, err = node.Acquire(t.Context(), "x", dmutex.Also(name))
			require.ErrorIs(t, err, dmutex.ErrInvalidName)
			require.Panics(t, node.Mutex(name).Lock)
			require.Panics(t, node.RWMutex(name).RLock)
			require.False(t, node.Mutex(name).TryLock())
		}
	})
}

func TestAnEndedContextGetsNoHoldEvenFromTheCache(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		cycle(nodes[0], "x")
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		expired, cancel := context.WithTimeout(t.Context(), -time.Second)
		defer cancel()
		for _, ctx := range []context.Context{cancelled, expired} {
			require.Equal(t, ctx.Err(), nodes[0].Mutex("x").LockContext(ctx))
		}
		require.EqualValues(t, 1, nodes[0].Stats().Acquired)

		hold := acquire(t, nodes[0], "x")
		waiter := begin(t, nodes[0], "x", dmutex.MinHold(time.Hour))
		waiter.cancel()
		require.NoError(t, hold.Release())
		<-waiter.done
		require.Equal(t, context.Canceled, waiter.err)
		requireFree(t, nodes[1], "x")
	})
}

func TestASecondReleaseFreesNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		first := acquire(t, nodes[0], "x")
		require.NoError(t, first.Release())
		defer letGo(acquire(t, nodes[0], "x"))
		require.NoError(t, first.Release())
		requireBusy(t, nodes[1], "x")
	})
}

func TestAHoldKeptPastItsUnlockNeverBecomesAnothers(t *testing.T) {
	mu := local(t, 1, dmutex.Config{})[0].Mutex("x")
	mu.Lock()
	kept := mu.Hold()
	token := kept.Token()
	mu.Unlock()

	mu.Lock()
	defer mu.Unlock()
	require.NoError(t, kept.Release())
	require.Equal(t, token, kept.Token())
	require.ErrorIs(t, kept.Err(), context.Canceled)
	require.NoError(t, mu.Hold().Err())
}
