package gocron

import (
	"context"
	"fmt"

	"github.com/go-co-op/gocron/v2"

	"github.com/godmutex/go-dmutex/dmutex"
)

const leaderLock = "gocron/leader"

// An Elector is a [gocron.Elector]. The first replica of the group that has a job due becomes the leader, and runs every
// job until it resigns, shuts down or loses its lease. So all replicas need the same jobs.
//
// If the leader dies, ticks are missed for about a lease. When the leader changes, a tick that has passed on one replica's
// clock and not on the other's may be missed or repeated.
type Elector struct {
	node   *dmutex.Node
	config Config

	// hold has one element whenever no method is using it: the latest hold of leaderLock, or nil. Jobs that are due
	// together must take turns, or one would find the lock in use by another and be skipped on the leader itself.
	hold chan *dmutex.Hold
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector returns an Elector that uses the lock "gocron/leader". It starts no goroutine.
func NewElector(node *dmutex.Node, cfg Config) (*Elector, error) {
	cfg, err := cfg.normalized(node)
	if err != nil {
		return nil, err
	}
	e := &Elector{node: node, config: cfg, hold: make(chan *dmutex.Hold, 1)}
	e.hold <- nil
	return e, nil
}

// IsLeader implements [gocron.Elector]. The leader asks nobody. Any other replica tries to become the leader, and its
// error matches dmutex.ErrBusy if there is one.
func (e *Elector) IsLeader(ctx context.Context) error {
	ctx, cancel := e.config.withPatience(ctx) // before the wait for a turn, which counts too
	defer cancel()
	hold := <-e.hold
	defer func() { e.hold <- hold }()
	if hold != nil {
		if hold.Context().Err() == nil {
			return nil
		}
		_ = hold.Release() // a lost hold would keep out the try
	}

	hold, err := e.node.Acquire(ctx, leaderLock, dmutex.MaxWait(0))
	if err != nil {
		return fmt.Errorf("become the leader: %w", err)
	}
	// The node's Shutdown waits for this, and after a loss the other replicas do.
	context.AfterFunc(hold.Context(), func() { _ = hold.Release() })
	return nil
}

// Resign lets another replica lead. Call it after stopping the scheduler, if the node is to go on running.
func (e *Elector) Resign() {
	if hold := <-e.hold; hold != nil {
		_ = hold.Release() // the node reports a loss itself
	}
	e.hold <- nil
}
