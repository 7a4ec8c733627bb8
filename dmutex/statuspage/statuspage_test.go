package statuspage_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/statuspage"
	"github.com/godmutex/go-dmutex/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// local returns members whose lease outlasts any pause of the test.
func local(t *testing.T, n int, name string) []*dmutex.Node {
	t.Helper()
	nodes, err := dmutex.Local(n, dmutex.Config{Name: name, Lease: time.Minute, Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { halt(nodes...) })
	return nodes
}

// halt stops nodes without waiting for their holds.
func halt(nodes ...*dmutex.Node) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, node := range nodes {
		_ = node.Shutdown(ended) // it names the holds
	}
}

func hold(t *testing.T, node *dmutex.Node, name string, opts ...dmutex.Option) *dmutex.Hold {
	t.Helper()
	h, err := node.Acquire(t.Context(), name, opts...)
	require.NoError(t, err)
	return h
}

// await starts a request that waits until the test ends, and then lets simulated time pass.
func await(t *testing.T, node *dmutex.Node, name string, then time.Duration, opts ...dmutex.Option) {
	go func() { _, _ = node.Acquire(t.Context(), name, opts...) }()
	time.Sleep(then)
}

func get(node *dmutex.Node, target string, header ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	statuspage.Handler(node).ServeHTTP(response, request)
	return response
}

// shop returns a page of four members and a witness in the middle of a busy day.
func shop(t *testing.T, trouble func(*transport.Network)) (page *httptest.ResponseRecorder) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 12, 1, 9, 30, 0, 0, time.UTC))) // for tokens of their real length
		network, names := transport.NewNetwork(), []string{"shop-0", "shop-1", "batch-0", "batch-1", "witness"}
		nodes := make([]*dmutex.Node, len(names))
		var joins sync.WaitGroup
		for i, name := range names {
			joins.Go(func() {
				time.Sleep(time.Duration(i) * 3 * time.Second)
				listener, err := network.Listen(fmt.Sprintf("10.0.4.1%d:7000", i))
				assert.NoError(t, err)
				nodes[i], err = dmutex.Join(t.Context(), dmutex.Config{
					Group: "shop", Transport: listener, Name: name, Witness: name == "witness", Priority: -i,
					Info:   map[string]string{"shop-1": "http://10.0.4.11:8080"}[name],
					Voters: []string{"10.0.4.10:7000", "10.0.4.11:7000", "10.0.4.14:7000"}, Logger: zap.NewNop(),
				})
				assert.NoError(t, err)
			})
		}
		joins.Wait()
		defer halt(nodes...)

		hold(t, nodes[1], "leader/scheduler")
		time.Sleep(40 * time.Second)
		hold(t, nodes[2], "invoices/2026-12", dmutex.Note("monthly run, job 8812"))
		hold(t, nodes[3], "reindex", dmutex.MaxHold(time.Minute))
		time.Sleep(11 * time.Second)
		await(t, nodes[3], "invoices/2026-12", 66*time.Second)
		await(t, nodes[0], "invoices/2026-12", 9*time.Second, dmutex.Shared())
		hold(t, nodes[0], "catalog", dmutex.Shared())
		time.Sleep(1300 * time.Millisecond)
		hold(t, nodes[1], "catalog", dmutex.Shared())
		await(t, nodes[3], "catalog", 1200*time.Millisecond)
		for _, node := range nodes[:3] {
			go func() { _, _ = node.Semaphore("payments", 2).Acquire(t.Context()) }() // halt ends the one that waits
			time.Sleep(400 * time.Millisecond)
		}
		hold(t, nodes[0], "account/4711")
		await(t, nodes[1], "account/4711", 35*time.Millisecond, dmutex.Also("account/1042"))
		trouble(network)
		page = get(nodes[0], "/")
	})
	return page
}

func assertInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		var found bool
		_, text, found = strings.Cut(text, part)
		require.True(t, found, "%q is missing or out of order", part)
	}
}

