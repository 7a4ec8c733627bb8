//go:build unix

package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

const (
	lease    = 2 * time.Second
	patience = 30 * time.Second
	secret   = "0123456789abcdef-the-secret"
)

// The test binary is dmutex itself when a test starts it, and when that in turn starts its supervisor.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	// The tests spend their time waiting for leases, so the default of one for each processor is too few.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	// Under nohup(1), or in a script's background, the tests' processes would inherit that these signals are ignored. A
	// signal that is caught here has its default effect on them.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	goleak.VerifyTestMain(m)
}

const asCommand = "TEST_AS_DMUTEX"

// output collects what a process prints while a test reads it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Contains(c, o.String(), text) }, patience, 5*time.Millisecond)
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr output
	done           chan struct{}
}

// prepare returns dmutex with no environment but env and PATH.
func prepare(t *testing.T, env []string, args ...string) *process {
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{Cmd: exec.Command(self, args...), t: t, done: make(chan struct{})}
	p.Env = append([]string{asCommand + "=1", "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}, env...)
	p.Stdout, p.Stderr, p.WaitDelay = &p.stdout, &p.stderr, patience
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	return p
}

func (p *process) start() *process {
	require.NoError(p.t, p.Start())
	go func() {
		defer close(p.done)
		_ = p.Wait() // status reads the state
	}()
	p.t.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.done
		assert.NotContains(p.t, p.stdout.String()+p.stderr.String(), secret)
	})
	return p
}

// bySignal is the exit status of a process that a signal ended.
const bySignal = -1

func (p *process) exits(status int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		require.FailNow(p.t, "it does not exit", p.stderr.String())
	}
	require.Equal(p.t, status, p.ProcessState.ExitCode(), p.stderr.String())
	return p
}

func (p *process) signal(signal syscall.Signal) { require.NoError(p.t, p.Process.Signal(signal)) }

// pids waits for the command's first line, which is process IDs.
func (p *process) pids() (pids []int) {
	p.stdout.await(p.t, "\n")
	for _, field := range strings.Fields(p.stdout.String()) {
		pid, err := strconv.Atoi(field)
		require.NoError(p.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// alive does not count a process that is dead, and that nobody has reaped.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// A cluster is a group whose only voter is a member in the test's own process.
type cluster struct {
	t    *testing.T
	node *dmutex.Node
	env  []string
}

func newCluster(t *testing.T, changes ...func(*dmutex.Config)) *cluster {
	tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{Secret: []byte(secret), Logger: zap.NewNop()})
	require.NoError(t, err)
	cfg := dmutex.Config{
		Group: "jobs", Transport: tcp, Voters: []string{tcp.Addr()}, Lease: lease, Name: "resident", Logger: zap.NewNop(),
	}
	for _, change := range changes {
		change(&cfg)
	}
	node, err := dmutex.Join(t.Context(), cfg)
	require.NoError(t, err)
	c := &cluster{t: t, node: node, env: []string{
		"DMUTEX_GROUP=jobs", "DMUTEX_LISTEN=127.0.0.1:0", "DMUTEX_VOTERS=" + node.Addr(),
		"DMUTEX_LEASE=" + lease.String(), "DMUTEX_SECRET=" + secret,
	}}
	t.Cleanup(c.crash)
	return c
}

// crash stops the voter without waiting for its holds.
func (c *cluster) crash() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.node.Shutdown(ended) // the error names those holds
}

// in returns the cluster for use in a subtest.
func (c cluster) in(t *testing.T) *cluster {
	c.t = t
	return &c
}

func (c *cluster) start(args ...string) *process { return prepare(c.t, c.env, args...).start() }

// shell runs a script under a lock.
func (c *cluster) shell(name, script string, flags ...string) *process {
	return c.start(slices.Concat([]string{"run"}, flags, []string{name, "--", "sh", "-c", script})...)
}

// script prepares a script for the given shell, in which $0 is dmutex.
func (c *cluster) script(shell, script string) *process {
	path, err := exec.LookPath(shell)
	require.NoError(c.t, err)
	p := prepare(c.t, c.env)
	p.Path, p.Args = path, []string{shell, "-c", script, p.Path}
	return p
}

func (c *cluster) hold(name string, opts ...dmutex.Option) *dmutex.Hold {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	hold, err := c.node.Acquire(ctx, name, opts...)
	require.NoError(c.t, err)
	return hold
}

// cuttable is a transport that can go deaf.
type cuttable struct {
	transport.Transport
	cut atomic.Bool
}

func newCuttableCluster(t *testing.T) (*cluster, *cuttable) {
	link := new(cuttable)
	return newCluster(t, func(cfg *dmutex.Config) { link.Transport, cfg.Transport = cfg.Transport, link }), link
}

func (c *cuttable) Receive(handle func(from string, msg []byte)) {
	c.Transport.Receive(func(from string, msg []byte) {
		if !c.cut.Load() {
			handle(from, msg)
		}
	})
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// freePorts returns ports below those that the system hands out, which a connection might take meanwhile. Those under
// 20000 belong to packages chaos and servers, whose tests may run at the same time.
func freePorts(t *testing.T, host string, n int) (addrs []string) {
	for port := 20000 + os.Getpid()%10000; len(addrs) < n && port < 32000; port++ {
		addr := net.JoinHostPort(host, strconv.Itoa(port))
		if _, taken := claimedPorts.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", addr); err == nil {
			require.NoError(t, listener.Close())
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) < n {
		t.Skipf("cannot listen on %s", host)
	}
	return addrs
}

var claimedPorts sync.Map
