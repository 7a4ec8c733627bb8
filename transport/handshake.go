package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
)

// The protocol versions that this release speaks. Two members talk if their ranges overlap.
const (
	oldestVersion = 1
	newestVersion = 1
)

// magic, the msgpack string "dmutex", opens every connection.
const magic = "\xa6dmutex"

var errStranger = errors.New("the peer does not speak the dmutex protocol")

// exchangeModes is the part of the handshake that is never encrypted. It negotiates nothing: it only lets both sides
// say why they cannot talk. The acceptor speaks second, so a stranger hears nothing.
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
		return errStranger
	}
	if !dialled {
		if _, err := stream.Write(preamble); err != nil {
			return err
		}
	}
	if theirs := securityMode(answer[len(magic)]); theirs != own {
		return refusal{fmt.Errorf("the peer uses %v, and this member uses %v", theirs, own)}
	}
	return nil
}

// A hello is the first frame in each direction. A later release may append fields.
type hello struct {
	oldest, newest uint64 // protocol versions
	incarnation    uint64 // random; tells a restarted process from its predecessor
	addr           string // advertised
	refusal        string // if not empty, why the sender is about to hang up
}

// exchangeHellos returns the peer's hello. The acceptor speaks first, so that a dialler whose certificate it refuses is
// reading when the alert comes. The dialler answers even a hello that it will refuse, so both sides learn why.
func exchangeHellos(w io.Writer, frames *frameReader, own hello, dialled bool) (hello, error) {
	if !dialled {
		if err := own.writeTo(w); err != nil {
			return hello{}, err
		}
	}
	theirs, err := readHello(frames)
	if err != nil {
		return hello{}, err
	}
	if dialled {
		if err := own.writeTo(w); err != nil {
			return hello{}, err
		}
	}
	switch {
	case own.refusal != "":
		return hello{}, refusal{errors.New(own.refusal)}
	case theirs.refusal != "":
		return hello{}, refusal{fmt.Errorf("the peer refuses: %q", theirs.refusal)}
	case max(own.oldest, theirs.oldest) > min(own.newest, theirs.newest):
		return hello{}, refusal{fmt.Errorf("the peer speaks protocol versions %d to %d, and this member %d to %d: "+
			"upgrade the older one", theirs.oldest, theirs.newest, own.oldest, own.newest)}
	}
	if _, err := parseHostPort(theirs.addr); err != nil {
		return hello{}, refusal{fmt.Errorf("the peer's address: %w", err)}
	}
	return theirs, nil
}

func (h hello) writeTo(w io.Writer) error {
	var record, frame bytes.Buffer
	encoder := msgpack.NewEncoder(&record)
	encoder.UseCompactInts(true)
	if err := encoder.EncodeMulti(h.oldest, h.newest, h.incarnation, h.addr, h.refusal); err != nil {
		return err
	}
	writeFrame(&frame, record.Bytes())
	_, err := frame.WriteTo(w)
	return err
}

func readHello(frames *frameReader) (hello, error) {
	size, err := frames.header(maxHello)
	if err != nil {
		return hello{}, err
	}
	record, err := frames.body(size)
	if err != nil {
		return hello{}, err
	}

	var h hello
	rest := bytes.NewBuffer(record)
	decoder := msgpack.NewDecoder(rest)
	malformed := refusal{errors.New("the peer's hello is malformed")}
	for _, number := range []*uint64{&h.oldest, &h.newest, &h.incarnation} {
		if *number, err = decoder.DecodeUint64(); err != nil {
			return hello{}, malformed
		}
	}
	for _, text := range []*string{&h.addr, &h.refusal} {
		length, err := decoder.DecodeBytesLen() // DecodeString would allocate for the length that is claimed
		if err != nil || length < 0 || length > rest.Len() {
			return hello{}, malformed
		}
		*text = string(rest.Next(length))
	}
	return h, nil
}
