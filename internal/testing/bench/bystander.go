package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// askInterval is how often a bystander asks for a new name. Much more often would overload a ZooKeeper that is still cold.
const askInterval = 25 * time.Millisecond

// hasOneInCharge reports whether the system has a coordinator or a leader, and carries on without it.
func (s system) hasOneInCharge() bool {
	if s.isOurs() {
		return s.spec.Algorithm == dmutex.Centralized
	}
	return s.spec.Driver == kindEtcd || s.spec.Driver == kindZooKeeper
}

// measureBystanders runs all systems and both faults at once, as a trial is nearly all waiting.
func (c *comparison) measureBystanders(ctx context.Context) error {
	log.Print("bystander")
	all, ctx := errgroup.WithContext(ctx)
	for _, s := range c.systems {
		if !s.hasOneInCharge() {
			continue
		}
		for _, fault := range []metric{clientKilled, leaderKilled} {
			all.Go(func() error {
				if err := c.runBystanderTrials(ctx, s, fault); err != nil {
					return fmt.Errorf("%s, %s: %w", s.label, fault.name, err)
				}
				return nil
			})
		}
	}
	return all.Wait()
}

func (c *comparison) runBystanderTrials(ctx context.Context, s system, fault metric) (err error) {
	spec := c.servers.specOf(s)
	var cluster *servers.Cluster // of its own, if its leader is to be killed
	if !s.isOurs() && fault == leaderKilled {
		if cluster, err = clusterStarters[spec.Server](ctx, 3); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, cluster.Close()) }()
		spec.Servers = cluster.Addrs()
	}
	for range c.trials {
		longest, err := standBy(ctx, spec, fault, cluster)
		if err != nil {
			return err
		}
		c.results.add(s, fault, longest.Seconds())
	}
	return nil
}

// standBy starts a group, kills the leader of the cluster or else a process, and returns the others' longest wait.
func standBy(ctx context.Context, spec Spec, fault metric, cluster *servers.Cluster) (longest time.Duration, err error) {
	g, err := startGroup(ctx, spec, groupSize)
	if err != nil {
		return 0, err
	}
	defer g.close()
	victim := g.processes[0]
	if fault == leaderKilled {
		all := g.withServers().processes
		victim = all[len(all)-1] // the coordinator of dmutex
	}
	if _, err := call[time.Time](ctx, victim, "Take", g.spec.Group); err != nil {
		return 0, err
	}
	kill, bystanders := victim.kill, &group{processes: slices.Clone(g.processes)}
	if cluster == nil {
		bystanders.processes = slices.DeleteFunc(bystanders.processes, func(p *process) bool { return p == victim })
	} else {
		leader, err := cluster.Leader(ctx)
		if err != nil {
			return 0, err
		}
		kill = func() { cluster.Kill(leader) }
		defer func() { err = errors.Join(err, cluster.Restart(ctx)) }()
	}

	// By then the coordinator that the priorities ask for is in office and has a deputy, and the servers are warm.
	killAt := time.Now().Add(3*lease/2 + rand.N(lease/5))
	var waits []time.Duration
	var both errgroup.Group
	both.Go(func() error {
		defer kill()
		return sleep(ctx, time.Until(killAt))
	})
	both.Go(func() (err error) {
		waits, err = callAll[time.Duration](ctx, bystanders, "StandBy", always(Window{killAt, killAt.Add(3 * lease / 2)}))
		return err
	})
	if err := both.Wait(); err != nil {
		return 0, err
	}
	return slices.Max(waits), nil
}

// A Window is the time in which a bystander's waits count.
type Window struct{ From, Until time.Time }

// StandBy asks for a new name at every askInterval, without waiting for earlier answers, until a request from after the
// window is granted. It returns the longest wait in the window. A request counts as served once it or a later one is
// granted, so a system is not charged for the time that its client takes to give up on a request that was lost.
func (c *Client) StandBy(window Window, longest *time.Duration) error {
	if err := c.runner.openSessions(1); err != nil {
		return err
	}
	open, prefix := c.runner.sessions[0], "free-"+strconv.Itoa(os.Getpid())
	var requests requestLog
	for ; requests.lastServed().Before(window.Until); time.Sleep(askInterval) {
		m, index := open(prefix+c.runner.newName()), requests.ask(time.Now())
		go func() {
			// Either call may fail while a server is down, and a later request then serves in this one's place.
			if m.lock() == nil {
				requests.grant(index, time.Now())
				_ = m.unlock()
			}
		}()
	}
	*longest = requests.longestWait(window)
	return nil
}

// A requestLog records when each request was made and served. It is safe for concurrent use.
type requestLog struct {
	mu     sync.Mutex
	asked  []time.Time
	served []time.Time // of the first requests, in the same order
}

func (l *requestLog) ask(now time.Time) (index int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asked = append(l.asked, now)
	return len(l.asked) - 1
}

// grant serves a request, and every earlier one that still waits.
func (l *requestLog) grant(index int, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.served) <= index {
		l.served = append(l.served, now)
	}
}

// lastServed returns when the latest request that has been served was made.
func (l *requestLog) lastServed() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.served) == 0 {
		return time.Time{}
	}
	return l.asked[len(l.served)-1]
}

func (l *requestLog) longestWait(window Window) (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, served := range l.served {
		if served.After(window.From) && l.asked[i].Before(window.Until) {
			longest = max(longest, served.Sub(l.asked[i]))
		}
	}
	return longest
}
