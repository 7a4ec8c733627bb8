package transport

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"go.uber.org/zap"
)

// What version 1 sends over plain TCP. These bytes must never change: releases in the field speak them.
const (
	goldenPreamble = "\xa6dmutex\x00"
	goldenHello    = "\xc4\x08" + "\x01\x01\x07\xa3a:1\xa0" // versions 1 to 1, incarnation 7, "a:1", no refusal
	goldenMessage  = "\xc4\x02hi"
)

// A script is a connection whose peer's words are fixed.
type script struct {
	io.Reader
	io.Writer
}

// greet runs the handshake of plain TCP against what a peer says.
func greet(peer io.Reader, said io.Writer, dialled bool) (hello, *frameReader, error) {
	if err := exchangeModes(script{peer, said}, modePlain, dialled); err != nil {
		return hello{}, nil, err
	}
	frames := newFrameReader(peer)
	exchange := helloAsAcceptor
	if dialled {
		exchange = helloAsDialler
	}
	theirs, err := exchange(said, frames, hello{oldest: 1, newest: 1, incarnation: 7, addr: "a:1"}, admitAll)
	return theirs, frames, err
}

func TestHandshakeBytesAreGolden(t *testing.T) {
	for _, dialled := range []bool{true, false} {
		var said strings.Builder
		theirs, _, err := greet(strings.NewReader(goldenPreamble+goldenHello), &said, dialled)
		require.NoError(t, err)
		require.Equal(t, hello{oldest: 1, newest: 1, incarnation: 7, addr: "a:1"}, theirs)
		require.Equal(t, goldenPreamble+goldenHello, said.String())
	}
}

func TestVersion2BytesAreGolden(t *testing.T) {
	const helloBytes = "\xc4\x09" + "\x01\x02\x07\xa3a:1\xa0\x09" // as goldenHello, up to version 2, up for 9 ms
	const admitted = "\xc4\x00"
	own := hello{oldest: 1, newest: 2, incarnation: 7, addr: "a:1", uptime: 9 * time.Millisecond}

	var acceptorSaid, diallerSaid strings.Builder
	theirs, err := helloAsAcceptor(&acceptorSaid, newFrameReader(strings.NewReader(helloBytes)), own, admitAll)
	require.NoError(t, err)
	require.Equal(t, own, theirs)
	require.Equal(t, helloBytes+admitted, acceptorSaid.String())

	_, err = helloAsDialler(&diallerSaid, newFrameReader(strings.NewReader(helloBytes+admitted)), own, admitAll)
	require.NoError(t, err)
	require.Equal(t, helloBytes, diallerSaid.String())
}

func TestFrameBytesAreGolden(t *testing.T) {
	for size, header := range map[int]string{
		0: "\xc4\x00", 255: "\xc4\xff", 256: "\xc5\x01\x00", 65535: "\xc5\xff\xff", 65536: "\xc6\x00\x01\x00\x00",
	} {
		var frame bytes.Buffer
		msg := strings.Repeat("x", size)
		writeFrame(&frame, []byte(msg))
		require.True(t, header+msg == frame.String(), "size %d", size)
	}
}

func TestALaterReleaseIsHeard(t *testing.T) {
	m := newMember(t, TCPConfig{})
	const laterHello = "\xc4\x0c" + "\x01\x03\x07\xa3a:1\xa0\x09" + "\x92\x01\x02" // versions 1 to 3, and one more field
	_, err := io.WriteString(rawDial(t, m.Addr()), goldenPreamble+laterHello+"\xc0"+goldenMessage)
	require.NoError(t, err)
	require.Equal(t, delivery{"a:1", "hi"}, m.next(t))
}

