package prometheus_test

import (
	"context"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	dmutexprom "github.com/godmutex/go-dmutex/dmutex/prometheus"
	"github.com/godmutex/go-dmutex/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const lease = 5 * time.Second

// inGroup runs a test on three members, on simulated time.
func inGroup(t *testing.T, test func(t *testing.T, a, b, c *dmutex.Node)) {
	synctest.Test(t, func(t *testing.T) {
		nodes, err := dmutex.Local(3, dmutex.Config{
			Algorithm: dmutex.RicartAgrawala, NoCache: true, Lease: lease, Logger: zap.NewNop(),
		})
		require.NoError(t, err)
		for _, node := range nodes {
			defer node.Close()
		}
		test(t, nodes[0], nodes[1], nodes[2])
	})
}

type values = map[string]float64

// scrape also checks that no metric has a label.
func scrape(t *testing.T, node *dmutex.Node) values {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(dmutexprom.NewCollector(node)))
	families, err := registry.Gather()
	require.NoError(t, err)
	scraped := values{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			require.Empty(t, metric.GetLabel(), family.GetName())
			scraped[family.GetName()] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return scraped
}

func expect(t *testing.T, node *dmutex.Node, want values) {
	t.Helper()
	got := scrape(t, node)
	for name, value := range want {
		require.Contains(t, got, name)
		assert.InDelta(t, value, got[name], 0.01, name)
	}
}

func hold(t *testing.T, node *dmutex.Node, name string) *dmutex.Hold {
	t.Helper()
	h, err := node.Acquire(t.Context(), name)
	require.NoError(t, err)
	return h
}

func TestMetricsFollowTheConventions(t *testing.T) {
	inGroup(t, func(t *testing.T, a, _, _ *dmutex.Node) {
		problems, err := testutil.CollectAndLint(dmutexprom.NewCollector(a))
		require.NoError(t, err)
		assert.Empty(t, problems)
	})
}

func TestTheManualNamesExactlyTheMetrics(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	named := regexp.MustCompile(`\bdmutex_\w+`).FindAllString(string(manual), -1)
	slices.Sort(named)
	inGroup(t, func(t *testing.T, a, _, _ *dmutex.Node) {
		assert.Equal(t, slices.Sorted(maps.Keys(scrape(t, a))), slices.Compact(named))
	})
}

func TestWaitsAndHoldsAreCountedAndTimed(t *testing.T) {
	inGroup(t, func(t *testing.T, a, b, _ *dmutex.Node) {
		first, second := hold(t, a, "orders"), hold(t, a, "stock")
		expect(t, a, values{
			"dmutex_acquired_total": 2, "dmutex_held": 2, "dmutex_released_total": 0, "dmutex_waiting": 0,
			"dmutex_lock_messages_total": 4, // a request to each other member, for each lock
		})

		done := make(chan error)
		go func() {
			done <- b.Do(t.Context(), "orders", func(context.Context, dmutex.Token) error {
				time.Sleep(7 * time.Second)
				return nil
			})
		}()
		time.Sleep(3 * time.Second)
		expect(t, b, values{"dmutex_waiting": 1, "dmutex_held": 0, "dmutex_wait_seconds_total": 0})
		require.NoError(t, first.Release())
		require.NoError(t, <-done)
		for range 4 {
			require.False(t, b.Mutex("stock").TryLock())
		}

		expect(t, a, values{"dmutex_held": 1, "dmutex_released_total": 1, "dmutex_hold_seconds_total": 3})
		expect(t, b, values{
			"dmutex_waiting": 0, "dmutex_wait_seconds_total": 3, "dmutex_hold_seconds_total": 7, "dmutex_busy_total": 4,
			"dmutex_acquired_total": 1, "dmutex_released_total": 1, "dmutex_lost_total": 0,
		})
		require.NoError(t, second.Release())
	})
}

func TestALostLeaseShowsAndHeals(t *testing.T) {
	inGroup(t, func(t *testing.T, a, b, _ *dmutex.Node) {
		healthy := func() {
			expect(t, a, values{"dmutex_ready": 1})
			assert.InDelta(t, 0.7*lease.Seconds(), scrape(t, a)["dmutex_lease_remaining_seconds"], 0.11*lease.Seconds())
		}
		holds := []*dmutex.Hold{hold(t, a, "orders"), hold(t, a, "stock")}
		healthy()

		dmutextest.Expire(a)
		expect(t, a, values{
			"dmutex_ready": 0, "dmutex_lost_total": 2, "dmutex_lease_lapses_total": 1, "dmutex_held": 2,
		})
		for _, h := range holds {
			require.ErrorIs(t, h.Release(), dmutex.ErrLost)
		}
		time.Sleep(3 * lease)
		healthy()
		expect(t, a, values{"dmutex_lost_total": 2, "dmutex_released_total": 2, "dmutex_held": 0})
		expect(t, b, values{"dmutex_lost_total": 0, "dmutex_lease_lapses_total": 0})
	})
}

func TestALeaveChangesTheViewAndAClosedNodeCanBeScraped(t *testing.T) {
	inGroup(t, func(t *testing.T, a, _, c *dmutex.Node) {
		expect(t, a, values{"dmutex_members": 3})
		views := scrape(t, a)["dmutex_view_changes_total"]
		require.NoError(t, c.Close())
		time.Sleep(lease)
		expect(t, a, values{"dmutex_members": 2, "dmutex_view_changes_total": views + 1})
		expect(t, c, values{"dmutex_ready": 0, "dmutex_lease_remaining_seconds": 0})
	})
}

func TestAWitnessIsReadyWithoutALeaseUntilTheStoreFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, voters := transport.NewNetwork(), []string{"a", "b"}
		witnesses := make(chan *dmutex.Node)
		for _, addr := range voters {
			listener, err := network.Listen(addr)
			require.NoError(t, err)
			go func() {
				node, err := dmutex.Join(t.Context(), dmutex.Config{
					Group: "test", Transport: listener, Voters: voters, Witness: true, Lease: lease,
					Logger: zap.NewNop(),
				})
				assert.NoError(t, err)
				witnesses <- node
			}()
		}
		witness, other := <-witnesses, <-witnesses
		defer witness.Close()
		expect(t, witness, values{"dmutex_ready": 1, "dmutex_lease_remaining_seconds": 0, "dmutex_members": 0})
		defer other.Close()
		network.Cut("a", "b") // closing the other would not do, as a voter that leaves cleanly takes its vote with it
		time.Sleep(2 * lease)
		expect(t, witness, values{"dmutex_ready": 0})
	})
}

func TestASecondNodeWithoutALabelIsRefusedAtRegistration(t *testing.T) {
	inGroup(t, func(t *testing.T, a, b, _ *dmutex.Node) {
		registry := prometheus.NewRegistry()
		require.NoError(t, registry.Register(dmutexprom.NewCollector(a)))
		require.ErrorAs(t, registry.Register(dmutexprom.NewCollector(b)), new(prometheus.AlreadyRegisteredError))
	})
}

func TestANilNodeFailsAtTheCall(t *testing.T) {
	assert.PanicsWithValue(t, "dmutex/prometheus: NewCollector needs a node, and got nil", func() {
		dmutexprom.NewCollector(nil)
	})
}
