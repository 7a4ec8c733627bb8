package transport

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// writeChunk is how much of a backlog is written at a time. Each chunk that has gone makes room for new messages.
const writeChunk = 256 << 10

// A socket is a TCP connection whose Write, once the handshake is over, never blocks. What the kernel takes at once is
// written by the caller. The rest joins a backlog, which a goroutine writes in bulk for as long as there is one. TLS
// runs on top, and so never blocks either.
type socket struct {
	net.Conn
	tcp    *net.TCPConn    // the same; not embedded, as its ReadFrom and WriteTo would bypass this type
	ctx    context.Context // ends on abort, with the cause
	cancel context.CancelCauseFunc

	speaksProtocol atomic.Bool // the peer has sent a valid preamble

	// Only the handshake changes these, before the socket is shared.
	established        bool
	handshakeBytesLeft int

	rota     atomic.Pointer[rota] // nil unless the reader is to poll
	lastTurn time.Time            // that the rota gave the reader; the reader's alone

	mu       sync.Mutex
	direct   directIO      // its reading side is the reader's alone
	backlog  *bytes.Buffer // nil if empty
	unsent   int           // bytes in backlog or in the flusher's hands; the flusher runs while there are any
	closed   bool          // to further writes
	planned  bool          // the connection was meant to end, so its end says nothing about the peer
	flushers sync.WaitGroup

	lingerUntil time.Time // zero until shutDown
	interrupted bool
	nudged      bool
}

func newSocket(tcp *net.TCPConn) *socket {
	s := &socket{Conn: tcp, tcp: tcp, handshakeBytesLeft: maxHandshakeBytes}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// establish ends the handshake, with its blocking writes and its limits.
func (s *socket) establish() error {
	s.established = true
	if err := s.direct.init(s.tcp); err != nil {
		return err
	}
	return s.SetDeadline(time.Time{})
}

func (s *socket) Read(p []byte) (int, error) {
	if s.established {
		return s.readOrPoll(p)
	}
	if s.handshakeBytesLeft == 0 {
		return 0, refusal{fmt.Errorf("the handshake is over the limit of %d bytes", maxHandshakeBytes)}
	}
	n, err := s.tcp.Read(p[:min(len(p), s.handshakeBytesLeft)])
	s.handshakeBytesLeft -= n
	return n, err
}

// Write takes all of p, as a stream cannot skip bytes. The caller bounds the backlog, by asking hasRoom first.
func (s *socket) Write(p []byte) (int, error) {
	if !s.established {
		return s.tcp.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, net.ErrClosed
	}
	rest := p
	if s.unsent == 0 {
		if rest = p[s.direct.write(p):]; len(rest) == 0 {
			return len(p), nil
		}
		s.flushers.Go(s.flush)
	}
	if s.backlog == nil {
		s.backlog = borrowBuffer()
	}
	s.backlog.Write(rest)
	s.unsent += len(rest)
	return len(p), nil
}

// hasRoom reports whether size more bytes may be written. On a closed socket they may, since Write will say so.
func (s *socket) hasRoom(size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed || s.unsent+size <= maxQueued
}

func (s *socket) hasBacklog() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unsent > 0
}

// flush writes the backlog until there is none. Its writes have no deadline, as a slow link is no fault. If the peer is
// dead it also falls silent, and the monitor aborts the socket.
func (s *socket) flush() {
	s.mu.Lock()
	for s.unsent > 0 {
		batch := s.backlog
		s.backlog = nil
		for batch.Len() > 0 {
			s.mu.Unlock()
			n, err := s.tcp.Write(batch.Next(writeChunk))
			if err != nil {
				s.abort(err) // part of a frame may be out, so the stream is of no further use
				return
			}
			s.mu.Lock()
			s.unsent -= n
		}
		returnBuffer(batch)
	}
	s.maybeHangUp()
	s.mu.Unlock()
}

// shutDown delivers what was written and then hangs up, within lingerTimeout. The reader goes on until the peer hangs up
// too, because closing with unread input resets the connection, which discards output that is still on its way.
func (s *socket) shutDown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed, s.planned, s.lingerUntil = true, true, time.Now().Add(lingerTimeout)
	s.applyReadDeadline()
	s.maybeHangUp()
}

// setInterrupted makes a blocked Read and all later ones fail with os.ErrDeadlineExceeded, or ends that. TLS survives it.
func (s *socket) setInterrupted(interrupted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = interrupted
	s.applyReadDeadline()
}

// applyReadDeadline is called with s.mu held.
func (s *socket) applyReadDeadline() {
	deadline := s.lingerUntil
	if s.interrupted || s.nudged {
		deadline = time.Unix(1, 0)
	}
	_ = s.SetReadDeadline(deadline) // fails only after abort
}

func (s *socket) maybeHangUp() {
	if s.closed && s.unsent == 0 {
		_ = s.tcp.CloseWrite() // if the connection is broken, the reader finds out
	}
}

func (s *socket) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// planEnd records that the peer is about to be asked to hang up. A socket that has failed already stays a failure.
func (s *socket) planEnd() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.planned = true
	}
}

func (s *socket) endWasPlanned() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.planned
}

// abort closes the socket at once. The first cause is kept.
func (s *socket) abort(cause error) {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.cancel(cause)
	_ = s.tcp.Close() // fails only if repeated
}
