package dmutex

import "github.com/godmutex/go-dmutex/transport"

const (
	maxOutboxBytes  = 64 << 20 // past this packets are lost, as on any network; it takes a Send that blocks
	keptOutboxBytes = 64 << 10
)

// An outbox holds packets from the event that made them until they are sent.
type outbox struct {
	packets []outgoing
	bytes   []byte
}

type outgoing struct {
	to  string
	end int // in bytes
}

func (o *outbox) empty() bool { return len(o.packets) == 0 }

func (o *outbox) add(to string, packet []byte) {
	if len(o.bytes) < maxOutboxBytes {
		o.bytes = append(o.bytes, packet...)
		o.packets = append(o.packets, outgoing{to: to, end: len(o.bytes)})
	}
}

func (o *outbox) drain(t transport.Transport) {
	start := 0
	for _, p := range o.packets {
		t.Send(p.to, o.bytes[start:p.end:p.end])
		start = p.end
	}
	if o.packets, o.bytes = o.packets[:0], o.bytes[:0]; cap(o.bytes) > keptOutboxBytes {
		*o = outbox{}
	}
}
