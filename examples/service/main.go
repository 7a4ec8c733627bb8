// Service is an HTTP service for Kubernetes that handles each order on one replica at a time. It runs under either
// deployment.yaml or statefulset.yaml, and docs/kubernetes.md explains both.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/kubernetes"
	"github.com/godmutex/go-dmutex/transport"
)

// The pod's grace period must cover its preStop pause, requestTimeout and one Lease for leaving the group.
const requestTimeout = 15 * time.Second

func main() {
	if err := run(":8080", ":7000", openLeases); err != nil {
		slog.Error("the service failed", "error", err)
		os.Exit(1)
	}
}

func openLeases(ctx context.Context) (store.Store, error) {
	api, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	return kubernetes.New(ctx, api, kubernetes.Config{})
}

func run(httpAddr, peerAddr string, openStore func(context.Context) (store.Store, error)) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	node, err := join(ctx, peerAddr, openStore)
	if err != nil {
		return err
	}

	server := &http.Server{Addr: httpAddr, Handler: routes(node), ReadHeaderTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err = <-failed:
	case <-ctx.Done():
		// Drain HTTP first. Closing the node would fail the requests that hold a lock or wait for one.
		drain, cancel := context.WithTimeout(context.Background(), requestTimeout+time.Second)
		defer cancel()
		err = server.Shutdown(drain)
	}
	return errors.Join(err, node.Close())
}

func join(ctx context.Context, peerAddr string, openStore func(context.Context) (store.Store, error)) (node *dmutex.Node, err error) {
	cfg := dmutex.Config{Group: "app", Logger: dmutex.Slog(slog.Default())}
	if voters := os.Getenv("DMUTEX_VOTERS"); voters != "" { // only the StatefulSet has voters
		cfg.Voters = strings.Split(voters, ",")
	} else if cfg.Store, err = openStore(ctx); err != nil {
		return nil, err
	}
	cfg.Transport, err = transport.ListenTCP(peerAddr, transport.TCPConfig{
		Advertise: os.Getenv("DMUTEX_ADVERTISE"),
		Secret:    []byte(strings.TrimSpace(os.Getenv("DMUTEX_SECRET"))),
	})
	if err != nil {
		return nil, err
	}
	return dmutex.Join(ctx, cfg)
}

func routes(node *dmutex.Node) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if err := node.Err(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		var receipt dmutex.Token
		err := node.Do(ctx, "order/"+r.PathValue("id"), func(ctx context.Context, token dmutex.Token) error {
			time.Sleep(5 * time.Millisecond) // your work goes here, and stops if ctx ends
			receipt = token
			return ctx.Err()
		})
		switch {
		case errors.Is(err, dmutex.ErrInvalidName):
			http.Error(w, "the order's ID is too long", http.StatusBadRequest)
		case err != nil:
			slog.WarnContext(ctx, "an order failed", "order", r.PathValue("id"), "error", err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, receipt)
		}
	})
	return mux
}
