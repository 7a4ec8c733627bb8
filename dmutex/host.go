package dmutex

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// A host is a Node as its member sees it. Its methods run under the lock.
type host Node

func (h *host) Send(to string, packet []byte) { h.outbox.add(to, packet) }

func (h *host) Call(call storecall.Call) { go (*Node)(h).callStore(call) }

func (h *host) Answered(r *engine.Request) {
	if hold := r.Owner.(*Hold); hold.wake != nil {
		h.batch.expected++
		hold.wake <- struct{}{}
	}
}

func (h *host) Lost(r *engine.Request, cause error) {
	hold := r.Owner.(*Hold)
	hold.lost = true
	hold.end(endedByLoss)
	if hold.wake == nil { // otherwise its caller never saw it, and will ask again
		for _, name := range r.Names() {
			h.losses = append(h.losses, loss{name: name, cause: cause})
		}
	}
}

// callStore gives the member one result, in time, even from a store that ignores its context.
func (n *Node) callStore(call storecall.Call) {
	var once sync.Once
	deliver := func(result storecall.Result) {
		once.Do(func() {
			n.member.Result(n.lock(), result)
			n.unlock()
		})
	}
	ctx, cancel := context.WithTimeout(n.running, call.Timeout)
	defer cancel()
	// A little later than the context, as the store's own error says more.
	overdue := time.AfterFunc(call.Timeout+call.Timeout/8, func() {
		deliver(storecall.Result{ID: call.ID, Err: fmt.Errorf("no answer in %v", call.Timeout)})
	})
	defer overdue.Stop()
	deliver(call.Run(ctx, n.config.Store, n.config.Group))
}

type loss struct {
	name  string
	cause error
}

func (n *Node) reportLosses(losses []loss) {
	for _, l := range losses {
		if err := fmt.Errorf("%w: %w", ErrLost, l.cause); n.config.OnLost != nil {
			n.config.OnLost(l.name, err)
		} else {
			n.config.Logger.Error("lost a lock", zap.String("lock", l.name), zap.Error(err))
		}
	}
}
