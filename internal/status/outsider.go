package status

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

// An Outsider asks a group's members and witnesses from a process that is not in it. Each call gives up if the one asked
// is silent for the given patience, and otherwise waits for as long as that one says that it is working.
type Outsider struct{ asker *asker }

// NewOutsider sets the handler of t.
func NewOutsider(t transport.Transport, group string) *Outsider {
	a := newAsker(group, t)
	t.Receive(func(_ string, encoded []byte) {
		r := wire.NewReader(encoded)
		if packet := wire.DecodePacket(r); r.Err() == nil && packet.Channel == wire.Status {
			if reply, err := decode(packet.Body); err == nil {
				a.deliver(reply)
			}
		}
	})
	return &Outsider{asker: a}
}

// Ask has the process at addr gather the status of its group.
func (o *Outsider) Ask(ctx context.Context, addr string, query Query, patience time.Duration) (*Report, error) {
	return o.asker.fetch(ctx, inquiry{addr: addr, scope: Group, query: query, patience: patience, spent: new(atomic.Int64)})
}

// Revoke has the process at addr revoke a hold. If there is none, the error matches ErrNotHeld.
func (o *Outsider) Revoke(ctx context.Context, addr string, r Revocation, patience time.Duration) error {
	return o.asker.revoke(ctx, inquiry{addr: addr, scope: Group, patience: patience}, r)
}
