package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// endpointLag is how long requests still go to a pod after its deletion.
const endpointLag = time.Second

// client uses each connection once. On a reused one it would repeat some requests by itself, and hide their failure.
var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// A balancer stands in for the Service: it spreads requests over the pods that have become ready.
type balancer struct {
	t *testing.T

	mu        sync.Mutex
	endpoints []*pod
	receipts  map[string]int64 // the greatest token that has come back, by order
	served    map[*pod]int
	slowest   time.Duration
}

func newBalancer(t *testing.T) *balancer {
	return &balancer{t: t, receipts: map[string]int64{}, served: map[*pod]int{}}
}

func (b *balancer) addWhenReady(pods ...*pod) {
	for _, p := range pods {
		require.Eventually(b.t, p.isReady, patience, 50*time.Millisecond)
		b.mu.Lock()
		b.endpoints = append(b.endpoints, p)
		b.mu.Unlock()
	}
}

// deletePod runs a pod's preStop pause and the removal of its endpoint side by side, as Kubernetes does.
func (b *balancer) deletePod(p *pod) {
	time.AfterFunc(endpointLag, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.endpoints = slices.DeleteFunc(b.endpoints, func(other *pod) bool { return other == p })
	})
	time.Sleep(p.preStop())
	p.terminate()
}

// load has eight callers contend for four orders until stop is called. Any failure fails the test.
func (b *balancer) load() (stop func()) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			for ctx.Err() == nil && b.order(strconv.Itoa(i%4)) {
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	return func() {
		cancel()
		callers.Wait()
		total := 0
		for _, count := range b.served {
			total += count
		}
		b.t.Logf("%d pods served %d requests, the slowest in %v", len(b.served), total, b.slowest.Round(time.Millisecond))
	}
}

// order makes one request. Its token must be above every one that had come back before it, or the pods are not one group.
func (b *balancer) order(id string) (ok bool) {
	b.mu.Lock()
	p, before := b.endpoints[rand.N(len(b.endpoints))], b.receipts[id]
	b.mu.Unlock()
	start := time.Now()
	receipt, err := p.order(id)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.served[p]++
	b.receipts[id], b.slowest = max(b.receipts[id], receipt), max(b.slowest, time.Since(start))
	return assert.NoError(b.t, err) && assert.Greater(b.t, receipt, before)
}

func (p *pod) order(id string) (receipt int64, err error) {
	response, err := client.Post(p.url("/orders/"+id), "", nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("the pod at %s answered %s: %s", p.ip, response.Status, body)
	}
	return strconv.ParseInt(strings.TrimSpace(string(body)), 10, 64)
}
