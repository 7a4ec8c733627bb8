//go:build unix

package chaos

import (
	"context"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy returns a network on loopback in which each member advertises a port of this process. A cut holds bytes back,
// as TCP does when packets are lost, so what was sent meanwhile arrives late unless the receiver has hung up.
func Proxy(t testing.TB, members int) Network { return SlowProxy(t, members, Speed{}) }

// SlowProxy is a [Proxy] whose links have the given speed, unless that is zero. They lose nothing: a sender that is too
// fast fills its socket's buffer, and then waits.
func SlowProxy(t testing.TB, members int, speed Speed) Network {
	p := &proxy{listeners: newListeners(t), speed: speed, targets: make([]string, members), cuts: map[link]bool{}, wires: map[link]*wire{}}
	p.healed.L = &p.mu
	t.Cleanup(p.heal) // so that the connections can end
	ports := make([]net.Listener, members)
	for i := range ports {
		ports[i] = p.listen()
		p.addrs = append(p.addrs, ports[i].Addr().String())
	}
	for i, port := range ports {
		p.accept(port, func(conn net.Conn) { p.serve(nobody, i, conn) })
	}
	return p
}

var loopbackAddr = regexp.MustCompile(`127\.0\.0\.1:\d+`)

type link struct{ from, to int }

type proxy struct {
	*listeners
	addrs   []string
	speed   Speed
	carried atomic.Int64 // bytes, over all links

	mu      sync.Mutex
	healed  sync.Cond
	targets []string
	cuts    map[link]bool
	wires   map[link]*wire
}

func (p *proxy) listen() net.Listener {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(p.t, err)
	return listener
}

func (p *proxy) addr(member int) string { return p.addrs[member] }

func (p *proxy) endpoint(member int) endpoint { return endpoint{Advertise: p.addrs[member]} }

func (p *proxy) balance(client int, b *balancer) string {
	listener := p.listen()
	p.accept(listener, func(conn net.Conn) { b.connect(func(member int) { p.serve(client, member, conn) }) })
	return listener.Addr().String()
}

func (*proxy) expose(string) {}

func (p *proxy) route(member int, addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets[member] = addr
}

func (p *proxy) cut(from, to int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cuts[link{from, to}] = true
}

func (p *proxy) heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.cuts)
	p.healed.Broadcast()
}

func (p *proxy) serve(dialler, acceptor int, in net.Conn) {
	p.mu.Lock()
	target := p.targets[acceptor]
	p.mu.Unlock()
	if target == "" {
		return
	}
	out, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer out.Close()
	defer context.AfterFunc(p.ctx, func() { _ = out.Close() })()

	// The first address that the dialler sends is its own, in its hello, which comes before any message either way.
	var greeting []byte
	var back sync.WaitGroup
	back.Go(func() { p.pump(in, out, func([]byte) link { return link{acceptor, dialler} }) })
	p.pump(out, in, func(data []byte) link {
		if dialler == nobody {
			greeting = append(greeting, data...)
			dialler = slices.Index(p.addrs, string(loopbackAddr.Find(greeting)))
		}
		return link{dialler, acceptor}
	})
	back.Wait()
}

// pump copies one direction, and then its end. It calls linkOf under the lock.
func (p *proxy) pump(dst, src net.Conn, linkOf func(data []byte) link) {
	defer func() { _ = dst.(*net.TCPConn).CloseWrite() }() // fails if it has gone as well
	var line *delayLine
	if p.speed != (Speed{}) {
		line = newDelayLine(dst, src)
		defer line.drain()
	}
	buffer := make([]byte, 4096)
	for {
		n, err := src.Read(buffer)
		w := p.awaitLink(func() link { return linkOf(buffer[:n]) })
		if err != nil {
			return
		}
		p.carried.Add(int64(n))
		if line != nil {
			line.send(buffer[:n], w.transmit(n))
		} else if _, err := dst.Write(buffer[:n]); err != nil {
			_ = src.Close() // so that the sender finds out
			return
		}
	}
}

// awaitLink waits until a link is not cut, and returns its wire. It calls identify once, under the lock.
func (p *proxy) awaitLink(identify func() link) *wire {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := identify()
	for p.cuts[l] {
		p.healed.Wait()
	}
	if p.wires[l] == nil {
		p.wires[l] = &wire{Speed: p.speed}
	}
	return p.wires[l]
}

// Traffic returns how many bytes the members have sent to each other. Their network must be a [Proxy] or a [SlowProxy].
func (g *Group) Traffic() int64 { return g.Network.(*proxy).carried.Load() }

// RefuseDials has a [Proxy] hang up on each new connection to a member's present process. Those that are open stay so.
func (g *Group) RefuseDials(member int) {
	g.note("refuse dials to %d", member)
	g.Network.(*proxy).route(member, "")
}
