package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// magic, the msgpack string "dmutex", opens every connection.
const magic = "\xa6dmutex"

var (
	errWrongProtocol = errors.New("the peer does not speak the dmutex protocol")

	// errNotNeeded is how a dialler ends the handshake before the dialler has said who it is. The acceptor
	// sees only a hang-up, as from a health check, and changes nothing.
	errNotNeeded = errors.New("the connection is not needed")
)

// An admitFunc decides whether to talk to the peer whose hello has come. The peer is told the text of its error.
type admitFunc func(peer hello) error

// handshake makes a conn of s, or closes s. dialledHost is empty on the accepting side. Once the stream is secure,
// exchangeHellos does the rest and returns the peer's hello.
func (t *TCP) handshake(
	ctx context.Context, s *socket, dialledHost string, exchangeHellos func(*conn) (hello, error),
) (_ *conn, err error) {
	limits, dialled := t.timeouts.Load(), dialledHost != ""
	limit := limits.giveUp
	if dialled {
		limit = limits.answer // a proxy accepts connections even for a host that it cannot reach
	}
	stop := context.AfterFunc(ctx, func() { s.abort(net.ErrClosed) })
	defer func() {
		stop()
		if err != nil {
			s.abort(explainHandshakeError(err, limit))
			err = context.Cause(s.ctx)
		}
	}()

	if err := s.SetDeadline(time.Now().Add(limit)); err != nil {
		return nil, err
	}
	if err := exchangeModes(s, t.security.mode, dialled); err != nil {
		return nil, err
	}
	s.speaksProtocol.Store(true)

	limit = limits.giveUp
	if err := s.SetDeadline(time.Now().Add(limit)); err != nil {
		return nil, err
	}
	securing, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	c := &conn{socket: s}
	if c.stream, err = t.security.secure(securing, s, dialledHost); err != nil {
		return nil, err
	}
	c.frames = newFrameReader(c)
	if c.peer, err = exchangeHellos(c); err != nil {
		return nil, t.security.explainAlert(err) // in TLS 1.3, a client learns only now that its certificate was refused
	}
	c.peerKey, c.established = keyOf(c.peer.addr), time.Now()
	return c, s.establish()
}

func explainHandshakeError(err error, limit time.Duration) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the handshake is over the limit of %v: %w", limit, err)
	case isHangUp(err):
		return fmt.Errorf("the peer hung up during the handshake: %w", err)
	}
	return err
}

// ownHello introduces this member to one more peer, or refuses that peer.
func (t *TCP) ownHello() hello {
	h := hello{
		oldest: oldestVersion, newest: newestVersion,
		incarnation: t.incarnation, addr: t.addr.String(), uptime: time.Since(t.started),
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch {
	case t.ownAddress.conflict != nil:
		h.refusal = t.ownAddress.conflict.Error()
	case len(t.conns) >= maxConnections:
		h.refusal = fmt.Sprintf("%s is at the limit of %d connections", t.addr, maxConnections)
	}
	return h
}

// exchangeModes is the part of the handshake that is never encrypted. It negotiates nothing: it only lets both sides
// say why they cannot talk. The acceptor speaks second, so a program that speaks another protocol hears nothing.
func exchangeModes(stream io.ReadWriter, own securityMode, dialled bool) error {
	preamble := append([]byte(magic), byte(own))
	if dialled {
		if _, err := stream.Write(preamble); err != nil {
			return err
		}
	}
	answer := make([]byte, len(preamble))
	if _, err := io.ReadFull(stream, answer); err != nil {
		return err
	}
	if !bytes.HasPrefix(answer, []byte(magic)) {
		if dialled {
			return misconfiguration{errWrongProtocol}
		}
		return errWrongProtocol // anybody may knock at a port
	}
	if !dialled {
		if _, err := stream.Write(preamble); err != nil {
			return err
		}
	}
	if theirs := securityMode(answer[len(magic)]); theirs != own {
		return misconfiguration{fmt.Errorf("the peer uses %v, and this member uses %v", theirs, own)}
	}
	return nil
}

// helloAsAcceptor speaks first, so that a dialler whose certificate is refused is reading when the TLS alert comes. As
// the acceptor does not know the dialler by then, its decision follows in a frame of its own: empty, or the refusal.
func helloAsAcceptor(w io.Writer, frames *frameReader, own hello, admit admitFunc) (hello, error) {
	if err := sendFrame(w, own.encode()); err != nil {
		return hello{}, err
	}
	peer, err := readHello(frames)
	if err != nil {
		return hello{}, err
	}
	if err := own.mismatch(peer); err != nil {
		return hello{}, err
	}
	if err := admit(peer); err != nil {
		if peer.knowsSignals() {
			_ = sendFrame(w, []byte(err.Error())) // err says more
		}
		return hello{}, err
	}
	if peer.knowsSignals() {
		err = sendFrame(w, nil)
	}
	return peer, err
}

// helloAsDialler answers even a hello that it refuses, so that both sides learn why.
func helloAsDialler(w io.Writer, frames *frameReader, own hello, admit admitFunc) (hello, error) {
	peer, err := readHello(frames)
	if err != nil {
		return hello{}, err
	}
	if err = own.mismatch(peer); err == nil {
		if err = admit(peer); errors.Is(err, errNotNeeded) {
			return hello{}, err
		} else if err != nil {
			own.refusal = err.Error()
		}
	}
	if sendErr := sendFrame(w, own.encode()); err == nil {
		err = sendErr
	}
	if err != nil || !own.knowsSignals() || !peer.knowsSignals() {
		return peer, err
	}
	decision, err := frames.next(maxHello)
	if err == nil && len(decision) > 0 {
		err = peerRefusal(string(decision))
	}
	return peer, err
}

func sendFrame(w io.Writer, msg []byte) error {
	var frame bytes.Buffer
	writeFrame(&frame, msg)
	_, err := frame.WriteTo(w)
	return err
}
