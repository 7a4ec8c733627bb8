package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	errOverlap   = errors.New("holds overlapped")
	errLeaseLost = errors.New("a lease was lost")
)

// A group is the client processes of one system, and their board.
type group struct {
	spec      Spec
	board     *os.File
	processes []*process
	servers   *group // under Spec.Via; otherwise nil
}

// startGroup returns when every process can lock.
func startGroup(ctx context.Context, spec Spec, size int) (*group, error) {
	g, err := startUnjoined(ctx, spec, size)
	if err != nil {
		return nil, err
	}
	if _, err := callAll[None](ctx, g, "Join", always(g.addrs())); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// startUnjoined starts processes that have yet to join. Under Spec.Via, their servers are ready for them.
func startUnjoined(ctx context.Context, spec Spec, size int) (_ *group, err error) {
	g := &group{spec: spec}
	if g.board, err = newBoardFile(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			g.close()
		}
	}()
	if g.spec.Group = rand.Text(); spec.Via {
		spec.Via = false
		if g.servers, err = startGroup(ctx, spec, groupSize); err != nil {
			return nil, err
		}
		g.spec.Group = g.servers.spec.Group
	}
	for range size {
		if _, err := g.add(ctx); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// addrs returns the addresses that a process needs in order to join.
func (g *group) addrs() (addrs []string) {
	if g.servers != nil {
		return g.servers.addrs()
	}
	for _, p := range g.processes {
		addrs = append(addrs, p.addr)
	}
	return addrs
}

// withServers returns a group of all the processes, the servers last. It is only for calling them.
func (g *group) withServers() *group {
	if g.servers == nil {
		return g
	}
	return &group{processes: slices.Concat(g.processes, g.servers.processes)}
}

// add starts one more process, which has yet to join.
func (g *group) add(ctx context.Context) (*process, error) {
	spec := g.spec
	spec.Process = len(g.processes)
	p, err := startProcess(ctx, spec, g.board)
	if err == nil {
		g.processes = append(g.processes, p)
	}
	return p, err
}

func (g *group) close() {
	for _, p := range g.processes {
		p.kill()
	}
	g.board.Close()
	if g.servers != nil {
		g.servers.close()
	}
}

// run runs a workload for a time, and fails on an overlap. If profile is not empty, it begins the name of each
// process's CPU profile.
func (g *group) run(ctx context.Context, w workload, duration time.Duration, profile string) ([]Tally, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*duration+patience)
	defer cancel()
	if _, err := callAll[None](ctx, g, "Prepare", w.goroutinesOf); err != nil {
		return nil, err
	}
	start := time.Now().Add(duration / 8)
	tallies, err := callAll[Tally](ctx, g, "Run", func(i int) Job {
		job := Job{Goroutines: w.goroutinesOf(i), Names: w.names, Linger: w.linger, Start: start, Duration: duration}
		if profile != "" {
			job.Profile = fmt.Sprintf("%s-process%d.pprof", profile, i)
		}
		return job
	})
	if err != nil {
		return nil, err
	}
	if overlaps := sum(tallies, func(t Tally) float64 { return float64(t.Overlaps) }); overlaps > 0 {
		return nil, fmt.Errorf("%w %.0f times", errOverlap, overlaps)
	}
	return tallies, nil
}

// usage asks each member of dmutex what it has done, and fails if one of them has ever lost its lease.
func (g *group) usage(ctx context.Context) ([]Usage, error) {
	usages, err := callAll[Usage](ctx, g.withServers(), "Usage", always(None(false)))
	if err != nil {
		return nil, err
	}
	for i, u := range usages {
		if u.Lapses > 0 || u.Lost > 0 {
			return nil, fmt.Errorf("%w: process %d has %d lapses and %d lost holds", errLeaseLost, i, u.Lapses, u.Lost)
		}
	}
	return usages, nil
}

// idleRates are what a member does in a second when nobody locks.
type idleRates struct{ cpuSeconds, packets, storeCalls, recordsRead float64 }

// idle lets a group of dmutex settle, and then watches it for a time.
func (g *group) idle(ctx context.Context, window time.Duration) ([]idleRates, error) {
	if err := sleep(ctx, window/4); err != nil {
		return nil, err
	}
	before, err := g.usage(ctx)
	if err != nil {
		return nil, err
	}
	if err := sleep(ctx, window); err != nil {
		return nil, err
	}
	after, err := g.usage(ctx)
	rates := make([]idleRates, len(after))
	for i, a := range after {
		b := before[i]
		seconds := a.At.Sub(b.At).Seconds()
		rates[i] = idleRates{
			cpuSeconds:  (a.CPU - b.CPU).Seconds() / seconds,
			packets:     float64(a.Packets-b.Packets) / seconds,
			storeCalls:  float64(a.StoreCalls-b.StoreCalls) / seconds,
			recordsRead: float64(a.RecordsRead-b.RecordsRead) / seconds,
		}
	}
	return rates, err
}

// callAll calls a method in every process at once.
func callAll[Reply, Arg any](ctx context.Context, g *group, method string, arg func(int) Arg) ([]Reply, error) {
	replies := make([]Reply, len(g.processes))
	calls, ctx := errgroup.WithContext(ctx)
	for i, p := range g.processes {
		calls.Go(func() (err error) {
			if replies[i], err = call[Reply](ctx, p, method, arg(i)); err != nil {
				return fmt.Errorf("process %d: %w", i, err)
			}
			return nil
		})
	}
	return replies, calls.Wait()
}

func always[T any](value T) func(int) T { return func(int) T { return value } }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
