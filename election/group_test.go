package election

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachAlgorithm(t *testing.T, test func(t *testing.T, algorithm Algorithm)) {
	for _, algorithm := range []Algorithm{Bully, Ring} {
		t.Run(algorithm.String(), func(t *testing.T) { test(t, algorithm) })
	}
}

// numbered returns peers "1", "2", … with those priorities.
func numbered(n int) []Peer {
	peers := make([]Peer, n)
	for i := range peers {
		peers[i] = Peer{Addr: strconv.Itoa(i + 1), Priority: i + 1}
	}
	return peers
}

type packet struct {
	from, to int
	msg      []byte
}

// A group is machines, and the messages on the way between them.
type group struct {
	algorithm Algorithm
	peers     []Peer
	machines  []*Machine // nil while crashed
	inFlight  []packet   // oldest first
}

func newGroup(algorithm Algorithm, peers []Peer) *group {
	g := &group{algorithm: algorithm, peers: peers, machines: make([]*Machine, len(peers))}
	for i := range peers {
		g.boot(i)
	}
	return g
}

func (g *group) boot(i int) { g.machines[i] = NewMachine(g.algorithm, g.peers, i, g.sender(i)) }

func (g *group) sender(from int) func(int, []byte) {
	return func(to int, msg []byte) {
		if to == from {
			panic(fmt.Sprintf("peer %d sent to itself", from))
		}
		g.inFlight = append(g.inFlight, packet{from, to, bytes.Clone(msg)})
	}
}

func (g *group) takeOldest() packet {
	p := g.inFlight[0]
	g.inFlight = g.inFlight[1:]
	return p
}

func (g *group) deliver(p packet) error {
	if g.machines[p.to] == nil {
		return nil
	}
	msg := bytes.Clone(p.msg)
	defer clear(msg) // the machine may not keep it
	return g.machines[p.to].Receive(p.from, msg)
}
