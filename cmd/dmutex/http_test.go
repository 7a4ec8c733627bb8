//go:build unix

package main

import (
	"io"
	"math"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/backdoor"
	protocol "github.com/godmutex/go-dmutex/internal/member"
)

// awaitPage fetches a URL until it has the status code and the text.
func awaitPage(t *testing.T, url string, code int, text string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		response, err := client.Get(url)
		require.NoError(c, err)
		defer response.Body.Close()
		content, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Equal(c, code, response.StatusCode)
		assert.Contains(c, string(content), text)
	}, patience, 20*time.Millisecond)
}

func TestHTTPFollowsAWitnessFromItsStartToAnOutage(t *testing.T) {
	t.Parallel()
	addrs := freePorts(t, "127.0.0.1", 3)
	env := []string{"DMUTEX_GROUP=jobs", "DMUTEX_LEASE=" + lease.String(), "DMUTEX_VOTERS=" + addrs[0] + "," + addrs[1]}
	site := "http://" + addrs[2]
	first := prepare(t, append(env, "DMUTEX_HTTP="+addrs[2]), "serve", "--listen", addrs[0]).start()
	awaitPage(t, site+"/ready", http.StatusServiceUnavailable, "still joining")
	awaitPage(t, site+"/", http.StatusServiceUnavailable, "still joining")
	awaitPage(t, site+"/metrics", http.StatusOK, "\ndmutex_ready 0\n")

	taken := prepare(t, env, "serve", "--listen", addrs[1], "--http", addrs[2]).start().exits(exitUnavailable)
	assert.Contains(t, taken.stderr.String(), "--http: ")

	second := prepare(t, env, "serve", "--listen", addrs[1]).start()
	awaitPage(t, site+"/ready", http.StatusOK, "ready")
	awaitPage(t, site+"/metrics", http.StatusOK, "\ndmutex_ready 1\n")
	awaitPage(t, site+"/", http.StatusOK, addrs[1])
	awaitPage(t, site+"/raedy", http.StatusNotFound, "") // a mistyped probe must not pass

	second.signal(syscall.SIGKILL)
	awaitPage(t, site+"/ready", http.StatusServiceUnavailable, "no quorum")
	awaitPage(t, site+"/metrics", http.StatusOK, "\ndmutex_ready 0\n")
	first.signal(syscall.SIGTERM)
	first.exits(0)
}

func TestServerWithClientsIsAMemberThatOutranksTheApplication(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	addrs := freePorts(t, "127.0.0.1", 3) // all below the resident's port, so they win no tie
	awaitCoordinator := func(addr string) {
		awaitPage(t, "http://"+addrs[2]+"/?format=json", http.StatusOK, `"Coordinator":"`+addr+`"`)
	}
	c.start("serve", "--clients", "--listen", addrs[1], "--http", addrs[2])
	awaitCoordinator(addrs[1])
	awaitPage(t, "http://"+addrs[2]+"/metrics", http.StatusOK, "\ndmutex_members 2\n")
	c.start("serve", "--clients", "--listen", addrs[0], "--priority", " +2")
	awaitCoordinator(addrs[0])
}

// Who is the coordinator would not show it: a priority counts only after a lease, and on a busy host a deputy of any
// priority replaces a coordinator that falls silent.
func TestRunJoinsWithTheLowestPriority(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.shell("x", "exec sleep 60", "--name", "job")
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		priorities := map[string]int{}
		backdoor.Driver(c.node).Inspect(func(resident *protocol.Member, _ protocol.Time) {
			if view := resident.View(); view != nil {
				for _, m := range view.Members {
					priorities[m.Name] = m.Priority
				}
			}
		})
		assert.Equal(collect, map[string]int{"resident": 0, "job": math.MinInt32}, priorities)
	}, patience, 5*time.Millisecond)
}

// The collector is in another module, so its source is compared and not its output.
func TestMetricsAreThoseOfThePrometheusCollector(t *testing.T) {
	definitions := func(path string) []string {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		return regexp.MustCompile(`(?m)^\t(gauge|counter)\(.*$`).FindAllString(string(source), -1)
	}
	want := definitions("../../dmutex/prometheus/collector.go")
	assert.Equal(t, want, definitions("metrics.go"))

	var text strings.Builder
	writeMetrics(&text, dmutex.Stats{Acquired: 12345678901, WaitTime: 1500 * time.Millisecond}, true)
	assert.Equal(t, 3*len(want), strings.Count(text.String(), "\n"))
	assert.Contains(t, text.String(), "# HELP dmutex_acquired_total Holds granted.\n"+
		"# TYPE dmutex_acquired_total counter\ndmutex_acquired_total 1.2345678901e+10\n")
	assert.Contains(t, text.String(), "\ndmutex_wait_seconds_total 1.5\n")
}
