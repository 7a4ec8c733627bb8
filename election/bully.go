package election

// Garcia-Molina's Bully algorithm:
//
//  1. A peer challenges everyone above it.
//  2. Whoever is challenged answers, and holds an election of its own.
//  3. Whoever hears no answer has won, and tells everyone below it.
//
// The textbook's timeout is SetDown: a peer hears no answer when all whom it could challenge are down.

// A phase is how far this peer's own election has come.
type phase uint8

const (
	idle        phase = iota
	challenging       // nobody has answered yet
	outranked         // a higher peer has answered, and will see the election through
)

func (m *Machine) startBully() {
	if m.favourite == m.self {
		m.declareVictory()
		return
	}
	m.phase = challenging
	for peer := range m.peers {
		if m.isUp(peer) && m.outranks(peer, m.self) {
			m.send(peer, message{kind: challenge})
		}
	}
}

// handleChallenge holds no new election while there is a coordinator. If it did, each late challenge would set off
// more of them, and an election could take a number of messages exponential in the number of peers.
func (m *Machine) handleChallenge(from int) {
	if m.elected && m.favourite == m.self {
		m.send(from, message{kind: victory})
		return
	}
	m.send(from, message{kind: answer})
	if !m.elected && (m.phase == idle || m.favourite == m.self) {
		m.startBully()
	}
}

func (m *Machine) handleAnswer() {
	if m.phase == challenging {
		m.phase = outranked
	}
}

func (m *Machine) declareVictory() {
	m.learnWinner(m.self)
	for peer := range m.peers {
		if m.isUp(peer) && peer != m.self {
			m.send(peer, message{kind: victory})
		}
	}
}
