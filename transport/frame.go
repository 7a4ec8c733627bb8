package transport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A stream is a run of msgpack values. A bin is a frame, which holds one message. Any other value is a signal.
type signal byte

const (
	signalHeartbeat signal = 0xc0 // nil: the sender is alive
	signalGoodbye   signal = 0xc2 // false: the sender closes this connection, but goes on running; since version 2
	signalPing      signal = 0xc3 // true: the sender asks for a heartbeat at once; since version 2
)

// buffers lends memory to the connections that are busy, so that the others hold next to none.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrowBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func returnBuffer(b *bytes.Buffer) {
	b.Reset()
	buffers.Put(b)
}

// writeFrame appends msg to b as a frame.
func writeFrame(b *bytes.Buffer, msg []byte) {
	header := b.AvailableBuffer()
	switch size := len(msg); {
	case size <= math.MaxUint8:
		header = append(header, msgpcode.Bin8, byte(size))
	case size <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, msgpcode.Bin16), uint16(size))
	default:
		header = binary.BigEndian.AppendUint32(append(header, msgpcode.Bin32), uint32(size))
	}
	b.Write(header)
	b.Write(msg)
}

// A frameReader takes a stream apart: call header, then body, and so on in turn.
type frameReader struct {
	stream  *bufio.Reader
	decoder *msgpack.Decoder // reads stream, and buffers nothing itself
	rest    io.LimitedReader // of a large frame; a field so that it is not allocated each time
	large   *bytes.Buffer    // borrowed for the latest frame, if that did not fit stream's buffer

	onSignal func(signal) // nil during the handshake, when signals are skipped
}

func newFrameReader(r io.Reader) *frameReader {
	stream := bufio.NewReader(r)
	return &frameReader{stream: stream, decoder: msgpack.NewDecoder(stream)}
}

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
	if !msgpcode.IsBin(code) {
		return 0, refusal{fmt.Errorf("the peer sent byte %#02x where a frame should start", code)}
	}
	size, err := r.decoder.DecodeBytesLen()
	switch {
	case err != nil:
		return 0, err
	case size < 0 || size > limit: // negative where int has 32 bits
		return 0, refusal{fmt.Errorf("a frame of %d bytes is over the limit of %d", uint32(size), limit)}
	}
	return size, nil
}

// awaitWholeFrame passes on any signals, and waits until the next frame is in the buffer, so that header and body will not
// block. It takes nothing of that frame, and reports false if the frame has over 255 bytes.
func (r *frameReader) awaitWholeFrame() (bool, error) {
	if code, err := r.skipSignals(); err != nil || code != msgpcode.Bin8 {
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
