package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/transport"
)

const (
	// However short --wait is, a group gets this many leases to start afresh or to get over a dead member.
	graceLeases = 3

	rejectionCheckInterval = 200 * time.Millisecond

	unreachedFormat = "could not reach the group for %q, and gave up: "
)

// acquire joins and locks. If it has joined, it returns the node even with an error.
func (r *runner) acquire(ctx context.Context) (*dmutex.Node, *dmutex.Hold, error) {
	ctx, abandon := context.WithCancelCause(ctx)
	var joined atomic.Pointer[dmutex.Node]
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer abandon(nil)
	watcher.Go(func() { abandon(r.awaitRejection(ctx, &joined)) })

	joining, cancel := r.withinWait(ctx, max(r.waitLeft(), graceLeases*r.config.Lease))
	defer cancel()
	node, err := dmutex.Join(joining, r.joinConfig())
	switch {
	case errors.Is(err, relay.ErrFull):
		return nil, nil, exit{exitTimedOut, fmt.Errorf(unreachedFormat+"%w", r.name, relay.ErrFull)}
	case err != nil && joining.Err() == nil && !errors.Is(err, dmutex.ErrNoQuorum):
		return nil, nil, exit{exitUsage, err} // otherwise Join gives up by itself only over settings
	case err != nil:
		return nil, nil, r.explainFailure(ctx, err)
	}
	r.config.Lease = leaseOf(node)
	joined.Store(node)

	hold, err := r.lock(ctx, node)
	if errors.Is(err, dmutex.ErrBusy) {
		err = fmt.Errorf("gave up on %q, which is in use%s", r.name, r.describeHolders(ctx, node))
		return node, nil, exit{exitTimedOut, err}
	}
	if err != nil {
		return node, nil, r.explainFailure(ctx, err)
	}
	return node, hold, nil
}

func (r *runner) lock(ctx context.Context, node *dmutex.Node) (*dmutex.Hold, error) {
	options := []dmutex.Option{dmutex.Note(r.note)}
	if r.shared {
		options = append(options, dmutex.Shared())
	}
	left := r.waitLeft()
	if r.hasWait {
		options = append(options, dmutex.MaxWait(left))
	}
	ctx, cancel := r.withinWait(ctx, max(left, left+graceLeases*r.config.Lease)) // the sum may overflow
	var announcer sync.WaitGroup
	defer announcer.Wait()
	defer cancel()
	announcer.Go(func() { r.announceWait(ctx, node) })
	if r.limit > 0 {
		return node.Semaphore(r.name, r.limit).Acquire(ctx, options...)
	}
	return node.Acquire(ctx, r.name, options...)
}

func (r *runner) waitLeft() time.Duration { return max(r.wait-time.Since(r.began), 0) }

// withinWait applies the timeout only if --wait was given.
func (r *runner) withinWait(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if !r.hasWait {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// awaitRejection returns the reason as soon as waiting has become pointless, or nil when ctx ends. The library would go
// on waiting, which suits a service but leaves cron with a pile of processes.
func (r *runner) awaitRejection(ctx context.Context, joined *atomic.Pointer[dmutex.Node]) error {
	for ticks := time.Tick(rejectionCheckInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		node := joined.Load()
		if node != nil && node.Err() == nil {
			continue
		}
		if err := r.refusal(node != nil); err != nil {
			return exit{exitUsage, err}
		}
		if err := r.mismatch(node); err != nil {
			return exit{exitUsage, err}
		}
	}
}

// refusal returns an error if the group refuses this process, whichever of its lists of voters is in force.
func (r *runner) refusal(hasJoined bool) error {
	if len(r.config.Via) > 0 {
		if !hasJoined {
			return nil // a client's Join finds that out by itself
		}
		return r.refusalAtVia()
	}
	if former := r.config.FormerVoters; len(former) > 0 && r.refusalByMajority(former) == nil {
		return nil
	}
	return r.refusalByMajority(r.config.Voters)
}

// refusalByMajority returns an error if a setting keeps this process from talking to a majority of voters. A minority
// may be the ones that are misconfigured, and the group works without them.
func (r *runner) refusalByMajority(voters []string) error {
	var refusals []error
	for _, voter := range voters {
		if err := r.tcp.Unreachable(voter); errors.Is(err, transport.ErrMisconfigured) {
			refusals = append(refusals, fmt.Errorf("voter %s: %w", voter, err))
		}
	}
	if 2*len(refusals) <= len(voters) {
		return nil
	}
	return fmt.Errorf("cannot join the group, and waiting would not help: %w", refusals[0])
}

// mismatch returns an error if the group was restarted with other settings after node had joined it. Node may be nil.
func (r *runner) mismatch(node *dmutex.Node) error {
	if node == nil {
		return nil
	}
	// With a context that has ended, Acquire requests nothing, and says why the node has no lease.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := node.Acquire(ended, r.name); errors.Is(err, dmutex.ErrMismatch) {
		return fmt.Errorf("the group has changed, and waiting would not help: %w", obstacleIn(err))
	}
	return nil
}

// explainFailure words the error of a Join or an Acquire that got no answer before its context, a child of ctx, ended.
func (r *runner) explainFailure(ctx context.Context, err error) error {
	if rejection := context.Cause(ctx); rejection != nil {
		return rejection
	}
	if errors.Is(err, dmutex.ErrNoQuorum) {
		return exit{exitTimedOut, fmt.Errorf(unreachedFormat+"no quorum: %w", r.name, obstacleIn(err))}
	}
	return exit{exitTimedOut, fmt.Errorf(unreachedFormat+"a member does not answer, and `dmutex status` shows which", r.name)}
}

// obstacleIn returns the reason for ErrNoQuorum, which the library wraps last, after the context's error and
// ErrNoQuorum itself. Those two mean nothing to a user of the command.
func obstacleIn(err error) error {
	var wrapper interface{ Unwrap() []error }
	for errors.Is(err, dmutex.ErrNoQuorum) && errors.As(err, &wrapper) {
		causes := wrapper.Unwrap()
		err = causes[len(causes)-1]
	}
	return err
}
