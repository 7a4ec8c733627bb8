package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// neverAfter is how long a waiter is given before its lock counts as never freed.
const neverAfter = 3 * lease

// measureFailover runs all systems and both faults at once, as a trial is nearly all waiting.
func (c *comparison) measureFailover(ctx context.Context) error {
	log.Print("failover")
	all, ctx := errgroup.WithContext(ctx)
	for _, s := range c.systems {
		for fault, signal := range map[metric]syscall.Signal{killed: syscall.SIGKILL, stopped: syscall.SIGSTOP} {
			all.Go(func() error {
				for trial := range c.trials {
					// The coordinator goes first, and the faults are spread evenly over the time between renewals.
					holder := groupSize - 1 - trial%groupSize
					heldFor := lease / 3 * time.Duration(2*trial+1) / time.Duration(2*c.trials)
					seconds, err := failOver(ctx, c.servers.specOf(s), holder, heldFor, signal)
					if err != nil {
						return fmt.Errorf("%s, holder %s: %w", s.label, fault.name, err)
					}
					c.results.add(s, fault, seconds)
				}
				return nil
			})
		}
	}
	return all.Wait()
}

// failOver starts a group, signals a holder, and returns the seconds until a waiter has its lock, or +Inf.
func failOver(ctx context.Context, spec Spec, holder int, heldFor time.Duration, sig syscall.Signal) (float64, error) {
	spec.Failover = true
	g, err := startGroup(ctx, spec, groupSize)
	if err != nil {
		return 0, err
	}
	defer g.close()
	name, victim, waiter := g.spec.Group, g.processes[holder], g.processes[(holder+1)%groupSize]
	if _, err := call[time.Time](ctx, victim, "Take", name); err != nil {
		return 0, err
	}

	var faulted, granted time.Time
	bounded, cancel := context.WithTimeout(ctx, heldFor+neverAfter)
	defer cancel()
	var both errgroup.Group
	both.Go(func() error {
		if err := sleep(ctx, heldFor); err != nil {
			return err
		}
		faulted = time.Now()
		return victim.cmd.Process.Signal(sig)
	})
	both.Go(func() (err error) {
		granted, err = call[time.Time](bounded, waiter, "Take", name)
		return err
	})
	switch err := both.Wait(); {
	case errors.Is(err, context.DeadlineExceeded):
		return math.Inf(1), nil
	case err != nil:
		return 0, err
	case granted.Before(faulted):
		return 0, fmt.Errorf("%w: the waiter got the lock of a healthy holder", errOverlap)
	}
	return granted.Sub(faulted).Seconds(), nil
}
