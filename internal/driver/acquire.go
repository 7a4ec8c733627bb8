package driver

import (
	"context"
	"fmt"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
)

// maxSpares bounds the holds, and the channels of callers that have waited, that are kept for reuse.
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

// Acquire takes a lock, whose name and options the caller has checked. A context that has ended gets no hold.
func (d *Driver) Acquire(ctx context.Context, name string, options *engine.Options) (*Hold, error) {
	if d.config.OnEvent != nil {
		return d.acquireObserved(ctx, name, options)
	}
	return d.acquire(ctx, name, options)
}

func (d *Driver) acquire(ctx context.Context, name string, options *engine.Options) (*Hold, error) {
	for {
		switch hold, why, err := d.request(ctx, name, options); {
		case why != nil && err != nil:
			return nil, fmt.Errorf("%w: %w", err, d.noQuorum(why))
		case why != nil:
			return nil, d.noQuorum(why)
		case hold != nil && !hold.waited:
			d.borrowing.recall()
			return hold, nil
		case hold != nil || err != nil:
			return hold, err
		}
	}
}

// request makes one request. If that fails while the member has no lease, it returns the obstacle, and also ctx's error
// if ctx has ended. It returns nothing at all if the hold was lost before the caller could have it, unless by its own
// MaxHold, which might end every further hold as quickly.
func (d *Driver) request(ctx context.Context, name string, options *engine.Options) (*Hold, *obstacle, error) {
	ended := ctx.Err() // ctx may be the user's own, so it is never called under the mutex
	now := d.beginEvent()
	defer d.endEvent()
	h := takeSpare(&d.spareHolds)
	if h == nil {
		h = new(Hold)
	}
	h.holdState = holdState{}
	h.request.Owner = h

	if ended == nil {
		d.pacer.NoteRequest(now.Mono)
		d.member.Acquire(now, &h.request, name, *options)
		if h.request.State() == engine.Waiting {
			now, ended = d.wait(ctx, h)
		}
		if ended != nil || h.lease != nil && (h.lease.over() || h.Revoked() && !h.outlivedMaxHold()) {
			h.request.WaiveMinHold()
			d.member.Release(now, &h.request)
		}
	}

	switch state := h.request.State(); {
	case ended != nil && !d.closing && !d.member.Serving(now):
		return nil, d.readObstacle(), ended
	case ended != nil:
		return nil, nil, ended
	case state == engine.Held:
		h.reportable = true
		return h, nil, nil
	case state == engine.Revoked:
		h.reportRevocation()
		return h, nil, nil
	case state == engine.Busy:
		return nil, nil, ErrBusy
	case state == engine.NoLease:
		return nil, d.readObstacle(), nil
	case state == engine.Closed:
		return nil, nil, ErrClosed
	}
	return nil, nil, nil
}

// wait ends the event, waits until the request is answered or ctx ends, and begins another event. It returns the time of
// that one, and ctx's error.
func (d *Driver) wait(ctx context.Context, h *Hold) (member.Time, error) {
	if h.wake = takeSpare(&d.spareWakers); h.wake == nil {
		h.wake = make(chan struct{}, 1)
	}
	h.waited = true
	wake, woken := h.wake, true
	borrow := d.borrowing.beginWait(d.now.Mono)
	d.endEvent()
	d.borrowing.read(borrow)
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

	now := d.beginEvent()
	d.borrowing.endWait(now.Mono)
	d.member.Check(now)
	if h.request.State() != engine.Waiting {
		d.pacer.CallerArrived()
		if !woken {
			<-wake
		}
	}
	h.wake, d.spareWakers = nil, keepSpare(d.spareWakers, wake)
	return now, ended
}
