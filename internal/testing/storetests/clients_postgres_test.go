//go:build unix

package storetests

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/release"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
	"github.com/godmutex/go-dmutex/transport"
)

// serveOnPostgres joins a member that has connections of its own to the database, and returns its address.
func serveOnPostgres(t *testing.T, url string, cfg dmutex.Config) string {
	t.Helper()
	cfg.Store, cfg.Logger = postgresStore(t, openDB(t, "pgx", url), postgres.Config{}), zap.NewNop()
	node, err := dmutex.Join(within(t, patience), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, node.Close()) })
	return node.Addr()
}

// startReleasedOnPostgres runs a member of the last release in a process of its own, and returns its address.
func startReleasedOnPostgres(t *testing.T, url, group string) string {
	t.Helper()
	module := filepath.Join(release.Checkout(t), "internal", "storetests") // the release's module that has the driver
	require.NoError(t, os.CopyFS(filepath.Join(module, "released"), os.DirFS("testdata/released")))
	cmd := exec.CommandContext(t.Context(), release.Build(t, module, "./released"), url, group)
	cmd.Stderr = os.Stderr
	_, err := cmd.StdinPipe() // so that the member does not outlive a test that is killed
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the context has killed it
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(addr)
}

// A group on an outside store has no witnesses, and an address at which nothing listens has no store, so those two
// wrong starts are tested only in package dmutex.
func TestWrongStartOfAClientOnPostgresFailsQuicklyAndSaysWhatToDo(t *testing.T) {
	url := servers.PostgresFor(t).URL()
	serve := func(t *testing.T, cfg dmutex.Config, secret []byte) string {
		tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{Secret: secret})
		require.NoError(t, err)
		cfg.Transport = tcp
		return serveOnPostgres(t, url, cfg)
	}
	// A Join that waited for the group would end with its context, and then give the same cause.
	requireRefusal := func(t *testing.T, group, via string, secret []byte, want string) {
		tcp, err := transport.DialTCP(transport.TCPConfig{Secret: secret})
		require.NoError(t, err)
		_, err = dmutex.Join(within(t, 2*defaultLease), dmutex.Config{Group: group, Transport: tcp, Via: []string{via}, Logger: zap.NewNop()})
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
	}

	t.Run("group", func(t *testing.T) {
		requireRefusal(t, "other", serve(t, dmutex.Config{Group: "jobs"}, nil), nil, `Config.Group is "other" here and "jobs" there`)
	})
	t.Run("secret", func(t *testing.T) {
		server := serve(t, dmutex.Config{Group: "guarded"}, []byte(rand.Text()))
		requireRefusal(t, "guarded", server, []byte(rand.Text()), "different secret")
	})
	t.Run("algorithm", func(t *testing.T) {
		server := serve(t, dmutex.Config{Group: "ring", Algorithm: dmutex.TokenRing}, nil)
		requireRefusal(t, "ring", server, nil, `clients need the centralized algorithm, and its Config.Algorithm is "token-ring"`)
	})
	t.Run("release", func(t *testing.T) {
		old := startReleasedOnPostgres(t, url, "mixed")
		for _, via := range []string{old, serve(t, dmutex.Config{Group: "mixed"}, nil)} {
			requireRefusal(t, "mixed", via, nil, fmt.Sprintf("the release that runs at %q is too old for clients: upgrade every member", old))
		}
	})
}

// The network is in memory, because this test is about the store. The benchmark's -crowd does the same over TLS.
func TestAFullGroupOnPostgresCountsExactlyAndRefusesAClient(t *testing.T) {
	if testing.Short() {
		t.Skip("joins a thousand clients")
	}
	const group = "crowd"
	url, network := servers.PostgresFor(t).URL(), transport.NewNetwork()
	listen := func(addr string) transport.Transport {
		listener, err := network.Listen(addr)
		require.NoError(t, err)
		return listener
	}
	var via []string
	for i := range 3 {
		via = append(via, serveOnPostgres(t, url, dmutex.Config{Group: group, Transport: listen(fmt.Sprint("server-", i))}))
	}
	clientConfig := func(i int) dmutex.Config {
		return dmutex.Config{Group: group, Transport: listen(fmt.Sprint("client-", i)), Via: via, Logger: zap.NewNop()}
	}

	clients := make([]*dmutex.Node, membership.MaxClients)
	allAtOnce := func(step func(i int) error) {
		var steps sync.WaitGroup
		for i := range clients {
			steps.Go(func() { assert.NoError(t, step(i)) })
		}
		steps.Wait()
	}
	defer allAtOnce(func(i int) error {
		if clients[i] == nil {
			return nil
		}
		return clients[i].Close()
	})

	configs := make([]dmutex.Config, len(clients))
	for i := range configs {
		configs[i] = clientConfig(i)
	}
	began, joining := time.Now(), within(t, 3*defaultLease)
	allAtOnce(func(i int) (err error) {
		clients[i], err = dmutex.Join(joining, configs[i])
		return err
	})
	require.False(t, t.Failed(), "not every client joined within three leases")
	t.Logf("all joined in %v", time.Since(began).Round(time.Millisecond))

	var count atomic.Int64
	counting := within(t, patience)
	allAtOnce(func(i int) error {
		return clients[i].Do(counting, "counter", func(context.Context, dmutex.Token) error {
			before := count.Load()
			runtime.Gosched() // so that a second holder would undo this step
			count.Store(before + 1)
			return nil
		})
	})
	require.EqualValues(t, len(clients), count.Load())

	_, err := dmutex.Join(within(t, patience), clientConfig(len(clients)))
	require.ErrorContains(t, err, "the group is at its limit of 1008 clients")
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}
