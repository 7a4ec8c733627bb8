package storetests

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/kubernetes"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/transport"
)

const (
	namespace  = "app"
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
)

var leaseVerbs = []string{"list", "create", "patch", "delete"}

// An apiServer has a namespace, and in it a service account with only the documented verbs. Unlike the administrator,
// that account is subject to the server's own rate limits.
type apiServer struct {
	*servers.Kubernetes
	token string
}

func startAPIServer(t *testing.T) apiServer {
	a := apiServer{Kubernetes: servers.KubernetesFor(t)}
	a.call(t, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+namespace+"}")
	a.token = a.newAccount(t, leaseVerbs)
	require.EventuallyWithT(t, func(c *assert.CollectT) { // the server learns of a new role through a watch
		_, err := openKubernetes(t.Context(), a.config())
		assert.NoError(c, err)
	}, patience, 20*time.Millisecond)
	return a
}

func (a apiServer) call(t *testing.T, method, path, body string) []byte {
	t.Helper()
	reply, err := a.Call(t.Context(), method, path, body)
	require.NoError(t, err)
	return reply
}

// newAccount returns the token of a new service account that has the given verbs on Leases.
func (a apiServer) newAccount(t *testing.T, verbs []string) string {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/" + namespace
	name := strings.ToLower(rand.Text())
	metadata := fmt.Sprintf("metadata: {name: %q}\n", name)
	a.call(t, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts", metadata)
	a.call(t, http.MethodPost, rbac+"/roles", metadata+
		"rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["+strings.Join(verbs, ", ")+"]}]")
	a.call(t, http.MethodPost, rbac+"/rolebindings", metadata+
		fmt.Sprintf("roleRef: {kind: Role, name: %q}\nsubjects: [{kind: ServiceAccount, name: %[1]q}]", name))
	token, err := a.Token(t.Context(), namespace, name)
	require.NoError(t, err)
	return token
}

func (a apiServer) config() *rest.Config { return restConfig(a.URL(), a.CAFile(), a.token) }

func restConfig(url, caFile, token string) *rest.Config {
	return &rest.Config{Host: url, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: caFile}}
}

func openKubernetes(ctx context.Context, config *rest.Config) (store.Store, error) {
	return kubernetes.New(ctx, config, kubernetes.Config{Namespace: namespace})
}

func kubernetesStore(t *testing.T, config *rest.Config) store.Store {
	t.Helper()
	s, err := openKubernetes(t.Context(), config)
	require.NoError(t, err)
	return s
}

func (a apiServer) open(t *testing.T) store.Store { return kubernetesStore(t, a.config()) }

func (a apiServer) deleteGroup(t *testing.T, group string) {
	a.call(t, http.MethodDelete, leasesPath+"?labelSelector=dmutex/group="+group, "")
}

func (a apiServer) countLeases(t *testing.T, selector string) int {
	var list struct{ Items []struct{} }
	require.NoError(t, json.Unmarshal(a.call(t, http.MethodGet, leasesPath+"?labelSelector="+selector, ""), &list))
	return len(list.Items)
}

func TestKubernetes(t *testing.T) {
	a := startAPIServer(t)
	t.Run("New writes nothing", func(t *testing.T) { assert.Zero(t, a.countLeases(t, "")) })
	t.Run("New names each missing verb, and the resource", a.testMissingVerbs)
	t.Run("New names a missing namespace and a bad token", a.testBadSettings)
	t.Run("the application's rate limit does not apply", a.testOwnRateLimit)
	t.Run("a foreign Lease with the group's label is named", a.testForeignLease)
	t.Run("a long value leaves nothing in a short one", a.testShrinkingValue)
	t.Run("a silent server does not hold up the next call", a.testSilentServer)
	t.Run("30 members keep their leases", a.testThirtyMembers)
	singleServer{cluster: a.Cluster, open: a.open, deleteGroup: a.deleteGroup}.run(t)
}

func (a apiServer) testMissingVerbs(t *testing.T) {
	for _, missing := range [][]string{{"list"}, {"create"}, {"patch"}, {"delete"}, leaseVerbs} {
		config := a.config()
		config.BearerToken = a.newAccount(t, slices.DeleteFunc(append([]string{"get", "update"}, leaseVerbs...),
			func(verb string) bool { return slices.Contains(missing, verb) }))
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := openKubernetes(t.Context(), config)
			assert.ErrorContains(c, err, "may not "+strings.Join(missing, ", ")+` leases.coordination.k8s.io in namespace "app"`)
		}, patience, 20*time.Millisecond)
	}
}

func (a apiServer) testBadSettings(t *testing.T) {
	_, err := kubernetes.New(t.Context(), restConfig(a.URL(), a.CAFile(), a.AdminToken), kubernetes.Config{Namespace: "absent"})
	assert.ErrorContains(t, err, `namespaces "absent" not found`)
	_, err = openKubernetes(t.Context(), restConfig(a.URL(), a.CAFile(), "wrong"))
	assert.ErrorContains(t, err, "Unauthorized")
}

