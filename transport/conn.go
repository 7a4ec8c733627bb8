package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

var (
	errQueueFull = fmt.Errorf("what waits for the peer is at the limit of %d bytes", maxQueued)
	errSilent    = fmt.Errorf("the peer has not answered for %v", silentTicks*tickInterval)
)

// A conn carries messages both ways between this member and one peer.
type conn struct {
	socket  *socket
	stream  net.Conn // socket, or TLS over it
	frames  *frameReader
	pulse   pulse
	writing sync.Mutex // makes one step of asking for room and taking it

	peer    hello
	dialled bool      // by this member
	since   time.Time // when the handshake ended
}

// handshake makes a conn of s. dialled is the host that was dialled, and empty on the accepting side.
func handshake(ctx context.Context, s *socket, security security, own hello, dialled string) (_ *conn, err error) {
	stop := context.AfterFunc(ctx, func() { s.abort(net.ErrClosed) })
	defer func() {
		stop()
		if err != nil {
			s.abort(err)
			err = context.Cause(s.ctx)
		}
	}()
	if err := s.SetDeadline(time.Now().Add(preambleTimeout)); err != nil {
		return nil, err
	}

	c := &conn{socket: s, dialled: dialled != ""}
	if err := exchangeModes(s, security.mode, c.dialled); err != nil {
		return nil, nameTimeout(err, preambleTimeout)
	}
	s.greeted.Store(true)
	if err := s.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	if c.stream, err = security.secure(s, dialled); err != nil {
		return nil, nameTimeout(err, handshakeTimeout)
	}
	c.frames = newFrameReader(c)
	if c.peer, err = exchangeHellos(c.stream, c.frames, own, c.dialled); err != nil {
		// In TLS 1.3, a client learns only now that its certificate was refused.
		return nil, nameTimeout(security.explain(err), handshakeTimeout)
	}
	c.since = time.Now()
	return c, s.establish()
}

func nameTimeout(err error, limit time.Duration) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the handshake is over the limit of %v: %w", limit, err)
	}
	return err
}

// Read feeds c.frames.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if n > 0 {
		c.pulse.heard()
	}
	return n, err
}

// receive passes each message to handle, until the connection fails.
func (c *conn) receive(handle func(c *conn, msg []byte)) error {
	for {
		size, err := c.frames.header(MaxMessage)
		if err != nil {
			return err
		}
		c.pulse.beginMessage()
		msg, err := c.frames.body(size)
		if err != nil {
			return err
		}
		c.pulse.gotMessage()
		handle(c, msg)
		c.pulse.endMessage()
	}
}

// send never blocks. Any error but errQueueFull means that the connection is closed.
func (c *conn) send(msgs ...[]byte) error {
	frames := borrowBuffer()
	defer returnBuffer(frames)
	for _, msg := range msgs {
		writeFrame(frames, msg)
	}
	c.pulse.sending()
	return c.write(frames.Bytes())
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

func (c *conn) tick() {
	switch c.pulse.tick() {
	case owesHeartbeat:
		_ = c.write(heartbeat) // a full queue answers for it, and a closed connection owes nothing
	case silent:
		c.socket.abort(errSilent)
	case unused:
		c.socket.finish()
	case healthy:
	}
}
