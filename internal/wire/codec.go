// Package wire is the msgpack encoding of everything that members send or store.
//
// A record is a flat run of msgpack values, and a record inside another is one binary value. A reader takes the
// fields it knows and ignores the rest, so a later release may append fields. Nothing here decodes by reflection or
// recurses, and no claimed length is believed beyond the bytes that are really there.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// ErrMalformed matches every decoding error.
var ErrMalformed = errors.New("malformed message")

// A Writer builds one record at a time, and allocates nothing once its buffer has grown.
type Writer struct {
	buffer  bytes.Buffer
	encoder *msgpack.Encoder // cannot fail: it writes to buffer
}

// NewWriter returns an empty Writer.
func NewWriter() *Writer {
	w := new(Writer)
	w.encoder = msgpack.NewEncoder(&w.buffer)
	return w
}

// Reset starts a new record.
func (w *Writer) Reset() { w.buffer.Reset() }

// Record returns what was written. It is valid until the next write or Reset.
func (w *Writer) Record() []byte { return w.buffer.Bytes() }

// Discard drops the first n bytes, which lets a Writer serve as a queue of values.
func (w *Writer) Discard(n int) { w.buffer.Next(n) }

// Uint appends an unsigned integer.
func (w *Writer) Uint(v uint64) {
	if v <= uint64(msgpcode.PosFixedNumHigh) { // most fields; such a number is its own encoding
		w.buffer.WriteByte(byte(v))
		return
	}
	_ = w.encoder.EncodeUint(v)
}

// Int appends a signed integer.
func (w *Writer) Int(v int64) { _ = w.encoder.EncodeInt(v) }

// Count appends an index or a number of items, which must not be negative.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Duration appends a duration in nanoseconds. A negative one becomes zero.
func (w *Writer) Duration(d time.Duration) { w.Uint(uint64(max(d, 0))) }

// Bool appends a boolean.
func (w *Writer) Bool(v bool) { _ = w.encoder.EncodeBool(v) }

// String appends a string.
func (w *Writer) String(s string) { _ = w.encoder.EncodeString(s) }

// Bytes appends a binary value, such as a nested record. Nil and empty are the same.
func (w *Writer) Bytes(b []byte) {
	_ = w.encoder.EncodeBytesLen(len(b))
	w.buffer.Write(b)
}

// A Reader takes a record apart. After the first error every call returns zero, so check Err once, at the end.
type Reader struct {
	size    int    // of the record
	rest    []byte // what has not been read
	input   bytes.Reader
	decoder *msgpack.Decoder
	err     error
}

// NewReader returns a Reader of record. Reuse it with Reset to decode without allocating.
func NewReader(record []byte) *Reader {
	r := new(Reader)
	r.decoder = msgpack.NewDecoder(&r.input)
	r.Reset(record)
	return r
}

// Reset starts on another record.
func (r *Reader) Reset(record []byte) { r.size, r.rest, r.err = len(record), record, nil }

// Err returns the first error since Reset.
func (r *Reader) Err() error { return r.err }

// More reports whether a field remains. It guards a field that an earlier release does not write.
func (r *Reader) More() bool { return r.err == nil && len(r.rest) > 0 }

// Consumed returns the number of bytes read since Reset.
func (r *Reader) Consumed() int { return r.size - len(r.rest) }

// Fail records that the record makes no sense, unless it has failed already. A nil cause does nothing.
func (r *Reader) Fail(cause error) {
	if cause != nil && r.err == nil {
		r.err = fmt.Errorf("%w: %w", ErrMalformed, cause)
	}
}

func read[T any](r *Reader, decode func(*msgpack.Decoder) (T, error)) (zero T) {
	if r.err != nil {
		return zero
	}
	r.input.Reset(r.rest)
	v, err := decode(r.decoder)
	if r.rest = r.rest[len(r.rest)-r.input.Len():]; err != nil {
		r.Fail(err)
		return zero
	}
	return v
}

// Uint reads an unsigned integer. Nearly every field is a small number or a 64-bit ID, and the decoder makes a call
// through an interface for each part of a value, so those two forms are read in place.
func (r *Reader) Uint() uint64 {
	switch rest := r.rest; {
	case r.err != nil:
	case len(rest) >= 1 && rest[0] <= msgpcode.PosFixedNumHigh:
		r.rest = rest[1:]
		return uint64(rest[0])
	case len(rest) >= 9 && rest[0] == msgpcode.Uint64:
		r.rest = rest[9:]
		return binary.BigEndian.Uint64(rest[1:])
	}
	return read(r, (*msgpack.Decoder).DecodeUint64)
}

// Int reads a signed integer.
func (r *Reader) Int() int64 { return read(r, (*msgpack.Decoder).DecodeInt64) }

// Bool reads a boolean.
func (r *Reader) Bool() bool { return read(r, (*msgpack.Decoder).DecodeBool) }

// UintUpTo reads an unsigned integer of at most limit, so that converting it cannot wrap.
func (r *Reader) UintUpTo(limit uint64) uint64 {
	v := r.Uint()
	if v > limit {
		r.Fail(fmt.Errorf("%d where at most %d is allowed", v, limit))
		return 0
	}
	return v
}

// Index reads an index into a list of n items. The list must not be empty.
func (r *Reader) Index(n int) int { return int(r.UintUpTo(uint64(n - 1))) }

// Count reads the number of items that follow. It is at most limit, and at most the bytes left.
func (r *Reader) Count(limit int) int { return int(r.UintUpTo(uint64(min(limit, len(r.rest))))) }

// Duration reads a duration. It is small enough that adding a few cannot overflow.
func (r *Reader) Duration() time.Duration { return time.Duration(r.UintUpTo(math.MaxInt64 / 8)) }

// Bytes reads a binary value or a string. The result is part of the record, not a copy.
func (r *Reader) Bytes() []byte {
	n := read(r, (*msgpack.Decoder).DecodeBytesLen)
	if n <= 0 {
		return nil
	}
	if n > len(r.rest) {
		r.Fail(fmt.Errorf("a field claims %d bytes and %d remain", n, len(r.rest)))
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

// String reads a string.
func (r *Reader) String() string { return string(r.Bytes()) }
