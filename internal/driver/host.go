package driver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

var errNotRenewed = errors.New("the lease was not renewed in time")

// A memberHost is a Driver as its member sees it. Its methods run under the mutex.
type memberHost Driver

func (h *memberHost) Send(to string, channel wire.Channel, packet []byte) {
	h.outbox.Add(to, channel, packet)
}

func (h *memberHost) Call(call storecall.Call) { go (*Driver)(h).callStore(call) }

func (h *memberHost) QueueDelay() time.Duration { return h.pacer.QueueDelay(h.now.Mono) }

func (h *memberHost) Answered(r *engine.Request) {
	hold := r.Owner.(*Hold)
	if r.State() == engine.Held {
		if h.lease == nil {
			(*Driver)(h).beginLease()
		}
		hold.lease, hold.slot = h.lease, uint16(r.Slot())
	}
	if hold.wake != nil {
		h.pacer.ExpectCaller()
		h.borrowing.answered.Store(true)
		hold.wake <- struct{}{}
	}
}

func (h *memberHost) Lapsed(cause error) {
	l := h.lease
	if l == nil {
		return
	}
	if starved := (*Driver)(h).starvation(); starved != nil && !l.validAt(h.now) {
		cause = fmt.Errorf("%w: %w", errNotRenewed, starved)
	}
	l.cause, h.lease = cause, nil
	l.end()
}

func (h *memberHost) Lost(r *engine.Request, _ error) {
	if hold := r.Owner.(*Hold); hold.decide(lost) == lost {
		hold.reportLoss()
	}
}

// beginLease sets d.lease at the first grant to an incarnation.
func (d *Driver) beginLease() {
	d.lease = newLease(d, d.member.TrustedUntil())
	if d.closing {
		d.lease.interrupt(byShutdown)
	}
}

// lapse makes the member agree that d.lease is over. As a rule its own clock says so too, and it knows the cause better.
// But a renewal may have reached it just after a holder was told of the loss, and then the holder's word is final.
func (d *Driver) lapse() {
	d.member.Check(d.now)
	if d.lease != nil {
		d.member.Expire(d.now, errNotRenewed)
	}
}

// callStore gives the member one result, in time, even from a store that ignores its context.
func (d *Driver) callStore(call storecall.Call) {
	var once sync.Once
	deliver := func(result storecall.Result) {
		once.Do(func() {
			d.member.Result(d.beginUrgentEvent(), result)
			d.endEvent()
		})
	}
	ctx, cancel := context.WithTimeout(d.running, call.Timeout)
	defer cancel()
	// This fires a little later than the context, because the store's own error says more.
	overdue := time.AfterFunc(call.Timeout+call.Timeout/8, func() {
		deliver(storecall.Result{ID: call.ID, Err: fmt.Errorf("no answer in %v", call.Timeout)})
	})
	defer overdue.Stop()
	deliver(call.Run(ctx, d.config.Store, d.config.Member.Group))
}
