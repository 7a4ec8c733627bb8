package link

import "github.com/godmutex/go-dmutex/internal/wire"

// A loopback holds the messages that a member sends to itself. They wait until the code that sent them has returned,
// so that no algorithm is called from within itself.
type loopback struct {
	queue, spare *wire.Writer
	reader       *wire.Reader
}

func newLoopback() loopback {
	return loopback{queue: wire.NewWriter(), spare: wire.NewWriter(), reader: wire.NewReader(nil)}
}

func (o *loopback) add(message []byte) { o.queue.Bytes(message) }

// drain delivers the messages so far, and reports whether there were any. Those that deliver adds wait for the next call.
func (o *loopback) drain(deliver func(message []byte)) bool {
	batch := o.queue.Record()
	if len(batch) == 0 {
		return false
	}
	o.queue, o.spare = o.spare, o.queue
	for o.reader.Reset(batch); o.reader.More(); {
		deliver(o.reader.Bytes())
	}
	if o.spare.Reset(); len(batch) > keptBytes {
		o.spare = wire.NewWriter()
	}
	return true
}
