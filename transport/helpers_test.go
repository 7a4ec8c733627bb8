package transport

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds waits that end at once unless the test fails.
const patience = 20 * time.Second

var testSecret = []byte("correct horse battery staple")

type delivery struct{ from, msg string }

// A mailbox collects what a transport receives.
type mailbox chan delivery

func receiveAll(tr Transport) mailbox {
	box := make(mailbox, 1<<14)
	tr.Receive(func(from string, msg []byte) { box <- delivery{from, string(msg)} })
	return box
}

func (box mailbox) next(t testing.TB) delivery {
	t.Helper()
	select {
	case d := <-box:
		return d
	case <-time.After(patience):
		require.FailNow(t, "no message came")
		return delivery{}
	}
}

// A member is a TCP transport with its log. Its clock ticks only when the test calls tick.
type member struct {
	*TCP
	mailbox
	logs *observer.ObservedLogs
}

func makeMember(t testing.TB, cfg TCPConfig, open func(TCPConfig) (*TCP, error)) *member {
	t.Helper()
	core, logs := observer.New(zap.DebugLevel)
	cfg.Logger = zap.New(core)
	tcp, err := open(cfg)
	require.NoError(t, err)
	tcp.ticker.Stop()
	t.Cleanup(func() { require.NoError(t, tcp.Close()) })
	return &member{TCP: tcp, logs: logs}
}

// listenAt returns a member that has no handler yet.
func listenAt(t testing.TB, addr string, cfg TCPConfig) *member {
	t.Helper()
	return makeMember(t, cfg, func(cfg TCPConfig) (*TCP, error) { return ListenTCP(addr, cfg) })
}

func newClient(t testing.TB, cfg TCPConfig) *member {
	t.Helper()
	return makeMember(t, cfg, DialTCP).receiving()
}

// listening returns the address of the member's port, which need not be the advertised one.
func (m *member) listening() string { return m.listener.Addr().String() }

// inRealTime lets the member's clock run, as under a node with the given lease.
func (m *member) inRealTime(lease time.Duration) *member {
	m.SetOwner(Owner{Lease: lease})
	m.ticker.Reset(m.timeouts.Load().tick)
	return m
}

// resets returns the addresses that the member's owner hears of.
func (m *member) resets() chan string {
	resets := make(chan string, 1<<12)
	m.SetOwner(Owner{OnReset: func(addr string) { resets <- addr }})
	return resets
}

func (m *member) awaitUnreachable(t testing.TB, addr, cause string) (err error) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		err = m.Unreachable(addr)
		assert.ErrorContains(t, err, cause)
	}, patience, time.Millisecond)
	return err
}

func (m *member) awaitConns(t testing.TB, n int) {
	t.Helper()
	m.await(t, func() bool { return len(m.conns) == n && len(m.handshakes) == 0 })
}

func (m *member) receiving() *member {
	m.mailbox = receiveAll(m)
	return m
}

func newMember(t testing.TB, cfg TCPConfig) *member {
	t.Helper()
	return listenAt(t, "127.0.0.1:0", cfg).receiving()
}

func (m *member) reaches(t testing.TB, other *member) {
	t.Helper()
	m.Send(other.Addr(), []byte("hello"))
	require.Equal(t, delivery{m.Addr(), "hello"}, other.next(t))
}

func (m *member) logged(level zapcore.Level) string {
	m.log.backlog.Flush(context.Background())
	var text strings.Builder
	for _, entry := range m.logs.FilterLevelExact(level).All() {
		fmt.Fprintln(&text, entry.Message, entry.ContextMap())
	}
	return text.String()
}

func (m *member) awaitLog(t testing.TB, level zapcore.Level, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Contains(t, m.logged(level), want) },
		patience, time.Millisecond)
}

// await waits until the member's tables satisfy done.
func (m *member) await(t testing.TB, done func() bool) {
	t.Helper()
	require.Eventually(t, func() bool {
		m.mu.RLock()
		defer m.mu.RUnlock()
		return done()
	}, patience, time.Millisecond)
}

func (m *member) route(to string) *conn {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.routeTo(keyOf(to))
}

// pass lets the member's clock advance by d at once. It first lets the handlers return, as a connection's time stands
// still while its handler runs.
func (m *member) pass(d time.Duration) {
	m.mu.RLock()
	conns := slices.Collect(maps.Keys(m.conns))
	m.mu.RUnlock()
	for slices.ContainsFunc(conns, func(c *conn) bool { return c.liveness.handling.Load() }) {
		time.Sleep(time.Millisecond)
	}
	for range d / m.timeouts.Load().tick {
		m.TCP.tick()
	}
}

func (m *member) tick() { m.pass(m.timeouts.Load().tick) }

// startedLongAgo makes the member look older than any other, however long handshakes take.
func (m *member) startedLongAgo() *member {
	m.started = m.started.Add(-time.Hour)
	return m
}

// hurry shortens the member's timeouts, so that a test can wait for them.
func (m *member) hurry(answer, giveUp time.Duration) *member {
	limits := *m.timeouts.Load()
	limits.answer, limits.giveUp = answer, giveUp
	m.timeouts.Store(&limits)
	return m
}

// plainAndSecret runs test without TLS and with it.
func plainAndSecret(t *testing.T, test func(*testing.T, TCPConfig)) {
	t.Run("plain", func(t *testing.T) { test(t, TCPConfig{}) })
	t.Run("secret", func(t *testing.T) { test(t, TCPConfig{Secret: testSecret}) })
}

func rawDial(t testing.TB, addr string) net.Conn {
	t.Helper()
	raw, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { raw.Close() })
	require.NoError(t, raw.SetDeadline(time.Now().Add(patience)))
	return raw
}

func rawListen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// closedPort returns a loopback address at which nothing listens. It is the near end of a connection, so that the system
// does not give the port to another listener during the test.
func closedPort(t testing.TB) string {
	return rawDial(t, rawListen(t).Addr().String()).LocalAddr().String()
}

func admitAll(hello) error { return nil }

// rawPeer completes a plain handshake of version 1 with m under the given address, and then does nothing, like a frozen
// process.
func rawPeer(t testing.TB, m *member, addr string) net.Conn {
	t.Helper()
	raw := rawDial(t, m.Addr())
	require.NoError(t, exchangeModes(raw, modePlain, true))
	_, err := helloAsDialler(raw, newFrameReader(raw), hello{oldest: 1, newest: 1, addr: addr}, admitAll)
	require.NoError(t, err)
	m.await(t, func() bool { return m.routes[keyOf(addr)] != nil })
	return raw
}

// awaitHangUp returns what the other side sent before it closed the connection.
func awaitHangUp(t testing.TB, raw net.Conn) []byte {
	t.Helper()
	sent, err := io.ReadAll(raw)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	return sent
}

func memoryInUse() int {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}
