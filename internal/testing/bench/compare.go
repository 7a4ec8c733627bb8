package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// A comparison is a run of the workloads on the systems.
type comparison struct {
	options
	servers *serverSet
	results *results
}

// An entrant is a system with its processes running.
type entrant struct {
	system
	*group
}

func compare(ctx context.Context, o options) (_ *results, err error) {
	servers, err := startServers(ctx, o.systems)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, servers.close()) }()
	c := comparison{options: o, servers: servers, results: newResults()}
	if len(o.workloads) > 0 || o.idle {
		err = c.measureSteadyState(ctx)
	}
	if err == nil && o.failover {
		err = c.measureFailover(ctx)
	}
	if err == nil && o.bystander {
		err = c.measureBystanders(ctx)
	}
	return c.results, err
}

func (c *comparison) measureSteadyState(ctx context.Context) error {
	log.Print("starting the clients")
	var entrants []*entrant
	for _, s := range withFloor(c.systems) {
		entrants = append(entrants, &entrant{system: s})
	}
	defer func() {
		for _, e := range entrants {
			if e.group != nil {
				e.close()
			}
		}
	}()
	if err := eachAtOnce(ctx, entrants, c.start); err != nil {
		return err
	}
	// Idleness comes first, while no collector has a workload's garbage to return.
	if c.idle {
		log.Print("idle")
		if err := eachAtOnce(ctx, entrants, c.measureIdle); err != nil {
			return err
		}
	}
	if len(c.workloads) == 0 {
		return nil
	}
	log.Print("checking exclusion and warming up")
	if err := eachAtOnce(ctx, entrants[:len(c.systems)], c.warmUp); err != nil {
		return err
	}
	for round := range c.rounds {
		log.Printf("round %d of %d", round+1, c.rounds)
		for _, w := range c.workloads {
			for _, i := range rand.Perm(len(entrants)) {
				if err := c.measure(ctx, entrants[i], w, round); err != nil {
					return fmt.Errorf("%s, %s: %w", entrants[i].label, w.name, err)
				}
			}
		}
	}
	return eachAtOnce(ctx, entrants, checkLeases)
}

func (c *comparison) start(ctx context.Context, e *entrant) (err error) {
	size := groupSize
	if e.isRoundTrip() {
		size = 2
	}
	e.group, err = startGroup(ctx, c.servers.specOf(e.system), size)
	return err
}

func (c *comparison) measureIdle(ctx context.Context, e *entrant) error {
	if !e.isOurs() {
		return nil
	}
	rates, err := e.idle(ctx, c.idleWindow)
	var busiest float64
	for _, r := range rates {
		busiest = max(busiest, r.cpuSeconds)
	}
	c.results.add(e.system, idleCPU, 100*busiest)
	return err
}

func (c *comparison) warmUp(ctx context.Context, e *entrant) error {
	if _, err := e.run(ctx, exclusion, 300*time.Millisecond, ""); err != nil || c.quick || e.jit == 0 {
		return err
	}
	// Between them, these two reach all of a server's code that the others do.
	if _, err := e.run(ctx, many, e.jit*3/4, ""); err != nil {
		return err
	}
	_, err := e.run(ctx, contended, e.jit/4, "")
	return err
}

func (c *comparison) measure(ctx context.Context, e *entrant, w workload, round int) error {
	switch {
	case e.name == relay.name && w.metric == contended.metric:
		w.everywhere, w.figure = false, func(t []Tally) float64 { return groupSize * cycleRate(t) }
	case e.isRoundTrip() && w.metric == cold.metric:
	case e.system.spec.Driver == kindFloor:
		return nil
	}
	var profile string
	if c.profileDir != "" && e.isOurs() {
		profile = filepath.Join(c.profileDir, fmt.Sprintf("%s-%s-round%d", e.name, w.name, round+1))
	}
	tallies, err := e.run(ctx, w, c.duration, profile)
	if err != nil {
		return err
	}
	c.results.add(e.system, w.metric, w.figure(tallies))
	if w.metric == contended.metric && w.everywhere {
		for i := range tallies {
			c.results.add(e.system, shareOf(i), handOffShare(tallies, i))
		}
	}
	return nil
}

func checkLeases(ctx context.Context, e *entrant) (err error) {
	if e.isOurs() {
		_, err = e.usage(ctx)
	}
	return err
}

func eachAtOnce(ctx context.Context, entrants []*entrant, do func(context.Context, *entrant) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for _, e := range entrants {
		all.Go(func() error {
			if err := do(ctx, e); err != nil {
				return fmt.Errorf("%s: %w", e.label, err)
			}
			return nil
		})
	}
	return all.Wait()
}
