package storetests

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A proxy is an address that can be pointed at another server, as a load balancer's is during a failover.
type proxy struct {
	addr    string
	running sync.WaitGroup

	mu      sync.Mutex
	target  string     // if empty, connections are accepted and never answered
	sockets []net.Conn // on both sides
	hung    int        // connections accepted without a target
}

func startProxy(t *testing.T, target string) *proxy { return startProxyAt(t, "127.0.0.1:0", target) }

func startProxyAt(t *testing.T, addr, target string) *proxy {
	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	p := &proxy{addr: listener.Addr().String(), target: target}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.connect(client)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.closeConnections()
		p.running.Wait()
	})
	return p
}

func (p *proxy) connect(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets = append(p.sockets, client)
	if p.target == "" {
		p.hung++
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.sockets = append(p.sockets, server)
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		p.running.Go(func() {
			if _, err := io.Copy(to, from); !errors.Is(err, os.ErrDeadlineExceeded) { // see silenceConnections
				_ = to.Close()
			}
		})
	}
}

// pointAt sets the target of later connections.
func (p *proxy) pointAt(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// silenceConnections leaves the present connections open, and passes nothing more on through them.
func (p *proxy) silenceConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, socket := range p.sockets {
		_ = socket.SetDeadline(time.Unix(1, 0)) // fails only if it is closed
	}
}

func (p *proxy) closeConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
	p.sockets = nil
}

func (p *proxy) hungConnections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hung
}
