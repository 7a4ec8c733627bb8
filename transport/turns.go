package transport

import (
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

// longestTurn is far more than a step of a handshake computes for. A callback in the user's tls.Config may block, and
// must not hold up the other handshakes for longer.
const longestTurn = 20 * time.Millisecond

// turns has an element for each turn that is taken. All transports share it, as they share the processors.
var turns = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))

// A turnTaker is a socket whose TLS handshake computes only while it has one of a few turns.
//
// Go runs goroutines about in the order in which they became ready. When a thousand clients dial at once, every packet
// of a connection that is already open would wait behind a thousand key exchanges, and the member would lose its lease.
// A handshake that waits for a turn is not ready to run. It has no turn while it waits for its peer, so a peer that is
// slow or silent delays nobody.
type turnTaker struct {
	net.Conn
	giveUp   <-chan struct{} // closed when the handshake is aborted or out of time
	endTurn  func()          // nil without a turn
	finished bool            // the handshake is over
}

func (t *turnTaker) Read(p []byte) (int, error) {
	if t.finished {
		return t.Conn.Read(p)
	}
	t.yield()
	n, err := t.Conn.Read(p)
	if err != nil {
		return n, err
	}
	if err := t.take(); err != nil {
		return 0, err
	}
	return n, nil
}

// take waits for a turn. A handshake that is given up leaves the queue, so no turn goes to a connection that is dead.
func (t *turnTaker) take() error {
	select {
	case turns <- struct{}{}:
	case <-t.giveUp:
		return &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
	}
	release := sync.OnceFunc(func() { <-turns })
	timer := time.AfterFunc(longestTurn, release)
	t.endTurn = func() {
		timer.Stop()
		release()
	}
	return nil
}

func (t *turnTaker) yield() {
	if t.endTurn != nil {
		t.endTurn()
		t.endTurn = nil
	}
}

// finish must be called when the handshake has returned.
func (t *turnTaker) finish() {
	t.yield()
	t.finished = true
}
