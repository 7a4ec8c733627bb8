package dmutex_test

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

// The members start a little apart, as pods do, so the first voter finds the others' ports closed.
func TestAHealthyColdStartLogsNoWarning(t *testing.T) {
	for name, records := range map[string]store.Store{"embedded": nil, "outside": store.NewMemory()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log sharedBuffer
			cfg := dmutex.Config{
				Group: "test", Store: records, Lease: tcpLease, Logger: dmutex.Slog(slog.New(slog.NewTextHandler(&log, nil))),
			}
			addrs := []string{reserveClosedPort(t), reserveClosedPort(t), reserveClosedPort(t)}
			if records == nil {
				cfg.Voters = addrs
			}
			var members sync.WaitGroup
			for _, addr := range addrs {
				tcp := listenTCP(t, addr, transport.TCPConfig{Secret: newSecret})
				members.Go(func() {
					if node, err := joinOver(t.Context(), t, tcp, cfg); assert.NoError(t, err) {
						assert.NoError(t, node.Do(t.Context(), "x", func(context.Context, dmutex.Token) error { return nil }))
					}
				})
				time.Sleep(300 * time.Millisecond)
			}
			members.Wait()

			assert.Contains(t, log.String(), "level=INFO")
			assert.NotRegexp(t, "level=(WARN|ERROR)", log.String())
			if records == nil {
				assert.Contains(t, log.String(), "waiting for a peer to start", "the transport logs through the node's logger")
			}
		})
	}
}

// reserveClosedPort returns an address that refuses connections until the test listens on it. A connection that was
// accepted there stays open, so the system gives the port to nobody else.
func reserveClosedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	for _, open := range []func() (net.Conn, error){
		func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }, listener.Accept,
	} {
		conn, err := open()
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	return listener.Addr().String()
}

// A sharedBuffer may be read while a logger writes to it.
type sharedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *sharedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
