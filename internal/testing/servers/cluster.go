// Package servers runs real etcd, ZooKeeper, PostgreSQL, Redis and a Kubernetes API server for tests and benchmarks, on
// loopback and in a temporary folder. The servers die with the program that started them.
package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

const (
	host         = "127.0.0.1"
	startTimeout = time.Minute
	pollInterval = 25 * time.Millisecond
	probeTimeout = time.Second
)

// ErrNotInstalled says that this machine cannot run the server.
var ErrNotInstalled = errors.New("the server is not installed")

func notInstalled(debianPackage string) error {
	return fmt.Errorf("%w: it needs Linux and Debian's %s package", ErrNotInstalled, debianPackage)
}

// A role is what a node says it is.
type role int

const (
	unavailable role = iota
	follower
	leader // or the only node
)

// A Cluster is the nodes of one system, numbered from zero. Its methods must not run concurrently, except for Addrs.
type Cluster struct {
	dir   string
	nodes []*node
	probe func(ctx context.Context, addr string) role
	user  string // the servers' user if this program runs as root; if empty, they run as root too
	ports []int  // that freePorts has returned
}

type node struct {
	addr    string // for clients
	command []string
	process *process // nil while killed
}

// start makes a cluster, lets configure add its nodes, and waits until they serve.
func start(ctx context.Context, name string, size int, configure func(*Cluster) error) (*Cluster, error) {
	if size < 1 {
		return nil, fmt.Errorf("start %s: a cluster needs at least one node, not %d", name, size)
	}
	dir, err := os.MkdirTemp("", "dmutex-"+name+"-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err = configure(c); err == nil {
		err = c.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", name, err), c.Close())
	}
	return c, nil
}

// Addrs returns each node's host and port for clients. They stay the same across restarts.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.nodes))
	for i, n := range c.nodes {
		addrs[i] = n.addr
	}
	return addrs
}

// DataDir returns the folder in which a node keeps its data.
func (c *Cluster) DataDir(i int) string { return c.path("node%d", i) }

// Kill ends a node with SIGKILL, and returns when it has gone. Its data stays.
func (c *Cluster) Kill(i int) {
	if n := c.nodes[i]; n.process != nil {
		n.process.kill()
		n.process = nil
	}
}

// Pause freezes a running node. Its connections stay open, and nothing answers on them.
func (c *Cluster) Pause(i int) { c.nodes[i].process.pause() }

// Resume undoes Pause.
func (c *Cluster) Resume(i int) { c.nodes[i].process.resume() }

// Restart starts every killed node, and waits until each of them serves.
func (c *Cluster) Restart(ctx context.Context) error {
	var started []int
	for i, n := range c.nodes {
		if n.process != nil {
			continue
		}
		process, err := c.spawn(c.logPath(i), n.command)
		if err != nil {
			return err
		}
		n.process, started = process, append(started, i)
	}
	for _, i := range started {
		n := c.nodes[i]
		err := poll(ctx, func() bool { return n.process.hasExited() || c.roleOf(ctx, n) != unavailable })
		if err == nil && n.process.hasExited() {
			err = errors.New("it exited")
		}
		if err != nil {
			return fmt.Errorf("node %d does not serve: %w; its log ends:\n%s", i, err, tail(c.logPath(i)))
		}
	}
	return nil
}

// Leader waits until a node says that it leads, and returns it. A single server is its own leader.
func (c *Cluster) Leader(ctx context.Context) (i int, err error) {
	err = poll(ctx, func() bool {
		i = slices.IndexFunc(c.nodes, func(n *node) bool { return n.process != nil && c.roleOf(ctx, n) == leader })
		return i >= 0
	})
	if err != nil {
		return 0, fmt.Errorf("no node leads: %w", err)
	}
	return i, nil
}

// Close ends every node and removes the data. It is safe to repeat.
func (c *Cluster) Close() error {
	for i := range c.nodes {
		c.Kill(i)
	}
	return os.RemoveAll(c.dir)
}

func (c *Cluster) roleOf(ctx context.Context, n *node) role {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return c.probe(ctx, n.addr)
}

func (c *Cluster) path(format string, args ...any) string {
	return filepath.Join(c.dir, fmt.Sprintf(format, args...))
}

func (c *Cluster) logPath(i int) string { return c.path("node%d.log", i) }

// freePorts picks ports below the range that Linux gives to outgoing connections, so that none of those takes the port
// of a node while it is down. For the same reason it keeps above package chaos's ports and below the command's tests'.
func (c *Cluster) freePorts(n int) ([]int, error) {
	first := len(c.ports)
	for failures := 0; len(c.ports) < first+n; {
		port := 15000 + rand.IntN(5000)
		listener, err := net.Listen("tcp", address(port))
		if err != nil {
			if failures++; failures == 100 {
				return nil, fmt.Errorf("find a free port: %w", err)
			}
			continue
		}
		_ = listener.Close() // it has accepted nothing
		if !slices.Contains(c.ports, port) {
			c.ports = append(c.ports, port)
		}
	}
	return c.ports[first:], nil
}

func address(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func poll(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !done() {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func tail(path string) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-2000):])
}
