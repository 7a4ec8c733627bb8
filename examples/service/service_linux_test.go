package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
	"github.com/godmutex/go-dmutex/transport"
)

// patience bounds waits that end much sooner unless something is broken.
const patience = time.Minute

func TestOnARealAPIServer(t *testing.T) {
	api := servers.KubernetesFor(t)
	for name, test := range map[string]func(*testing.T, *servers.Kubernetes){
		"a Deployment is rolled and scaled with no failed request": testDeployment,
		"a StatefulSet is rolled while a voter is missing":         testStatefulSet,
		"a request that waits for a lock outlives SIGTERM":         testDrain,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, api)
		})
	}
}

// coldStart starts three pods at once, which must log no warning.
func coldStart(n *namespace, network subnet, b *balancer) []*pod {
	pods := []*pod{n.startPod(network, 0), n.startPod(network, 1), n.startPod(network, 2)}
	b.addWhenReady(pods...)
	for _, p := range pods {
		assert.Contains(n.t, p.log(), "INFO")
		assert.NotRegexp(n.t, "WARN|ERROR", p.log())
	}
	return pods
}

func testDeployment(t *testing.T, api *servers.Kubernetes) {
	n, network, b := deploy(t, api, "deployment", "network.yaml", "deployment.yaml"), newSubnet(), newBalancer(t)
	pods := coldStart(n, network, b)
	defer b.load()()
	var terminating sync.WaitGroup // a Deployment does not wait for these
	defer terminating.Wait()
	grow := func(count int) {
		for range count {
			pods = append(pods, n.startPod(network, len(pods)))
		}
		b.addWhenReady(pods[len(pods)-count:]...)
		time.Sleep(time.Second)
	}

	for _, old := range pods[:3] {
		grow(1)
		terminating.Go(func() { b.deletePod(old) })
	}
	terminating.Wait()

	grow(3)
	for _, i := range []int{3, 4, 8} { // the first has served longest, and so is likely to be the coordinator
		terminating.Go(func() { b.deletePod(pods[i]) })
	}
	terminating.Wait()
	time.Sleep(time.Second)
	assert.Equal(t, 3+1, n.countLeases(), "one for each pod, and one for the view")
}

// With podManagementPolicy Parallel, a rollout deletes app-2 even though app-0 is not ready.
func testStatefulSet(t *testing.T, api *servers.Kubernetes) {
	n, network, b := deploy(t, api, "statefulset", "network.yaml", "statefulset.yaml"), newSubnet(), newBalancer(t)
	pods := coldStart(n, network, b)
	defer b.load()()

	b.deletePod(pods[0])
	b.deletePod(pods[2])
	b.addWhenReady(n.startPod(network, 2))
	b.deletePod(pods[1])
	b.addWhenReady(n.startPod(network, 1), n.startPod(network, 0), n.startPod(network, 3))
	time.Sleep(time.Second)
}

func testDrain(t *testing.T, api *servers.Kubernetes) {
	n := deploy(t, api, "drain", "deployment.yaml")
	p := n.startPod(newSubnet(), 0)
	require.Eventually(t, p.isReady, patience, 50*time.Millisecond)

	records, err := n.account.openStore(t.Context())
	require.NoError(t, err)
	tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{Secret: []byte(strings.TrimSpace(p.env["DMUTEX_SECRET"]))})
	require.NoError(t, err)
	rival, err := dmutex.Join(t.Context(), dmutex.Config{Group: "app", Transport: tcp, Store: records})
	require.NoError(t, err)
	defer rival.Close()
	hold, err := rival.Acquire(t.Context(), "order/1")
	require.NoError(t, err)

	var background sync.WaitGroup
	defer background.Wait()
	defer func() { assert.NoError(t, hold.Release()) }()
	background.Go(func() {
		_, err := p.order("1")
		assert.NoError(t, err)
	})
	require.Eventually(t, func() bool {
		status, err := rival.Status(t.Context())
		return err == nil && slices.ContainsFunc(status.Locks, func(l dmutex.LockStatus) bool { return len(l.Waiters) > 0 })
	}, patience, 50*time.Millisecond)
	background.Go(p.terminate)
	require.Eventually(t, func() bool { return !p.isReady() }, patience, 50*time.Millisecond)
}

func TestTheDocsQuoteTheProgram(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/kubernetes.md")
	require.NoError(t, err)
	snippets := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		assert.Contains(t, string(source), snippet[1])
	}
}
