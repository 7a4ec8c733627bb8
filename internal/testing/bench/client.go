package main

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"os"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

const (
	clientArgument = "client-process" // makes this program a client
	boardFD        = 3
)

// None stands for an argument or a reply that net/rpc demands and a call does not need.
type None = bool

// A Client is what a client process offers to the benchmark, which calls it through standard input and output.
type Client struct {
	runner  runner
	crowd   []*dmutex.Node // see Gather
	profile *os.File       // see StartProfile
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func isClient() bool { return len(os.Args) == 2 && os.Args[1] == clientArgument }

func serveClient() (err error) {
	var c Client
	if c.runner.board, err = mapBoard(boardFD); err != nil {
		return err
	}
	if err := rpc.Register(&c); err != nil {
		return err
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// Open makes the driver, and returns the address at which it listens, if it does.
func (c *Client) Open(spec Spec, addr *string) error {
	d, err := drivers[spec.Driver](spec)
	if err != nil {
		return err
	}
	c.runner.driver, c.runner.process = d, spec.Process
	if m, ok := d.(meshed); ok {
		*addr = m.addr()
	}
	return nil
}

// Join connects a meshed driver to the others.
func (c *Client) Join(addrs []string, _ *None) error {
	if m, ok := c.runner.driver.(meshed); ok {
		return m.join(context.Background(), addrs)
	}
	return nil
}

// Prepare opens the sessions that a job with so many goroutines needs.
func (c *Client) Prepare(goroutines int, _ *None) error { return c.runner.openSessions(goroutines) }

// Run runs a prepared job.
func (c *Client) Run(job Job, tally *Tally) (err error) {
	if job.Profile != "" {
		if err := c.StartProfile(job.Profile, nil); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.StopProfile(false, nil)) }()
	}
	*tally, err = c.runner.run(job)
	return err
}

// StartProfile begins to write a CPU profile to a file.
func (c *Client) StartProfile(path string, _ *None) (err error) {
	if c.profile, err = os.Create(path); err != nil {
		return err
	}
	return pprof.StartCPUProfile(c.profile)
}

// StopProfile completes the profile that StartProfile began.
func (c *Client) StopProfile(_ None, _ *None) error {
	pprof.StopCPUProfile()
	return c.profile.Close()
}

// Take locks a name for good.
func (c *Client) Take(name string, granted *time.Time) error {
	if err := c.runner.openSessions(1); err != nil {
		return err
	}
	err := c.runner.sessions[0](name).lock()
	*granted = time.Now()
	return err
}

// Usage is what a member of dmutex has done so far.
type Usage struct {
	dmutex.Stats
	At                               time.Time
	CPU                              time.Duration
	Packets, StoreCalls, RecordsRead int64
}

// Usage is for members of dmutex only, as are the calls below.
func (c *Client) Usage(_ None, usage *Usage) error {
	var self syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &self)
	m := c.member()
	*usage = Usage{
		Stats: m.node.Stats(), At: time.Now(), CPU: time.Duration(self.Utime.Nano() + self.Stime.Nano()),
		Packets: m.packets.Load(), StoreCalls: m.storeCalls.Load(), RecordsRead: m.recordsRead.Load(),
	}
	return err
}

// Leave closes the node.
func (c *Client) Leave(_ None, began *time.Time) error {
	*began = time.Now()
	return c.member().node.Close()
}

// LockAmong waits for a view of so many members, and then locks and unlocks a new name.
func (c *Client) LockAmong(members int, granted *time.Time) error {
	node := c.member().node
	for node.Stats().Members != members {
		time.Sleep(100 * time.Microsecond)
	}
	return node.Do(context.Background(), c.runner.newName(), func(context.Context, dmutex.Token) error {
		*granted = time.Now()
		return nil
	})
}

func (c *Client) member() *member { return c.runner.driver.(*member) }
