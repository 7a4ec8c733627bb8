package membership

import (
	"math"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A kind says what a message means. None is needed for safety, and any may be lost. Unknown ones are ignored.
type kind uint8

const (
	kindViewWritten kind = iota + 1 // read the store
	kindBeacon                      // a watcher has just read the store
	kindAccused                     // read the store: you are one end of a cut
	kindKnock
	kindWelcome // with the member's key
	kindReady   // with the newcomer's key, and the epoch whose members have all answered
)

type message struct {
	kind  kind
	epoch uint64
	key   string
}

func (m *Machine) send(to string, msg message) {
	m.writer.Reset()
	m.writer.Uint(uint64(msg.kind))
	m.writer.Uint(msg.epoch)
	m.writer.String(msg.key)
	m.host.Send(to, m.writer.Record())
}

func decodeMessage(r *wire.Reader) message {
	msg := message{kind: kind(r.UintUpTo(math.MaxUint8)), epoch: r.UintUpTo(MaxEpoch)}
	key := r.Bytes()
	msg.key = string(key[:min(len(key), maxKeyBytes)])
	return msg
}

// Receive handles a message from another process.
func (m *Machine) Receive(now Time, from string, encoded []byte) error {
	m.reader.Reset(encoded)
	msg := decodeMessage(m.reader)
	if err := m.reader.Err(); err != nil {
		return err
	}
	m.CheckLease(now)
	m.hint(msg.epoch)
	switch msg.kind {
	case kindBeacon:
		if m.entered != nil && msg.epoch == m.entered.Epoch {
			m.heardAt = now.Mono
		}
	case kindAccused:
		m.wanted = m.wanted || now.Mono-m.startedAt >= m.lease/10
	case kindKnock:
		m.handleKnock(from)
	case kindWelcome:
		m.handleWelcome(msg.key)
	case kindReady:
		m.handleReady(from, msg)
	}
	m.advance()
	return nil
}
