//go:build unix

package chaos

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"
)

// A Speed describes each direction of each link of a [SlowProxy].
type Speed struct {
	BitsPerSecond int
	Delay         time.Duration // one way
}

// A wire is one direction of a slow link. All connections between its two members share it.
type wire struct {
	Speed
	mu     sync.Mutex
	freeAt Time // when it will have sent all that it has been given
}

// transmit waits for the wire to be free, and returns when the last of so many bytes will arrive at its other end.
func (w *wire) transmit(size int) (arrival Time) {
	w.mu.Lock()
	begin := max(w.freeAt, Now())
	w.freeAt = begin + time.Duration(8*size)*time.Second/time.Duration(w.BitsPerSecond)
	arrival = w.freeAt + w.Delay
	w.mu.Unlock()
	time.Sleep(begin - Now())
	return arrival
}

// maxChunksInFlight is more than a wire carries within its delay, so a delayLine fills only if the receiver stops reading.
const maxChunksInFlight = 4096

// A delayLine writes chunks to a connection, each at its time of arrival.
type delayLine struct {
	chunks  chan chunk
	drained chan struct{}
}

type chunk struct {
	data    []byte
	arrival Time
}

// newDelayLine closes src if dst fails, so that the sender finds out.
func newDelayLine(dst io.Writer, src net.Conn) *delayLine {
	line := &delayLine{chunks: make(chan chunk, maxChunksInFlight), drained: make(chan struct{})}
	go func() {
		defer close(line.drained)
		for c := range line.chunks {
			time.Sleep(c.arrival - Now())
			if _, err := dst.Write(c.data); err != nil {
				_ = src.Close()
			}
		}
	}()
	return line
}

func (l *delayLine) send(data []byte, arrival Time) { l.chunks <- chunk{bytes.Clone(data), arrival} }

// drain returns when all that was sent has been written.
func (l *delayLine) drain() {
	close(l.chunks)
	<-l.drained
}
