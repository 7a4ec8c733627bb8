package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
)

const (
	quietWait     = 200 * time.Millisecond // a shorter wait is not worth a line
	statusTimeout = 500 * time.Millisecond
	maxNamed      = 3 // holders in that line

	// However short --wait is, a group gets this many leases to start afresh or to get over a dead member.
	graceLeases = 3
)

// acquire joins and locks. If it has joined, it returns the node even with an error.
func (r *runner) acquire(ctx context.Context) (*dmutex.Node, *dmutex.Hold, error) {
	deadline, grace := time.Now().Add(r.wait), graceLeases*r.config.Lease
	joining, cancel := r.within(ctx, max(r.wait, grace))
	defer cancel()
	node, err := r.join(joining)
	if err != nil {
		return nil, nil, err
	}

	var options []dmutex.Option
	if r.shared {
		options = append(options, dmutex.Shared())
	}
	left := max(time.Until(deadline), 0)
	if r.limited {
		options = append(options, dmutex.MaxWait(left))
	}
	waiting, stop := r.within(ctx, max(left, left+grace)) // the sum may overflow
	var announcer sync.WaitGroup
	announcer.Go(func() { r.announce(waiting, node) })
	hold, err := node.Acquire(waiting, r.name, options...)
	stop()
	announcer.Wait()

	switch {
	case errors.Is(err, dmutex.ErrBusy):
		return node, nil, exit{exitTimedOut, fmt.Errorf("gave up on %q, which is in use%s", r.name, r.holders(ctx, node))}
	case err != nil:
		return node, nil, exit{exitTimedOut, fmt.Errorf("gave up on %q: %s", r.name, inFlagTerms(err.Error()))}
	}
	return node, hold, nil
}

// within applies a timeout if there is a --wait.
func (r *runner) within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if !r.limited {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// announce says whom the runner waits for, as soon as that is known.
func (r *runner) announce(ctx context.Context, node *dmutex.Node) {
	for delay := quietWait; ; delay = min(2*delay, time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		holders := r.holders(ctx, node)
		if ctx.Err() == nil && (holders != "" || delay == quietWait) {
			say("waiting for %q%s", r.name, holders)
		}
		if holders != "" {
			return
		}
	}
}

// holders returns a clause such as ", held by web-1 (10.0.0.1:7000) for 3.2s", or "" if no holder is known.
func (r *runner) holders(ctx context.Context, node *dmutex.Node) string {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	group, _ := node.Status(ctx) // what there is will do
	at := slices.IndexFunc(group.Locks, func(l dmutex.LockStatus) bool { return l.Name == r.name })
	if at < 0 {
		return ""
	}
	names := map[string]string{}
	for _, m := range group.Members {
		names[m.Addr] = m.Name
	}
	var holders []string
	for _, h := range group.Locks[at].Holders {
		if h.Addr != node.Addr() {
			holders = append(holders, fmt.Sprintf("%s (%s) for %s", status.Text(names[h.Addr]), h.Addr, status.Age(h.Age)))
		}
	}
	if len(holders) == 0 {
		return ""
	}
	if more := len(holders) - maxNamed; more > 0 {
		holders = append(holders[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return ", held by " + strings.Join(holders, ", ")
}
