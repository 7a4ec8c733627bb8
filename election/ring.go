package election

// The ring algorithm:
//
//  1. A peer sends a roll call to its successor, skipping those who are down.
//  2. Each peer adds itself to the roll and passes it on.
//  3. The peer that finds itself on the roll already picks the highest, and sends that result round.

func (m *Machine) startRing() { m.handleRollCall(newPeerSet(len(m.peers))) }

func (m *Machine) handleRollCall(present peerSet) {
	if !present.has(m.self) {
		present.add(m.self)
		if next := m.successor(); next != m.self {
			m.send(next, message{kind: rollCall, present: present})
			return
		}
	}
	m.handleResult(m.self, m.highest(present.has))
}

// handleResult passes the result on unless that would reach or pass its origin. Waiting for it to arrive there would
// leave it circling for ever if the origin went down.
func (m *Machine) handleResult(origin, winner int) {
	m.learnWinner(winner)
	if next := m.successor(); m.distance(origin, next) > m.distance(origin, m.self) {
		m.send(next, message{kind: result, origin: origin, winner: winner})
	}
}

// successor returns the next peer that is up, which is this one if it is alone.
func (m *Machine) successor() int {
	next := (m.self + 1) % len(m.peers)
	for m.down[next] {
		next = (next + 1) % len(m.peers)
	}
	return next
}

// distance counts the steps from one peer to another, in the direction of the ring.
func (m *Machine) distance(from, to int) int { return (to - from + len(m.peers)) % len(m.peers) }

// A peerSet has a bit for each peer, so that the roll of 1,024 takes 128 bytes.
type peerSet []byte

func newPeerSet(peers int) peerSet { return make(peerSet, (peers+7)/8) }

func (s peerSet) has(peer int) bool { return s[peer/8]&(1<<(peer%8)) != 0 }

func (s peerSet) add(peer int) { s[peer/8] |= 1 << (peer % 8) }
