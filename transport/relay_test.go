package transport

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A relay is a TCP proxy on loopback. It stands in for a load balancer, a slow link, or a host that vanishes.
type relay struct {
	addr     string
	accepted atomic.Int64

	// These make the link slow. Set them before the first connection.
	delay          time.Duration // each way
	bytesPerSecond int           // each way, for each connection

	mu       sync.Mutex
	backends []string // tried in turn
	vanished *atomic.Bool
	sockets  []net.Conn
}

func newRelay(t testing.TB, backends ...string) *relay {
	listener := rawListen(t)
	r := &relay{addr: listener.Addr().String(), backends: backends, vanished: new(atomic.Bool)}
	var accepting, pumps sync.WaitGroup
	accepting.Go(func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			r.connect(in, &pumps)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		for _, socket := range r.sockets {
			socket.Close()
		}
		pumps.Wait()
	})
	return r
}

func (r *relay) connect(in net.Conn, pumps *sync.WaitGroup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	turn := int(r.accepted.Add(1) - 1)
	out, err := net.Dial("tcp", r.backends[turn%len(r.backends)])
	if err != nil {
		in.Close()
		return
	}
	r.sockets = append(r.sockets, in, out)
	vanished := r.vanished
	pumps.Go(func() { r.pump(out, in, vanished) })
	pumps.Go(func() { r.pump(in, out, vanished) })
}

func (r *relay) pump(to, from net.Conn, vanished *atomic.Bool) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 64)
	go func() {
		defer close(inFlight)
		for due := time.Now(); ; {
			data := make([]byte, 16<<10)
			n, err := from.Read(data)
			if err != nil {
				return
			}
			if arrival := time.Now().Add(r.delay); arrival.After(due) {
				due = arrival
			}
			if r.bytesPerSecond > 0 {
				due = due.Add(time.Duration(n) * time.Second / time.Duration(r.bytesPerSecond))
			}
			inFlight <- chunk{data[:n], due}
		}
	}()
	for c := range inFlight {
		if !vanished.Load() {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // if that end has gone, the other pump passes it on
		}
	}
	if !vanished.Load() {
		_ = to.(*net.TCPConn).CloseWrite()
	}
}

// leadTo sends new connections to other backends.
func (r *relay) leadTo(backends ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backends = backends
}

// vanish makes the present connections carry nothing more, not even their end.
func (r *relay) vanish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.vanished.Store(true)
	r.vanished = new(atomic.Bool)
}
