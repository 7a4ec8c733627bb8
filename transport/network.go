package transport

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/godmutex/go-dmutex/internal/address"
)

// What may wait for one listener's handler. Further messages are dropped.
const (
	maxInboxMessages = 1 << 14
	maxInboxBytes    = 64 << 20
)

// A Network connects transports inside one process, over channels. It delivers in order, and loses a message only if
// the link is cut, nobody listens at the address, or 16,384 messages or 64 MiB wait there already.
//
// It is safe for concurrent use, and works inside a [testing/synctest] bubble.
type Network struct {
	mu        sync.RWMutex
	endpoints map[address.Key]*endpoint
	cuts      map[link]bool
}

// A link is one direction between two addresses.
type link struct{ from, to address.Key }

// NewNetwork returns a network on which nobody listens yet.
func NewNetwork() *Network {
	return &Network{endpoints: make(map[address.Key]*endpoint), cuts: make(map[link]bool)}
}

// Listen returns a transport at addr, which is any string that is not in use. Closing the transport frees it.
func (n *Network) Listen(addr string) (Transport, error) {
	key := keyOf(addr)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.endpoints[key] != nil {
		return nil, fmt.Errorf("transport: address %q is already in use", addr)
	}
	e := &endpoint{network: n, addr: addr, key: key, inbox: make(chan *packet, maxInboxMessages)}
	n.endpoints[key] = e
	return e, nil
}

// Cut drops what is sent from one address to the other, whoever listens there, until Heal. The opposite direction
// still works.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[link{keyOf(from), keyOf(to)}] = true
}

// Heal undoes every Cut.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
}

type packet struct {
	from string
	msg  []byte
}

var packets = sync.Pool{New: func() any { return new(packet) }}

// An endpoint is a Transport on a Network.
type endpoint struct {
	network    *Network
	addr       string
	key        address.Key
	inbox      chan *packet // senders hold network.mu for reading; it is closed under the write lock
	inboxBytes atomic.Int64
	closed     atomic.Bool // set under network.mu
	receiving  bool        // guarded by network.mu
	delivery   sync.WaitGroup
}

func (e *endpoint) Addr() string { return e.addr }

func (e *endpoint) Send(to string, msg []byte) {
	key := keyOf(to)
	n := e.network
	n.mu.RLock()
	defer n.mu.RUnlock()
	receiver := n.endpoints[key]
	if receiver == nil || e.closed.Load() || n.cuts[link{e.key, key}] || len(msg) > MaxMessage {
		return
	}
	receiver.enqueue(e.addr, msg)
}

func (e *endpoint) enqueue(from string, msg []byte) {
	size := int64(len(msg))
	if e.inboxBytes.Add(size) <= maxInboxBytes {
		p := packets.Get().(*packet)
		p.from, p.msg = from, append(p.msg[:0], msg...)
		select {
		case e.inbox <- p:
			return
		default:
			packets.Put(p)
		}
	}
	e.inboxBytes.Add(-size)
}

func (e *endpoint) Receive(handle func(from string, msg []byte)) {
	e.network.mu.Lock()
	defer e.network.mu.Unlock()
	if e.receiving {
		panic("transport: Receive called twice")
	}
	e.receiving = true
	if !e.closed.Load() {
		e.delivery.Go(func() { e.deliver(handle) })
	}
}

func (e *endpoint) deliver(handle func(from string, msg []byte)) {
	for p := range e.inbox {
		if e.closed.Load() {
			return
		}
		e.inboxBytes.Add(-int64(len(p.msg)))
		handle(p.from, p.msg)
		packets.Put(p)
	}
}

func (e *endpoint) Close() error {
	e.network.mu.Lock()
	if !e.closed.Swap(true) {
		delete(e.network.endpoints, e.key)
		close(e.inbox)
	}
	e.network.mu.Unlock()
	e.delivery.Wait()
	return nil
}
