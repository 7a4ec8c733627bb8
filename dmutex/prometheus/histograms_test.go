package prometheus_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	dmutexprom "github.com/godmutex/go-dmutex/dmutex/prometheus"
)

func TestHistogramsSortWaitsAndHoldsByOutcomeAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		histograms := dmutexprom.NewHistograms()
		nodes, err := dmutex.Local(1, dmutex.Config{OnEvent: histograms.Observe, Logger: zap.NewNop()})
		require.NoError(t, err)
		node, ctx := nodes[0], t.Context()
		defer node.Close()
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(histograms, dmutexprom.NewCollector(node))

		first, err := node.Acquire(ctx, "x")
		require.NoError(t, err)
		_, err = node.Acquire(ctx, "x", dmutex.MaxWait(time.Second))
		require.ErrorIs(t, err, dmutex.ErrBusy)
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		require.ErrorIs(t, node.Mutex("x").LockContext(brief), context.DeadlineExceeded)
		time.AfterFunc(4*time.Second, func() { _ = first.Release() })
		second, err := node.Acquire(ctx, "x")
		require.NoError(t, err)
		defer dmutextest.Isolate(node)()
		_, err = node.Acquire(ctx, "y", dmutex.MaxWait(5*time.Second))
		require.ErrorIs(t, err, dmutex.ErrNoQuorum)
		require.ErrorIs(t, second.Release(), dmutex.ErrLost)

		type series struct {
			count uint64
			sum   float64
		}
		got := map[string]series{}
		families, err := registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if h := metric.GetHistogram(); h != nil {
					require.Len(t, metric.GetLabel(), 1)
					got[family.GetName()+" "+metric.GetLabel()[0].GetValue()] = series{h.GetSampleCount(), h.GetSampleSum()}
				}
			}
		}
		require.Equal(t, map[string]series{
			"dmutex_wait_duration_seconds granted":  {2, 4},
			"dmutex_wait_duration_seconds busy":     {1, 1},
			"dmutex_wait_duration_seconds canceled": {1, 2},
			"dmutex_wait_duration_seconds failed":   {1, 5},
			"dmutex_hold_duration_seconds released": {1, 7},
			"dmutex_hold_duration_seconds lost":     {1, 5},
		}, got)

		problems, err := testutil.CollectAndLint(histograms)
		require.NoError(t, err)
		require.Empty(t, problems)
	})
}
