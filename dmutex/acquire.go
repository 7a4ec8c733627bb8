package dmutex

import (
	"context"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// Acquire takes a lock, which the caller must Release. It waits through outages.
//
// The context bounds the wait, not the hold, and one that has ended gets no hold. The error then matches ctx.Err(),
// and also ErrNoQuorum if the node had no lease.
func (n *Node) Acquire(ctx context.Context, name string, opts ...Option) (*Hold, error) {
	options, err := applyOptions(name, opts)
	if err != nil {
		return nil, err
	}
	return n.acquire(ctx, name, options)
}

func (n *Node) acquire(ctx context.Context, name string, options engine.Options) (*Hold, error) {
	if err := n.checkCall(name); err != nil {
		return nil, err
	}
	hold, err := n.driver.Acquire(ctx, name, &options)
	return (*Hold)(hold), err
}

// checkCall returns why no call about a name can succeed on this node, or nil.
func (n *Node) checkCall(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if n.witness {
		return errWitness
	}
	return nil
}
