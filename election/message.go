package election

import (
	"errors"
	"fmt"
)

// A kind is a message's first field. The numbers are part of the wire format.
type kind uint64

const (
	challenge kind = iota + 1 // Bully: to a higher peer
	answer                    // Bully: the sender is alive, and takes the election over
	victory                   // Bully: the sender has won
	rollCall                  // Ring: the first round
	result                    // Ring: the second round
)

type message struct {
	kind           kind
	present        peerSet // of a roll call: the peers that it has visited
	origin, winner int     // of a result: who sent it round, and who has won
}

func (m *Machine) send(to int, msg message) {
	w := m.writer
	w.Reset()
	w.Uint(uint64(msg.kind))
	switch msg.kind {
	case rollCall:
		w.Bytes(msg.present)
	case result:
		w.Count(msg.origin)
		w.Count(msg.winner)
	}
	m.transmit(to, w.Record())
}

// decode returns a message that shares no memory with encoded, and that this peer's algorithm could have sent it.
func (m *Machine) decode(from int, encoded []byte) (message, error) {
	if from < 0 || from >= len(m.peers) || from == m.self {
		return message{}, fmt.Errorf("election: the sender, %d, is not the position of another peer", from)
	}
	r := m.reader
	r.Reset(encoded)
	defer r.Reset(nil)

	msg := message{kind: kind(r.Uint())}
	switch {
	case m.algorithm == Bully && (msg.kind == challenge || msg.kind == answer || msg.kind == victory):
		if (msg.kind == challenge) != m.outranks(m.self, from) {
			r.Fail(errors.New("the sender ranks the peers differently"))
		}
	case m.algorithm == Ring && msg.kind == rollCall:
		msg.present = newPeerSet(len(m.peers))
		roll := r.Bytes()
		if len(roll) != len(msg.present) {
			r.Fail(errors.New("the roll is for another number of peers"))
		}
		copy(msg.present, roll)
	case m.algorithm == Ring && msg.kind == result:
		msg.origin, msg.winner = r.Index(len(m.peers)), r.Index(len(m.peers))
	default:
		r.Fail(fmt.Errorf("the %v algorithm has no message of kind %d", m.algorithm, msg.kind))
	}
	if err := r.Err(); err != nil {
		return message{}, fmt.Errorf("election: from %s: %w", m.peers[from].Addr, err)
	}
	return msg, nil
}