func (a apiServer) testOwnRateLimit(t *testing.T) {
	config := a.config()
	config.QPS, config.Burst, config.RateLimiter = 0.001, 1, flowcontrol.NewFakeNeverRateLimiter()
	before := *config
	l := newLease(t, kubernetesStore(t, config))
	for range 20 {
		l.renew(t)
	}
	assert.Equal(t, before, *config)
}

func (a apiServer) testForeignLease(t *testing.T) {
	a.call(t, http.MethodPost, leasesPath, "metadata: {name: stranger, labels: {dmutex/group: invaded}}")
	_, err := a.open(t).List(t.Context(), "invaded")
	assert.ErrorContains(t, err, "stranger has the group's label, but dmutex did not write it")
}

func (a apiServer) testShrinkingValue(t *testing.T) {
	l := newLease(t, a.open(t))
	var err error
	l.version, err = l.store.Swap(t.Context(), l.group, "member", l.version, make([]byte, 300<<10))
	require.NoError(t, err)
	l.renew(t)
	l.recoverUnchanged(t)
}

// The proxy stands for a load balancer in front of two API servers, of which the first goes silent.
func (a apiServer) testSilentServer(t *testing.T) {
	first := startProxy(t, a.Addrs()[0])
	balancer := startProxy(t, first.addr)
	l := newLease(t, kubernetesStore(t, restConfig("https://"+balancer.addr, a.CAFile(), a.token)))
	list := func(timeout time.Duration) error {
		_, err := l.store.List(within(t, timeout), l.group)
		return err
	}
	var burst sync.WaitGroup // leaves many idle connections
	for range 20 {
		burst.Go(func() { assert.NoError(t, list(patience)) })
	}
	burst.Wait()

	balancer.pointAt(a.Addrs()[0])
	first.silenceConnections()
	require.ErrorIs(t, list(300*time.Millisecond), context.DeadlineExceeded)
	l.renew(t)
}

// The members share one store, so a client-side limit would hit them all at once.
func (a apiServer) testThirtyMembers(t *testing.T) {
	const lease = 5 * time.Second
	records, network, group := a.open(t), transport.NewNetwork(), "any text: "+rand.Text()
	nodes, holds := make([]*dmutex.Node, 30), make([]*dmutex.Hold, 30)
	var joining sync.WaitGroup
	for i := range nodes {
		listener, err := network.Listen(fmt.Sprint("member-", i))
		require.NoError(t, err)
		joining.Go(func() {
			node, err := dmutex.Join(within(t, patience), dmutex.Config{
				Group: group, Transport: listener, Store: records, Lease: lease, Logger: zap.NewNop(),
			})
			if !assert.NoError(t, err) {
				return
			}
			t.Cleanup(func() { assert.NoError(t, node.Close()) })
			if holds[i], err = node.Acquire(within(t, patience), node.Addr()); assert.NoError(t, err) {
				t.Cleanup(func() { assert.NoError(t, holds[i].Release()) })
			}
			nodes[i] = node
		})
	}
	joining.Wait()
	require.False(t, t.Failed())

	before, duration := a.calls(t), testflag.Size(lease, 12*lease)
	time.Sleep(duration)
	t.Logf("the server took %.1f calls a second", float64(a.calls(t)-before)/duration.Seconds())
	assert.Positive(t, a.countRequests(t, `code="200".*`))
	assert.Zero(t, a.countRequests(t, `code="429".*`), "calls that the server has throttled")
	for i, node := range nodes {
		assert.NoError(t, holds[i].Err())
		assert.Zero(t, node.Stats().Lapses)
	}
}

func TestKubernetesSendsAWriteOnceAndTrustsOnlyTheServersRefusal(t *testing.T) {
	var status, requests atomic.Int32
	status.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	s := kubernetesStore(t, &rest.Config{Host: server.URL})

	for _, code := range []int32{http.StatusGatewayTimeout, http.StatusTooManyRequests, http.StatusNotFound} {
		for _, write := range []struct {
			old   int64
			value []byte
		}{{0, []byte("create")}, {1, []byte("patch")}, {1, nil}} {
			status.Store(code)
			requests.Store(0)
			_, err := s.Swap(t.Context(), "group", "member", write.old, write.value)
			require.Error(t, err)
			assert.NotErrorIs(t, err, store.ErrConflict)
			assert.EqualValues(t, 1, requests.Load())
		}
	}
}

// calls returns how many requests for Leases the server has answered, by its own count.
func (a apiServer) calls(t *testing.T) int { return a.countRequests(t, ".*") }

// countRequests counts those whose labels before the resource match a pattern.
func (a apiServer) countRequests(t *testing.T, labels string) int {
	metrics := string(a.call(t, http.MethodGet, "/metrics", ""))
	return sumOf(t, `(?m)^apiserver_request_total\{`+labels+`resource="leases".*\} (\d+)$`, strings.NewReader(metrics))
}
