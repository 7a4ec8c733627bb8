package dmutex_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/dmutex/store"
)

func TestAHoldLastsTenLeasesUnaided(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := embedded(t, 3, cfg)
		hold := acquire(t, nodes[0], "x")
		waiter := begin(t, nodes[1], "x")
		time.Sleep(10 * lease)
		require.True(t, waiter.waiting())
		require.NoError(t, hold.Context().Err())
		require.InDelta(t, 0.7, nodes[0].Stats().LeaseLeft.Seconds()/lease.Seconds(), 0.101)

		require.NoError(t, hold.Release())
		require.NoError(t, hold.Release())
		require.Equal(t, context.Canceled, hold.Err())
		require.Equal(t, context.Canceled, context.Cause(hold.Context()))
		require.NoError(t, waiter.granted(t).Release())
	})
}

func TestAHolderWhoseLogIsBlockedStillHearsOfItsLoss(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		var blocked atomic.Bool
		unblock := make(chan struct{})
		core, logs := observer.New(zap.InfoLevel)
		cfg.Logger = zap.New(core, zap.Hooks(func(zapcore.Entry) error {
			if blocked.Load() {
				<-unblock
			}
			return nil
		}))
		g, nodes := embedded(t, 3, cfg)
		hold := acquire(t, nodes[2], "x")
		done := hold.Context().Done()
		blocked.Store(true)
		g.isolate(nodes[2], nodes)
		acquire(t, nodes[0], "x")
		select {
		case <-done:
		default:
			t.Error("the successor has started, and the holder's context has not ended")
		}
		close(unblock)
		synctest.Wait()
		require.Equal(t, 1, logs.FilterMessageSnippet("lease ended").Len())
	})
}

func TestACutOffHoldersContextEndsBeforeItsSuccessorStarts(t *testing.T) {
	for name, cut := range map[string]func(g *group, holder, other string){
		"both ways": func(g *group, holder, other string) { g.Cut(holder, other); g.Cut(other, holder) },
		"outwards":  func(g *group, holder, other string) { g.Cut(holder, other) },
		"inwards":   func(g *group, holder, other string) { g.Cut(other, holder) },
	} {
		t.Run(name, func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
				g, nodes := embedded(t, 3, cfg)
				hold := acquire(t, nodes[2], "x")
				successor := begin(t, nodes[0], "x")
				start := time.Now()
				cut(g, nodes[2].Addr(), nodes[0].Addr())
				cut(g, nodes[2].Addr(), nodes[1].Addr())

				<-hold.Context().Done()
				require.True(t, successor.waiting())
				require.Equal(t, dmutex.ErrLost, context.Cause(hold.Context()))
				require.Greater(t, successor.granted(t).Token(), hold.Token())
				require.LessOrEqual(t, time.Since(start), 2*lease)
				require.Equal(t, dmutex.ErrLost, hold.Release())
				require.NoError(t, successor.hold.Release())
			})
		})
	}
}

func TestTheMinoritySaysWhyItGrantsNothingAndTheMajorityGoesOn(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := embedded(t, 3, cfg)
		alone := nodes[0]
		g.isolate(alone, nodes)
		time.Sleep(lease)
		require.Equal(t, dmutex.ErrNoQuorum, alone.Err())

		_, err := alone.Acquire(t.Context(), "x", dmutex.MaxWait(lease))
		require.ErrorIs(t, err, dmutex.ErrNoQuorum)
		require.NotErrorIs(t, err, dmutex.ErrBusy)
		require.ErrorContains(t, err, `voters ["m01" "m02"] did not answer`)
		require.False(t, alone.Mutex("x").TryLock())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = alone.Acquire(ctx, "x")
		require.ErrorIs(t, err, dmutex.ErrNoQuorum)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		patient := begin(t, alone, "x")
		requireFree(t, nodes[1], "x")
		require.True(t, patient.waiting())
		g.Heal()
		require.NoError(t, patient.granted(t).Release())
		require.NoError(t, alone.Err())
	})
}

func TestALostHoldKeepsOutItsOwnNodeAndNobodyElse(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		type report struct {
			name string
			err  error
		}
		reports := make(chan report, 1)
		cfg.OnLost = func(name string, err error) { reports <- report{name, err} }
		nodes := local(t, 3, cfg)
		mu := nodes[0].Mutex("x")
		mu.Lock()
		neighbour := begin(t, nodes[0], "x")

		dmutextest.Expire(nodes[0])
		require.Equal(t, dmutex.ErrLost, mu.Hold().Err())
		lost := <-reports
		require.Equal(t, "x", lost.name)
		require.ErrorIs(t, lost.err, dmutex.ErrLost)
		require.ErrorContains(t, lost.err, "Expire")
		require.EqualValues(t, 1, nodes[0].Stats().Lost)

		require.NoError(t, acquire(t, nodes[1], "x").Release())
		require.NoError(t, acquire(t, nodes[0], "y").Release(), "the node has joined again")
		requireBusy(t, nodes[0], "x")
		other := acquire(t, nodes[2], "x")
		mu.Unlock()
		time.Sleep(lease)
		require.True(t, neighbour.waiting(), "the late Unlock freed somebody else's lock")
		require.NoError(t, other.Release())
		require.NoError(t, neighbour.granted(t).Release())
	})
}

