package dmutex_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestShutdownKeepsRenewingWhileAHoldDrains(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := embedded(t, 3, cfg)
		closing := nodes[2]
		hold := acquire(t, closing, "x")
		own, successor := begin(t, closing, "x"), begin(t, nodes[0], "x")
		stopped := make(chan error)
		go func() { stopped <- closing.Shutdown(t.Context()) }()

		<-own.done
		require.Equal(t, dmutex.ErrClosed, own.err)
		<-hold.Context().Done()
		require.Equal(t, dmutex.ErrClosed, context.Cause(hold.Context()))
		require.Equal(t, dmutex.ErrClosed, closing.Err())
		require.Equal(t, dmutex.ErrClosed, closing.Mutex("y").LockContext(t.Context()))

		time.Sleep(3 * lease)
		require.NoError(t, hold.Err())
		require.True(t, successor.waiting())
		released := time.Now()
		require.NoError(t, hold.Release())
		require.NoError(t, successor.granted(t).Release())
		require.NoError(t, <-stopped)
		requireFree(t, nodes[1], "x")
		require.Less(t, time.Since(released), lease/10)
		require.NoError(t, closing.Close())
	})
}

func TestAShutdownThatRunsOutOfTimeNamesTheLocksAndLosesThem(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		hold := acquire(t, nodes[0], "invoices", dmutex.Also("orders"))
		successor := begin(t, nodes[1], "invoices")
		err := nodes[0].Close()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, `["invoices" "orders"] still held`)
		require.Equal(t, dmutex.ErrLost, hold.Err())

		closed := time.Now()
		require.NoError(t, successor.granted(t).Release())
		require.InDelta(t, 1, time.Since(closed).Seconds()/lease.Seconds(), 0.21)
		require.Equal(t, dmutex.ErrLost, hold.Release())
		require.NoError(t, nodes[0].Close())
	})
}

func TestAWholeGroupClosesWithoutWaiting(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := embedded(t, 3, cfg)
		start := time.Now()
		for _, node := range nodes {
			require.NoError(t, node.Close())
		}
		require.Less(t, time.Since(start), lease/10, "one by one")

		nodes = g.join(g.config.Voters...)
		start = time.Now()
		var closes sync.WaitGroup
		for _, node := range nodes {
			closes.Go(func() { assert.NoError(t, node.Close()) })
			closes.Go(func() { assert.NoError(t, node.Close()) })
		}
		closes.Wait()
		require.Less(t, time.Since(start), lease/4, "all at once")
	})
}

func TestTokensRiseThroughRollingAndWholeRestarts(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := embedded(t, 3, cfg)
		var tokens []dmutex.Token
		draw := func(node *dmutex.Node) {
			hold := acquire(t, node, "x")
			tokens = append(tokens, hold.Token())
			require.NoError(t, hold.Release())
		}
		start := time.Now()
		for i, node := range nodes {
			bystander := acquire(t, nodes[(i+1)%3], "y")
			require.NoError(t, node.Close())
			nodes[i] = g.join(node.Addr())[0]
			draw(nodes[i])
			require.NoError(t, bystander.Release())
		}
		require.Less(t, time.Since(start), lease)

		closeAll(nodes)
		draw(g.join(g.config.Voters...)[0])
		require.Positive(t, tokens[0])
		require.IsIncreasing(t, tokens)
	})
}
