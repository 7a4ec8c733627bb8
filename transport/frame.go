package transport

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/tinylib/msgp/msgp"
)

// A stream is a run of msgpack values. A bin is a frame, which holds one message. Any other value is a signal.
type signal byte

const (
	signalHeartbeat signal = 0xc0 // nil: the sender is alive
	signalGoodbye   signal = 0xc2 // false: the sender closes this connection, but goes on running; since version 2
	signalPing      signal = 0xc3 // true: the sender asks for a heartbeat at once; since version 2
)

// A frame starts with one of the three codes from bin8 to bin32, which a length of 1, 2 or 4 bytes follows.
const bin8, bin32 = 0xc4, 0xc6

// buffers lends memory to the connections that are busy, so that the others hold next to none.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrowBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func returnBuffer(b *bytes.Buffer) {
	b.Reset()
	buffers.Put(b)
}

// writeFrame appends msg to b as a frame.
func writeFrame(b *bytes.Buffer, msg []byte) {
	b.Write(msgp.AppendBytesHeader(b.AvailableBuffer(), uint32(len(msg))))
	b.Write(msg)
}

// A frameReader takes a stream apart: call header, then body, and so on in turn.
type frameReader struct {
	stream *bufio.Reader
	rest   io.LimitedReader // of a large frame; a field so that it is not allocated each time
	large  *bytes.Buffer    // borrowed for the latest frame, if that did not fit stream's buffer

	onSignal func(signal) // nil during the handshake, when signals are skipped
}

func newFrameReader(r io.Reader) *frameReader { return &frameReader{stream: bufio.NewReader(r)} }

// next returns the next frame's message, which has at most limit bytes and is valid until the next call.
func (r *frameReader) next(limit int) ([]byte, error) {
	size, err := r.header(limit)
	if err != nil {
		return nil, err
	}
	return r.body(size)
}

// skipSignals passes on any signals, and returns the byte that follows them without taking it.
func (r *frameReader) skipSignals() (byte, error) {
	if r.large != nil {
		returnBuffer(r.large)
		r.large = nil
	}
	for {
		next, err := r.stream.Peek(1)
		if err != nil {
			return 0, err
		}
		s := signal(next[0])
		if s != signalHeartbeat && s != signalGoodbye && s != signalPing {
			return next[0], nil
		}
		_, _ = r.stream.Discard(1) // the byte is in the buffer
		if r.onSignal != nil {
			r.onSignal(s)
		}
	}
}

// header passes on any signals, and returns the size of the next frame, which is at most limit.
func (r *frameReader) header(limit int) (int, error) {
	code, err := r.skipSignals()
	if err != nil {
		return 0, err
	}
	if code < bin8 || code > bin32 {
		return 0, refusal{fmt.Errorf("the peer sent byte %#02x where a frame should start", code)}
	}
	header, err := r.stream.Peek(1 + 1<<(code-bin8))
	if err != nil {
		return 0, err
	}
	size, _, _ := msgp.ReadBytesHeader(header) // it is a whole header
	if int64(size) > int64(limit) {
		return 0, refusal{fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)}
	}
	_, err = r.stream.Discard(len(header))
	return int(size), err
}

// awaitWholeFrame passes on any signals, and waits until the next frame is in the buffer, so that header and body will not
// block. It takes nothing of that frame, and reports false if the frame has over 255 bytes.
func (r *frameReader) awaitWholeFrame() (bool, error) {
	if code, err := r.skipSignals(); err != nil || code != bin8 {
		return false, err
	}
	header, err := r.stream.Peek(2)
	if err == nil {
		_, err = r.stream.Peek(len(header) + int(header[1]))
	}
	return err == nil, err
}

// body returns the frame's message, which is valid until the next header. Memory grows only as the bytes arrive.
func (r *frameReader) body(size int) ([]byte, error) {
	if size <= r.stream.Size() {
		msg, err := r.stream.Peek(size)
		if err != nil {
			return nil, err
		}
		_, err = r.stream.Discard(size)
		return msg[:size:size], err // a handler that appends must not write over the next frame
	}
	r.large = borrowBuffer()
	r.rest = io.LimitedReader{R: r.stream, N: int64(size)}
	if _, err := r.large.ReadFrom(&r.rest); err != nil {
		return nil, err
	}
	if r.large.Len() < size {
		return nil, io.ErrUnexpectedEOF
	}
	return r.large.Bytes(), nil
}
