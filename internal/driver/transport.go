package driver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

// transportGrace is the least time for which a call of the transport is awaited, even if the caller's context has ended.
// Without it, a Shutdown that has run out of time would return before a healthy transport had freed its address.
const transportGrace = 100 * time.Millisecond

// awaitTransport waits until returned is closed, and reports false if ctx ends and transportGrace passes first.
func awaitTransport(ctx context.Context, returned <-chan struct{}) bool {
	select {
	case <-returned:
		return true
	case <-time.After(transportGrace):
	}
	select {
	case <-returned:
		return true
	case <-ctx.Done():
		return false
	}
}

// AddrOf returns t.Addr(), or an error if that does not return before ctx ends.
func AddrOf(ctx context.Context, t transport.Transport) (string, error) {
	var addr string
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		addr = t.Addr()
	}()
	if !awaitTransport(ctx, returned) {
		return "", fmt.Errorf("%w: the transport's Addr has not returned", ctx.Err())
	}
	return addr, nil
}

// CloseUnused closes a transport for which no driver could be started.
func CloseUnused(ctx context.Context, t transport.Transport) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // ctx may have no deadline, and its caller an error to return
	defer cancel()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		_ = t.Close() // the caller's error says more
	}()
	awaitTransport(ctx, returned)
}

// listen gives the transport its handlers. No event may come before that, because it might send.
func (d *Driver) listen() {
	d.setOwner()
	d.config.Transport.Receive(d.receive)
	close(d.listening)
}

func (d *Driver) setOwner() {
	if connector, ok := d.config.Transport.(transport.Connector); ok {
		connector.SetOwner(transport.Owner{Logger: d.logger, Lease: d.durations.Duration(), OnReset: d.reset})
	}
}

func (d *Driver) receive(from string, packet []byte) {
	from, statusBody := d.member.Receive(d.begin(d.priorityOf(packet)), from, packet)
	if d.pacer.TimerOverdue(d.now.Mono) {
		d.tick()
	}
	d.endEvent()
	if statusBody == nil {
		return
	}
	if err := d.status.Receive(from, statusBody); err != nil {
		if d.limiter.Allow(d.beginUrgentEvent().Mono, from) {
			d.logger.Error("refused a status message", zap.String("from", from), zap.Error(err))
		}
		d.endEvent()
	}
}

// priorityOf keeps clients' packets out of the queues in which members' packets wait. A connection delivers one packet at
// a time, and that from another member carries a share of every client's traffic as well as Raft's. If each of its
// packets waited behind one from every client, the store would stall, and the clients would only ask more often.
func (d *Driver) priorityOf(packet []byte) priority {
	switch channel := wire.PeekChannel(packet); {
	case (channel == wire.Relay || channel == wire.Envelopes) && !d.isClient() && isFromClient(packet):
		return forClient
	case channel == wire.Locks || channel == wire.Envelopes:
		return forLockPacket
	}
	return urgent
}

// readers are for looking into packets before the mutex is taken.
var readers = sync.Pool{New: func() any { return wire.NewReader(nil) }}

func isFromClient(packet []byte) bool {
	r := readers.Get().(*wire.Reader)
	defer readers.Put(r)
	return relay.IsFromClient(r, packet)
}

func (d *Driver) reset(addr string) {
	d.member.Reset(d.beginUrgentEvent(), addr)
	d.endEvent()
}

// unreachable returns why the transport cannot reach addr, or nil if it can or does not say. For the member's own
// address, an error means that another process answers there. The caller must not have the mutex.
func (d *Driver) unreachable(addr string) error {
	if connector, ok := d.config.Transport.(transport.Connector); ok {
		return connector.Unreachable(addr)
	}
	return nil
}
