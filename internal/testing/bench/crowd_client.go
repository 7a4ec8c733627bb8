package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// A Gathering is one process's part of a crowd.
type Gathering struct {
	Via     []string
	Clients int
}

// Gather adds clients to this process's crowd, all at once, and returns when the last has joined.
func (c *Client) Gather(g Gathering, took *time.Duration) error {
	spec, began := c.member().spec, time.Now()
	nodes := make([]*dmutex.Node, g.Clients)
	var joins errgroup.Group
	for i := range nodes {
		joins.Go(func() error {
			tcp, err := transport.DialTCP(transport.TCPConfig{Secret: spec.Secret})
			if err == nil {
				nodes[i], err = dmutex.Join(context.Background(), dmutex.Config{Group: spec.Group, Transport: tcp, Via: g.Via})
			}
			return err
		})
	}
	if err := joins.Wait(); err != nil {
		return err
	}
	c.crowd, *took = append(c.crowd, nodes...), time.Since(began)
	return nil
}

// Count has each client of the crowd add to a shared counter, so many times, and returns the counter when they have.
func (c *Client) Count(turns int, count *int) error {
	counter := &c.runner.board[0]
	increment := func(context.Context, dmutex.Token) error { //nolint:unparam // Do takes this signature
		before := counter.Load()
		runtime.Gosched() // so that a second holder would undo this step
		counter.Store(before + 1)
		return nil
	}
	var clients errgroup.Group
	for _, node := range c.crowd {
		clients.Go(func() (err error) {
			for turn := 0; turn < turns && err == nil; turn++ {
				err = node.Do(context.Background(), "counter", increment)
			}
			return err
		})
	}
	err := clients.Wait()
	*count = int(counter.Load())
	return err
}

// CheckCrowd fails if a client of the crowd has ever lost its lease.
func (c *Client) CheckCrowd(_ None, _ *None) error {
	if lapses := sum(c.crowd, func(n *dmutex.Node) float64 { return float64(n.Stats().Lapses) }); lapses > 0 {
		return fmt.Errorf("%w: its %d clients have %.0f lapses", errLeaseLost, len(c.crowd), lapses)
	}
	return nil
}

// Memory returns the size of the live heap and the stacks.
func (c *Client) Memory(_ None, bytes *uint64) error { //nolint:unparam // net/rpc needs this signature
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	*bytes = stats.HeapAlloc + stats.StackInuse
	return nil
}
