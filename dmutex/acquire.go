package dmutex

import (
	"context"
	"fmt"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
)

// maxSpareWakers bounds the channels that a node keeps from callers that have waited.
const maxSpareWakers = 256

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
	if err := checkName(name); err != nil {
		return nil, err
	}
	if n.config.Witness {
		return nil, errWitness
	}
	for {
		if hold, err := n.request(ctx, name, options); hold != nil || err != nil {
			return hold, err
		}
	}
}

// request makes one request. It returns neither a hold nor an error if the hold was lost before the caller saw it.
func (n *Node) request(ctx context.Context, name string, options engine.Options) (*Hold, error) {
	h := &Hold{node: n}
	h.request.Owner = h
	ended := ctx.Err() // never under the lock, which the Err of a hold's context takes
	now := n.lock()
	defer n.unlock()

	if ended == nil {
		n.member.Acquire(now, &h.request, name, options)
		if h.request.State() == engine.Waiting {
			now, ended = n.wait(ctx, h)
		}
		if ended != nil || h.lost {
			h.request.WaiveMinHold()
			n.member.Release(now, &h.request)
		}
	}

	switch state := h.request.State(); {
	case ended != nil && !n.closing && !n.member.Serving(now):
		return nil, fmt.Errorf("%w: %w", ended, n.noQuorum())
	case ended != nil:
		return nil, ended
	case state == engine.Held:
		return h, nil
	case state == engine.Busy:
		return nil, ErrBusy
	case state == engine.NoLease:
		return nil, n.noQuorum()
	case state == engine.Closed:
		return nil, ErrClosed
	}
	return nil, nil
}

// wait gives up the lock until the request is answered or ctx ends, and returns the time then and ctx's error.
func (n *Node) wait(ctx context.Context, h *Hold) (member.Time, error) {
	if last := len(n.wakers) - 1; last >= 0 {
		h.wake, n.wakers = n.wakers[last], n.wakers[:last]
	} else {
		h.wake = make(chan struct{}, 1)
	}
	wake, woken := h.wake, true
	n.unlock()
	if done := ctx.Done(); done == nil {
		<-wake
	} else {
		select {
		case <-wake:
		case <-done:
			woken = false
		}
	}
	ended := ctx.Err()

	now := n.lock()
	n.member.Check(now)
	if h.request.State() != engine.Waiting {
		n.waking--
		if !woken {
			<-wake
		}
	}
	if h.wake = nil; len(n.wakers) < maxSpareWakers {
		n.wakers = append(n.wakers, wake)
	}
	return now, ended
}
