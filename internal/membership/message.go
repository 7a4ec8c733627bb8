package membership

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A kind says what a message means. Any message may be lost or repeated.
type kind uint64

const (
	kindViewWritten kind = iota + 1 // list the store
	kindBeacon                      // a watcher has just listed the store
	kindAccused                     // list the store: you are one end of a cut
	kindKnock                       // from a newcomer, with its key unless it is of the first release
	kindWelcome                     // the answer, with the member's key
	kindReady                       // from a newcomer, with its key: all whom it needs in this epoch have answered
	kindViewChange                  // a view has been written, and this is what it changes
	kindPing                        // from a coordinator or deputy, with its key
	kindPong                        // the answer, with the member's key
	kindCount
)

func (k kind) known() bool { return k > 0 && k < kindCount }

// Every message starts with a kind, an epoch and a key, because the first release reads those before it looks at the
// kind.
type message struct {
	kind  kind
	epoch uint64 // of a view that the sender knows, or zero
	key   string

	change  []byte        // of kindViewChange: an encoded viewChange
	askedAt time.Duration // of a ping, by its sender's clock; the pong repeats it
	fitness fitness       // of a pong's sender
}

func (m message) encode(w *wire.Writer) {
	w.Uint(uint64(m.kind))
	w.Uint(m.epoch)
	w.String(m.key)
	switch m.kind {
	case kindViewChange:
		w.Bytes(m.change)
	case kindPing:
		w.Duration(m.askedAt)
	case kindPong:
		w.Duration(m.askedAt)
		w.Uint(uint64(m.fitness.pace))
		w.Bool(m.fitness.leaving)
	}
}

// decodeMessage reads nothing but the kind of a message whose kind it does not know.
func decodeMessage(r *wire.Reader) message {
	m := message{kind: kind(r.Uint())}
	if !m.kind.known() {
		return m
	}
	m.epoch = r.UintUpTo(MaxEpoch)
	key := r.Bytes()
	m.key = string(key[:min(len(key), maxKeyBytes)])
	switch m.kind {
	case kindViewChange:
		m.change = r.Bytes()
	case kindPing:
		m.askedAt = r.Duration()
	case kindPong:
		m.askedAt = r.Duration()
		m.fitness = fitness{pace: pace(min(r.Uint(), uint64(slow))), leaving: r.Bool()}
	}
	return m
}

// An outbox sends the messages of all parts.
type outbox struct {
	transmit func(to string, incarnation uint64, message []byte)
	writer   *wire.Writer
}

// send sends a message that only the given incarnation takes or, if it has no key, whoever has its address.
func (o *outbox) send(to Member, m message) {
	var incarnation uint64
	if to.Key != "" {
		incarnation = to.ID()
	}
	o.writer.Reset()
	m.encode(o.writer)
	o.transmit(to.Addr, incarnation, o.writer.Record())
}
