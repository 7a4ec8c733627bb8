// Package statuspage serves a group's status as a web page, for whoever is on call:
//
//	mux.Handle("/debug/dmutex", statuspage.Handler(node))
//
// The page shows the members, the voters, and who holds and awaits each lock, the longest wait first. It refreshes
// itself, and loads nothing from elsewhere.
package statuspage

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
)

const (
	// patience keeps a silent member from holding up the page for a whole long lease.
	patience = 3 * time.Second

	// longestReading bounds the wait for members that do answer, but have millions of locks to list or a slow link.
	longestReading = time.Minute
)

// Handler returns a handler that serves the page at any path. It changes nothing, and checks no credentials: lock names,
// addresses, notes and Info are shown to whoever reaches it.
//
// The query q=TEXT keeps the locks whose names contain TEXT, in any letter case. With format=json, or an Accept header
// that starts with application/json, the answer is a [dmutex.Status] with all of those locks, and a field Error if
// something may be missing. The status code is 200, or 503 once the node is closed.
func Handler(node *dmutex.Node) http.Handler { return &handler{node: node} }

type handler struct {
	node *dmutex.Node

	mu      sync.Mutex
	pending *reading
}

// A reading is one call of Status. Requests that overlap share it, so a crowd of viewers costs the group no more than
// one.
type reading struct {
	done   chan struct{}
	status dmutex.Status
	err    error
}

func (h *handler) read() *reading {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending == nil {
		r := &reading{done: make(chan struct{})}
		h.pending = r
		go func() {
			ctx, cancel := context.WithTimeout(status.WithPatience(context.Background(), patience), longestReading)
			defer cancel()
			r.status, r.err = h.node.Status(ctx)
			h.mu.Lock()
			defer h.mu.Unlock()
			h.pending = nil
			close(r.done)
		}()
	}
	return h.pending
}

func (h *handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the status page takes only GET and HEAD", http.StatusMethodNotAllowed)
		return
	}
	r := h.read()
	select {
	case <-r.done:
	case <-request.Context().Done():
		http.Error(w, "the request ended before the members answered", http.StatusServiceUnavailable)
		return
	}

	code, query := http.StatusOK, request.URL.Query()
	if errors.Is(r.err, dmutex.ErrClosed) {
		code = http.StatusServiceUnavailable
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	filter := strings.TrimSpace(query.Get("q"))
	// Either can fail only in writing, and then the viewer has gone.
	if strings.EqualFold(query.Get("format"), "json") || strings.HasPrefix(request.Header.Get("Accept"), "application/json") {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(newDocument(r, filter))
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.WriteHeader(code)
		_ = pageTemplate().Execute(w, newPage(h.node.Addr(), r, filter))
	}
}

type document struct {
	dmutex.Status
	Error string `json:",omitempty"`
}

func newDocument(r *reading, filter string) document {
	d := document{Status: r.status}
	d.Locks = matching(d.Locks, filter)
	if r.err != nil {
		d.Error = r.err.Error()
	}
	return d
}

func matching(locks []dmutex.LockStatus, filter string) []dmutex.LockStatus {
	if filter == "" {
		return locks
	}
	matches, filter := []dmutex.LockStatus{}, strings.ToLower(filter)
	for _, lock := range locks {
		if strings.Contains(strings.ToLower(lock.Name), filter) {
			matches = append(matches, lock)
		}
	}
	return matches
}
