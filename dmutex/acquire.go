package dmutex

import (
	"context"
	"fmt"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
)

// maxSpares bounds the holds, and the channels of callers that have waited, that a node keeps for reuse.
const maxSpares = 256

func keepSpare[T any](spares []T, spare T) []T {
	if len(spares) == maxSpares {
		return spares
	}
	return append(spares, spare)
}

// takeSpare returns the zero value if there is none.
func takeSpare[T any](spares *[]T) (spare T) {
	if last := len(*spares) - 1; last >= 0 {
		spare, (*spares)[last] = (*spares)[last], spare
		*spares = (*spares)[:last]
	}
	return spare
}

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
	ended := ctx.Err() // never under the lock, which the Err of a hold's context takes
	now := n.lock()
	defer n.unlock()
	h := takeSpare(&n.spareHolds)
	if h == nil {
		h = new(Hold)
	}
	*h = Hold{node: n, request: engine.Request{Owner: h}}

	if ended == nil {
		n.batch.noteRequest(now.Mono)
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
	if h.wake = takeSpare(&n.spareWakers); h.wake == nil {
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
		n.batch.expected--
		if !woken {
			<-wake
		}
	}
	h.wake, n.spareWakers = nil, keepSpare(n.spareWakers, wake)
	return now, ended
}
