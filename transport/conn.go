package transport

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
)

var errQueueFull = fmt.Errorf("what waits for the peer is at the limit of %d bytes", maxQueued)

// A conn carries messages both ways between this member and one peer.
type conn struct {
	socket   *socket
	stream   net.Conn // socket, or TLS over it
	frames   *frameReader
	liveness liveness
	writing  sync.Mutex // held from asking the socket for room until that room is taken

	// These do not change after the handshake.
	peer        hello
	peerKey     address.Key // of peer.addr
	dialledAt   address.Key // where this member dialled it; empty if the peer dialled
	established time.Time

	replacementDialled bool // for the present silence; only the monitor uses it
}

// Read is the source of c.frames. It notes every arrival as a sign of life.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if n > 0 {
		c.liveness.heard()
	}
	return n, err
}

func (c *conn) handleSignal(s signal) {
	switch s {
	case signalPing:
		c.liveness.used()
		c.signal(signalHeartbeat)
	case signalGoodbye:
		c.socket.shutDown()
	case signalHeartbeat: // Read has noted it
	}
}

// send never blocks. Any error but errQueueFull means that the connection is closed.
func (c *conn) send(msgs ...[]byte) error {
	frames := borrowBuffer()
	defer returnBuffer(frames)
	for _, msg := range msgs {
		writeFrame(frames, msg)
	}
	c.liveness.sendingMessage()
	return c.write(frames.Bytes())
}

// signal ignores errors: a full queue will show the peer soon enough that this member lives, and a closed connection
// needs no signals.
func (c *conn) signal(s signal) { _ = c.write([]byte{byte(s)}) }

// ping asks the peer to answer at once. A peer of version 1 cannot be asked. It gets a heartbeat, to which a host that
// has been restarted at least answers with a reset.
func (c *conn) ping() {
	if !c.peer.knowsSignals() {
		c.signal(signalHeartbeat)
		return
	}
	c.liveness.expectAnswer()
	c.signal(signalPing)
}

// sayGoodbye closes the connection in such a way that the peer does not take it for the end of this process.
func (c *conn) sayGoodbye() {
	if c.peer.knowsSignals() {
		c.socket.planEnd() // first, as the peer may hang up before this goroutine gets to shutDown
		c.signal(signalGoodbye)
	}
	c.socket.shutDown()
}

func (c *conn) write(p []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if !c.socket.hasRoom(len(p)) {
		return errQueueFull
	}
	_, err := c.stream.Write(p)
	return err
}

// peerStarted returns when the peer's transport was made. For a peer of version 1 it is only an upper bound.
func (c *conn) peerStarted() time.Time { return c.established.Add(-c.peer.uptime) }
