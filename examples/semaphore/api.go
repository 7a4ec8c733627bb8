package main

import (
	"cmp"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const callTakes = 50 * time.Millisecond

// An api stands for somebody else's service. It notes every breach of its limits.
type api struct {
	full chan struct{} // closed when limit calls are first under way together

	mu          sync.Mutex
	inUse       map[string]bool // by key
	calls, peak int
	breach      error
}

func newAPI() *api { return &api{full: make(chan struct{}), inUse: map[string]bool{}} }

func (a *api) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	key := request.FormValue("key")
	a.begin(key)
	defer a.end(key)
	// The first calls wait for each other, so a semaphore that let too few in would get nowhere.
	select {
	case <-a.full:
		time.Sleep(callTakes)
	case <-request.Context().Done():
	}
}

func (a *api) begin(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inUse[key] {
		a.breach = cmp.Or(a.breach, fmt.Errorf("two calls at once have the key %s", key))
	}
	a.inUse[key] = true
	a.calls++
	if len(a.inUse) > a.peak {
		if a.peak++; a.peak == limit {
			close(a.full)
		}
	}
}

func (a *api) end(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.inUse, key)
}

// check returns an error unless the API has had the given number of calls, and at its busiest exactly limit at once.
func (a *api) check(calls int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.breach == nil && (a.calls != calls || a.peak != limit) {
		return fmt.Errorf("the API had %d calls, up to %d at once, and should have had %d, up to %d", a.calls, a.peak, calls, limit)
	}
	return a.breach
}
