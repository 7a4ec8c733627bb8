package main

import (
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"github.com/godmutex/go-dmutex/dmutex"
)

// forwardedHeader keeps two replicas that disagree about the leader from passing a request back and forth.
const forwardedHeader = "Forwarded-To-Leader"

// A router serves requests at the leader, and forwards them to it everywhere else. What it knows may be out of date, so
// local must still check the hold before it does anything that only the leader may.
type router struct {
	self   string // this replica's HTTP address, which is its Config.Info
	local  http.Handler
	leader atomic.Pointer[string] // nil while none is known
}

// follow keeps the router up to date until ctx ends or the node shuts down.
func (r *router) follow(ctx context.Context, node *dmutex.Node) {
	for holders, err := range node.Watch(ctx, lockName) {
		if err == nil && len(holders) > 0 {
			r.leader.Store(&holders[0].Info)
		} else {
			r.leader.Store(nil)
		}
	}
}

func (r *router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch leader := r.leader.Load(); {
	case leader != nil && *leader == r.self:
		r.local.ServeHTTP(w, request)
	case leader == nil || request.Header.Get(forwardedHeader) != "":
		http.Error(w, "the leader is changing: try again", http.StatusServiceUnavailable)
	default:
		proxy := httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(&url.URL{Scheme: "http", Host: *leader})
			p.Out.Header.Set(forwardedHeader, r.self)
		}}
		proxy.ServeHTTP(w, request)
	}
}