func TestALossIsLoggedByDefault(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	synctest.Test(t, func(t *testing.T) {
		node := local(t, 1, dmutex.Config{Logger: zap.New(core)})[0]
		defer letGo(acquire(t, node, "x"))
		dmutextest.Expire(node)
		synctest.Wait()
		require.Equal(t, 1, logs.FilterField(zap.String("lock", "x")).Len())
	})
}

func TestDoReportsALossWhateverTheFunctionReturns(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		node := local(t, 2, cfg)[0]
		for _, result := range []error{nil, errors.New("its own")} {
			err := node.Do(t.Context(), "x", func(ctx context.Context, _ dmutex.Token) error {
				dmutextest.Expire(node)
				assert.Error(t, ctx.Err())
				assert.Equal(t, dmutex.ErrLost, context.Cause(ctx))
				return result
			})
			require.ErrorIs(t, err, dmutex.ErrLost)
			if result != nil {
				require.ErrorIs(t, err, result)
			}
		}
	})
}

func TestDoHoldsUntilTheFunctionReturnsOrPanics(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		type key struct{}
		nodes := local(t, 2, cfg)
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		defer cancel()
		require.PanicsWithValue(t, "boom", func() {
			_ = nodes[0].Do(ctx, "x", func(ctx context.Context, _ dmutex.Token) error {
				assert.Equal(t, "value", ctx.Value(key{}))
				assert.NoError(t, nodes[0].Do(ctx, "nested", func(context.Context, dmutex.Token) error { return nil }))
				cancel()
				<-ctx.Done()
				requireBusy(t, nodes[1], "x")
				panic("boom")
			})
		})
		requireFree(t, nodes[1], "x")
	})
}

func TestLeadCampaignsAgainAfterALossWithAGreaterToken(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		node := local(t, 3, cfg)[0]
		done := errors.New("done")
		var tokens []dmutex.Token
		err := node.Lead(t.Context(), "leader", func(ctx context.Context, token dmutex.Token) error {
			if tokens = append(tokens, token); len(tokens) == 3 {
				return done
			}
			dmutextest.Expire(node)
			return ctx.Err()
		})
		require.Equal(t, done, err)
		require.Len(t, tokens, 3)
		require.IsIncreasing(t, tokens)
	})
}

func TestLeadEndsWithItsContextOrTheNode(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		node := local(t, 2, cfg)[0]
		work := func(ctx context.Context, _ dmutex.Token) error {
			<-ctx.Done()
			return ctx.Err()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*lease)
		defer cancel()
		require.Equal(t, context.DeadlineExceeded, node.Lead(ctx, "leader", work))

		time.AfterFunc(time.Second, func() { assert.NoError(t, node.Close()) })
		require.Equal(t, dmutex.ErrClosed, node.Lead(t.Context(), "leader", work))
	})
}

func TestOfTwoMembersThatCannotTalkTheLaterResigns(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		cfg.Store = store.NewMemory()
		g := newGroup(t, cfg)
		first, second := g.join("a")[0], g.join("b")[0]
		kept, forfeit := acquire(t, first, "kept"), acquire(t, second, "forfeit")
		g.Cut("a", "b")
		require.NoError(t, acquire(t, first, "forfeit").Release())
		require.Equal(t, dmutex.ErrLost, forfeit.Release())
		g.Heal()
		require.NoError(t, acquire(t, second, "forfeit").Release())
		require.NoError(t, kept.Release())
	})
}

// A deafStore stops answering, and takes no notice of contexts.
type deafStore struct {
	store.Store
	deaf    atomic.Bool
	release chan struct{}
}

func (s *deafStore) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	if s.deaf.Load() {
		<-s.release
	}
	return s.Store.Swap(ctx, group, key, old, value)
}

func TestLockingResumesThoughStoreCallsHangForGood(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		hanging := &deafStore{Store: store.NewMemory(), release: make(chan struct{})}
		defer close(hanging.release)
		cfg.Store = hanging
		nodes := local(t, 2, cfg)
		hold := acquire(t, nodes[0], "x")
		hanging.deaf.Store(true)
		time.Sleep(3 * lease)
		hanging.deaf.Store(false)
		require.Equal(t, dmutex.ErrLost, hold.Release())
		next := acquire(t, nodes[1], "x")
		require.Greater(t, next.Token(), hold.Token())
		require.NoError(t, next.Release())
	})
}
