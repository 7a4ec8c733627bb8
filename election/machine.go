package election

import "github.com/godmutex/go-dmutex/internal/wire"

// nobody stands where a peer's position is not known.
const nobody = -1

// A Machine is one peer's part in an election, for programs that bring their own messaging and failure detection.
// Others want an [Elector]. It is passive, with no goroutine and no clock, and is not safe for concurrent use. Peers
// are named by their position in the list given to [NewMachine].
//
// Its driver says who is down, and calls Start whenever there is no coordinator. Messages may be repeated or
// reordered. Where they may also be lost, or peers fail, the driver repeats Start until there is a coordinator.
// Otherwise one Start, by any one peer, gives every peer the same coordinator.
type Machine struct {
	algorithm Algorithm
	peers     []Peer
	self      int
	transmit  func(to int, msg []byte)
	writer    *wire.Writer
	reader    *wire.Reader

	down      []bool
	favourite int   // the highest peer that is not down
	elected   bool  // the favourite has been announced as the winner
	early     int   // a winner announced while another was the favourite, or nobody
	phase     phase // of Bully
}

// NewMachine returns the machine of peers[self], with nobody down and no coordinator. Every peer must be given the
// same algorithm and the same list, in ring order and with distinct addresses. The list must not change afterwards.
//
// The machine calls send from its own methods, never for self; send must not keep msg or call the machine.
// NewMachine panics if the algorithm does not exist or self is not a position in peers.
func NewMachine(algorithm Algorithm, peers []Peer, self int, send func(to int, msg []byte)) *Machine {
	if err := algorithm.check(); err != nil {
		panic(err)
	}
	if self < 0 || self >= len(peers) {
		panic("election: self is not a position in peers")
	}
	m := &Machine{
		algorithm: algorithm,
		peers:     peers,
		self:      self,
		transmit:  send,
		writer:    wire.NewWriter(),
		reader:    wire.NewReader(nil),
		down:      make([]bool, len(peers)),
		early:     nobody,
	}
	m.favourite = m.highest(m.isUp)
	return m
}

// Start begins an election, or begins it again.
func (m *Machine) Start() {
	if m.algorithm == Bully {
		m.startBully()
	} else {
		m.startRing()
	}
}

// Receive handles a message from another peer's machine, and does not keep msg. A message that makes no sense gives an
// error and changes nothing.
func (m *Machine) Receive(from int, msg []byte) error {
	received, err := m.decode(from, msg)
	if err != nil {
		return err
	}
	switch received.kind {
	case challenge:
		m.handleChallenge(from)
	case answer:
		m.handleAnswer()
	case victory:
		m.learnWinner(from)
	case rollCall:
		m.handleRollCall(received.present)
	case result:
		m.handleResult(received.origin, received.winner)
	}
	return nil
}

// SetDown says whether another peer counts as crashed. The coordinator loses office when it goes down, and when a peer
// that outranks it comes back.
func (m *Machine) SetDown(peer int, down bool) {
	if peer == m.self || m.down[peer] == down {
		return
	}
	m.down[peer] = down
	if down && m.early == peer {
		m.early = nobody
	}
	favourite := m.highest(m.isUp)
	if favourite == m.favourite {
		return
	}
	m.favourite, m.elected = favourite, false
	switch {
	case m.early == favourite:
		m.learnWinner(favourite)
	case m.phase == challenging && favourite == m.self:
		m.declareVictory()
	}
}

// Coordinator returns the elected peer, if there is one. It is never a peer that is down, nor one outranked by a peer
// that is up.
func (m *Machine) Coordinator() (peer int, ok bool) {
	if !m.elected {
		return nobody, false
	}
	return m.favourite, true
}

// learnWinner takes an announcement. The textbook believes each one, which is wrong when they can be late: 6 wins
// while 7 is down, 7 returns and wins, and whoever then gets 6's announcement follows 6 for good. So one that
// disagrees with who is down here is put aside, in case it is this peer that is behind.
func (m *Machine) learnWinner(winner int) {
	if winner != m.favourite {
		m.early = winner
		return
	}
	m.elected, m.early, m.phase = true, nobody, idle
}

func (m *Machine) isUp(peer int) bool { return !m.down[peer] }

func (m *Machine) outranks(p, q int) bool { return m.peers[p].Outranks(m.peers[q]) }

// highest returns the winner among this peer and the candidates.
func (m *Machine) highest(isCandidate func(peer int) bool) int {
	best := m.self
	for peer := range m.peers {
		if isCandidate(peer) && m.outranks(peer, best) {
			best = peer
		}
	}
	return best
}