func TestABadHandshakeIsRefusedWithItsCause(t *testing.T) {
	for said, want := range map[string]string{
		"\xc4\x08\x03\x04\x07\xa3a:1\xa0":          "versions 3 to 4, and this member 1 to 2",
		"\xc4\x0c\x01\x01\x07\xa3a:1\xa4no\x1b\n":  `refuses: "no\x1b\n"`,
		"\xc4\x08\x01\x01\x07\xa3\n\n\n\xa0":       `address: "\n\n\n"`,
		"\xc4\x08\x01\x01\x07\xdb\xff\xff\xff\xff": "malformed",
		"\xc4\x01\x01":                            "malformed",
		"\xc6\xff\xff\xff\xff":                    "4294967295 bytes is over the limit of 1024",
		"\xdd\xff\xff\xff\xff":                    "where a frame should start",
		strings.Repeat("\xc0", maxHandshakeBytes): "over the limit of 32768 bytes",
	} {
		m := newMember(t, TCPConfig{})
		raw := rawDial(t, m.Addr())
		_, err := io.WriteString(raw, goldenPreamble+said+goldenMessage)
		require.NoError(t, err)
		awaitHangUp(t, raw)
		m.awaitLog(t, zap.ErrorLevel, want)
		require.Empty(t, m.mailbox)
	}
}

func TestAClaimedLengthAllocatesNothingAhead(t *testing.T) {
	before := memoryInUse()
	readers := make([]*frameReader, 100)
	for i := range readers {
		readers[i] = newFrameReader(strings.NewReader("\xc6\x00\x10\x00\x00 and little else"))
		size, err := readers[i].header(MaxMessage)
		require.NoError(t, err)
		_, err = readers[i].body(size)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	require.Less(t, memoryInUse()-before, len(readers)*16<<10)
	require.NotNil(t, readers[0])
}

func readFrames(frames *frameReader) (msgs []string) {
	for {
		size, err := frames.header(MaxMessage)
		if err != nil {
			return msgs
		}
		msg, err := frames.body(size)
		if err != nil {
			return msgs
		}
		msgs = append(msgs, string(msg))
	}
}

// parseFrames is the naive oracle of a frameReader.
func parseFrames(stream []byte) (msgs []string) {
	for len(stream) > 0 {
		code := stream[0]
		if stream = stream[1:]; code == 0xc0 || code == 0xc2 || code == 0xc3 {
			continue
		}
		width := map[byte]int{0xc4: 1, 0xc5: 2, 0xc6: 4}[code]
		if width == 0 || width > len(stream) {
			break
		}
		var size uint64
		for _, b := range stream[:width] {
			size = size<<8 | uint64(b)
		}
		if stream = stream[width:]; size > uint64(min(len(stream), MaxMessage)) {
			break
		}
		msgs, stream = append(msgs, string(stream[:size])), stream[size:]
	}
	return msgs
}

func FuzzFrameReader(f *testing.F) {
	large, err := msgpack.Marshal(make([]byte, 5000))
	require.NoError(f, err)
	f.Add(append(large, goldenMessage...))
	f.Add([]byte(goldenMessage + "\xc0\xc4\x00\xc5\x00\x01x\xc6\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		want := parseFrames(stream)
		require.Equal(t, want, readFrames(newFrameReader(bytes.NewReader(stream))))
		require.Equal(t, want, readFrames(newFrameReader(iotest.OneByteReader(bytes.NewReader(stream)))))
	})
}

func FuzzHandshake(f *testing.F) {
	f.Add([]byte(goldenPreamble+goldenHello+goldenMessage), true)
	f.Add([]byte(goldenPreamble+"\xc4\x08\x01\x01\x07\xdb\xff\xff\xff\xff"), false)
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"), false)
	f.Fuzz(func(t *testing.T, stream []byte, dialled bool) {
		var said bytes.Buffer
		theirs, frames, err := greet(bytes.NewReader(stream), &said, dialled)
		if !dialled && !bytes.HasPrefix(stream, []byte(magic)) {
			require.Zero(t, said.Len(), "a stranger hears nothing")
		}
		if err != nil {
			require.NotRegexp(t, `[[:cntrl:]]`, err.Error())
			return
		}
		require.True(t, theirs.oldest <= 1 && 1 <= theirs.newest)
		readFrames(frames)

		var again bytes.Buffer
		require.NoError(t, sendFrame(&again, theirs.encode()))
		reread, err := readHello(newFrameReader(&again))
		require.NoError(t, err)
		require.Equal(t, theirs, reread)
	})
}
