package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/statuspage"
)

// httpTimeout frees the connection of a viewer who has stopped reading or writing.
const httpTimeout = time.Minute

var errJoining = errors.New("still joining the group")

// A site is what `dmutex serve --http` serves. It answers from before the node has joined, so that a probe or a scrape
// can tell a process that waits for the voters from one that is down.
type site struct{ joined atomic.Pointer[joinedSite] }

type joinedSite struct {
	node       *dmutex.Node
	statusPage http.Handler
}

func (s *site) setNode(node *dmutex.Node) {
	s.joined.Store(&joinedSite{node: node, statusPage: statuspage.Handler(node)})
}

// listen serves the site until the returned server is closed.
func (s *site) listen(addr string, logger *zap.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, exit{exitUnavailable, fmt.Errorf("--http: %w", err)}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.serveStatusPage)
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	mux.HandleFunc("GET /ready", s.serveReadiness)
	server := &http.Server{Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, ErrorLog: zap.NewStdLog(logger)}
	logger.Info("serving HTTP", zap.Stringer("http", listener.Addr()))
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("stopped serving HTTP", zap.Error(err))
		}
	}()
	return server, nil
}

func (s *site) serveStatusPage(w http.ResponseWriter, request *http.Request) {
	if joined := s.joined.Load(); joined != nil {
		joined.statusPage.ServeHTTP(w, request)
		return
	}
	w.Header().Set("Refresh", "2")
	http.Error(w, errJoining.Error(), http.StatusServiceUnavailable)
}

func (s *site) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	var stats dmutex.Stats
	if joined := s.joined.Load(); joined != nil {
		stats = joined.node.Stats()
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	writeMetrics(w, stats, s.whyNotReady() == nil)
}

func (s *site) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := s.whyNotReady(); err != nil {
		http.Error(w, describe(err), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *site) whyNotReady() error {
	if joined := s.joined.Load(); joined != nil {
		return joined.node.Err()
	}
	return errJoining
}