func TestPageShowsTheLongestWaitFirst(t *testing.T) {
	page := shop(t, func(*transport.Network) {})
	assert.Equal(t, http.StatusOK, page.Code)
	assertInOrder(t, page.Body.String(), "Longest wait", "1m18s", "3 of 3",
		"invoices/2026-12", "1m29s", "batch-0", "token ", "monthly run, job 8812", `long">1m18s`, "batch-1", "shop-0", "shared",
		"catalog", "payments[any slot]", "batch-0", "payments[slot 0]", "payments[slot 1]",
		"account/4711", "account/1042", "awaits another lock", "leader/scheduler", "http://10.0.4.11:8080",
		"reindex", "batch-1", "lost, not released",
		"Members", "shop-0", "coordinator", "Voters", "10.0.4.14:7000", "answers")
	assert.NotContains(t, page.Body.String(), "missing")
}

func TestPageMarksWhoIsSilent(t *testing.T) {
	page := shop(t, func(network *transport.Network) {
		network.Cut("10.0.4.12:7000", "10.0.4.10:7000")
		network.Cut("10.0.4.14:7000", "10.0.4.10:7000")
	})
	assertInOrder(t, page.Body.String(), "Something may be missing", "10.0.4.12:7000", "2 of 3",
		"invoices/2026-12", "no known holder", "<h2>Members", `batch-0</bdi> <span class="tag bad">silent`,
		"from 10.0.4.10:7000: no answer",
		"<h2>Voters", "10.0.4.14:7000", "silent")
}

func TestJSONIsTheStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := local(t, 2, "web")
		hold(t, nodes[0], "Orders")
		hold(t, nodes[1], "stock")
		want, err := nodes[0].Status(t.Context())
		require.NoError(t, err)
		decode := func(response *httptest.ResponseRecorder) (got dmutex.Status) {
			assert.Equal(t, "application/json", response.Header().Get("Content-Type"))
			require.NoError(t, json.Unmarshal(response.Body.Bytes(), &got))
			for i := range got.Locks {
				got.Locks[i].Holders[0].Age = want.Locks[i].Holders[0].Age
			}
			return got
		}
		assert.Equal(t, want, decode(get(nodes[0], "/?format=json")))
		assert.Equal(t, want, decode(get(nodes[0], "/", "Accept", "application/json")))
		assert.Equal(t, want.Locks[:1], decode(get(nodes[0], "/?format=json&q=+oRD+")).Locks)
	})
}

func TestClosedNodeSaysSo(t *testing.T) {
	node := local(t, 1, "web")[0]
	require.NoError(t, node.Close())
	for _, target := range []string{"/", "/?format=json"} {
		response := get(node, target)
		assert.Equal(t, http.StatusServiceUnavailable, response.Code)
		assert.Contains(t, response.Body.String(), "the node is closed")
	}
}

func TestOnlyReadingIsAllowed(t *testing.T) {
	response := httptest.NewRecorder()
	statuspage.Handler(local(t, 1, "web")[0]).ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))
	assert.Equal(t, http.StatusMethodNotAllowed, response.Code)
}

func TestPageStaysSmallWithManyLocksAndWaiters(t *testing.T) {
	locks, shown := 100_000, "The first 200 of 100,000."
	if testing.Short() {
		locks, shown = 2_000, "The first 200 of 2,000."
	}
	synctest.Test(t, func(t *testing.T) {
		node := local(t, 1, "web")[0]
		for i := range locks {
			hold(t, node, fmt.Sprintf("row/%06d", i))
		}
		for range 50 {
			await(t, node, "row/001998", time.Millisecond)
		}
		page := get(node, "/").Body.String()
		assert.Less(t, len(page), 128<<10)
		assertInOrder(t, page, "row/001998", "and 44 more", "row/000000", shown)
		assert.NotContains(t, page, "row/001999")
		assert.Contains(t, get(node, "/?q=/001999").Body.String(), "row/001999")
	})
}
