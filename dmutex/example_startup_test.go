package dmutex_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
)

func leadWithRetries(ctx context.Context, node *dmutex.Node, work func(context.Context, dmutex.Token) error) error {
	for {
		err := node.Lead(ctx, "sweeper", work)
		if err == nil || ctx.Err() != nil || errors.Is(err, dmutex.ErrClosed) {
			return err
		}
		slog.WarnContext(ctx, "the leader's work failed", "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(5 * time.Second): // without the lock, so that another replica can lead meanwhile
		}
	}
}

// migrate returns nil once the schema is current, whichever replica made it so.
func migrate(ctx context.Context, node *dmutex.Node, applyPending func(context.Context) error) error {
	return node.Lead(ctx, "migrations", func(ctx context.Context, _ dmutex.Token) error { return applyPending(ctx) })
}

func TestAFailedLeaderGivesWayAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, start := local(t, 2, dmutex.Config{}), time.Now()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		runs := make(chan time.Duration, 100)
		work := func(ctx context.Context, _ dmutex.Token) error {
			if runs <- time.Since(start).Truncate(time.Second); len(runs) < 3 {
				time.Sleep(time.Second)
				return errors.New("the database is away")
			}
			<-ctx.Done()
			return ctx.Err()
		}
		outcomes := make(chan error)
		for _, node := range nodes {
			go func() { outcomes <- leadWithRetries(ctx, node, work) }()
		}

		time.Sleep(time.Minute)
		require.Len(t, runs, 3)
		assert.Equal(t, []time.Duration{0, time.Second, 6 * time.Second}, []time.Duration{<-runs, <-runs, <-runs})
		require.NoError(t, nodes[0].Close())
		assert.ErrorIs(t, <-outcomes, dmutex.ErrClosed)
		stop()
		assert.ErrorIs(t, <-outcomes, context.Canceled)
	})
}

func TestMigrationsRunOnceBeforeAnyReplicaServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var database sync.Mutex
		var applied []int
		version := func() int {
			database.Lock()
			defer database.Unlock()
			return len(applied)
		}
		var replicas sync.WaitGroup
		var lapse sync.Once
		for _, node := range local(t, 3, dmutex.Config{Logger: zap.NewNop()}) {
			applyPending := func(ctx context.Context) error {
				for step := version(); step < 4; step++ {
					time.Sleep(time.Minute)
					if step == 2 {
						lapse.Do(func() { dmutextest.Expire(node) })
					}
					if err := ctx.Err(); err != nil {
						return err
					}
					database.Lock()
					applied = append(applied, step)
					database.Unlock()
				}
				return nil
			}
			replicas.Go(func() {
				assert.NoError(t, migrate(t.Context(), node, applyPending))
				assert.Equal(t, 4, version())
			})
		}
		replicas.Wait()
		assert.Equal(t, []int{0, 1, 2, 3}, applied)
	})
}

func TestAFailedMigrationStopsTheStart(t *testing.T) {
	broken := errors.New("syntax error")
	err := migrate(t.Context(), local(t, 1, dmutex.Config{})[0], func(context.Context) error { return broken })
	assert.ErrorIs(t, err, broken)
}
