// Package wire is the msgpack encoding of everything that members send or store.
//
// A record is a flat run of msgpack values, and a record inside another is one binary value. A reader takes the
// fields it knows and ignores the rest, so a later release may append fields. Nothing here decodes by reflection or
// recurses, and no claimed length is believed beyond the bytes that are really there.
package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// ErrMalformed matches every decoding error.
var ErrMalformed = errors.New("malformed message")

// A Writer builds one record at a time, and allocates nothing once its buffer has grown.
type Writer struct {
	buffer    []byte
	discarded int // bytes at the start of buffer
}

// NewWriter returns an empty Writer.
func NewWriter() *Writer { return &Writer{buffer: make([]byte, 0, 64)} }

// Reset starts a new record.
func (w *Writer) Reset() { w.buffer, w.discarded = w.buffer[:0], 0 }

// Record returns what was written. It is valid until the next write, Discard or Reset.
func (w *Writer) Record() []byte { return w.buffer[w.discarded:] }

// Discard drops the first n bytes, which lets a Writer serve as a queue of values. The rest moves to the front once it is
// no more than what has been dropped, so the work is proportional to that.
func (w *Writer) Discard(n int) {
	if w.discarded += n; 2*w.discarded >= len(w.buffer) {
		w.buffer, w.discarded = append(w.buffer[:0], w.Record()...), 0
	}
}

// Uint appends an unsigned integer.
func (w *Writer) Uint(v uint64) { w.buffer = msgp.AppendUint64(w.buffer, v) }

// Int appends a signed integer. One that is not negative takes the unsigned form, as in every release: some records are
// compared by their hashes.
func (w *Writer) Int(v int64) {
	if v >= 0 {
		w.Uint(uint64(v))
	} else {
		w.buffer = msgp.AppendInt64(w.buffer, v)
	}
}

// Count appends an index or a number of items, which must not be negative.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Duration appends a duration in nanoseconds. A negative one becomes zero.
func (w *Writer) Duration(d time.Duration) { w.Uint(uint64(max(d, 0))) }

// Bool appends a boolean.
func (w *Writer) Bool(v bool) { w.buffer = msgp.AppendBool(w.buffer, v) }

// String appends a string.
func (w *Writer) String(s string) { w.buffer = msgp.AppendString(w.buffer, s) }

// Bytes appends a binary value, such as a nested record. Nil and empty are the same.
func (w *Writer) Bytes(b []byte) { w.buffer = msgp.AppendBytes(w.buffer, b) }

// A Reader takes a record apart. After the first error every call returns zero, so check Err once, at the end.
type Reader struct {
	size int    // of the record
	rest []byte // what has not been read
	err  error
}

// NewReader returns a Reader of record. Reuse it with Reset to decode without allocating.
func NewReader(record []byte) *Reader { return &Reader{size: len(record), rest: record} }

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

func read[T any](r *Reader, decode func([]byte) (value T, rest []byte, err error)) (zero T) {
	if r.err != nil {
		return zero
	}
	value, rest, err := decode(r.rest)
	if err != nil {
		r.Fail(err)
		return zero
	}
	r.rest = rest
	return value
}

// Uint reads an unsigned integer.
func (r *Reader) Uint() uint64 { return read(r, msgp.ReadUint64Bytes) }

// Int reads a signed integer.
func (r *Reader) Int() int64 { return read(r, msgp.ReadInt64Bytes) }

// Bool reads a boolean.
func (r *Reader) Bool() bool { return read(r, msgp.ReadBoolBytes) }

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
	if field := read(r, decodeBytes); len(field) > 0 {
		return slices.Clip(field)
	}
	return nil
}

func decodeBytes(b []byte) (field, rest []byte, err error) {
	const bin32, str32 = 0xc6, 0xdb
	switch {
	case len(b) > 1 && (b[0] == bin32 || b[0] == str32) && b[1] > math.MaxInt8:
		// Where int has 32 bits, msgp would take this length for a negative one, and panic.
		return nil, nil, errors.New("a field claims 2 GiB or more")
	case msgp.NextType(b) == msgp.StrType:
		return msgp.ReadStringZC(b)
	}
	return msgp.ReadBytesZC(b)
}

// String reads a string.
func (r *Reader) String() string { return string(r.Bytes()) }
