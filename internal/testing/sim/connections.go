package sim

import "time"

// redialPause is how long a transport waits before it dials a peer again that has refused it.
const redialPause = 100 * time.Millisecond

// connect notes that a packet has passed between two machines, so that their processes share a connection.
func connect(a, b *machine) {
	a.process.connectTo(b)
	b.process.connectTo(a)
}

func (p *process) connectTo(m *machine) {
	for len(p.connected) <= m.index {
		p.connected = append(p.connected, false)
	}
	p.connected[m.index] = true
}

// resetConnections tells each peer that has a connection with p that it was reset.
func (p *process) resetConnections() {
	for index, connected := range p.connected {
		if connected {
			p.world.network.reset(p.world.machines[index], p.machine)
		}
	}
	p.connected = nil
	p.hangUp()
}

// refuse answers a packet for a machine where no process runs.
func (n *network) refuse(from, to *machine) {
	last, refused := n.refusedAt[route{from, to}]
	if !to.unplugged && !to.client && (!refused || n.world.now >= last+redialPause) {
		n.refusedAt[route{from, to}] = n.world.now
		n.reset(from, to)
	}
}

// reset has the process at m hear that its connection with a peer is gone. Like a packet, the news may be late or lost.
func (n *network) reset(m, peer *machine) {
	w, p := n.world, m.process
	if m == peer || n.cuts[route{peer, m}] || w.chance(n.loss) {
		return
	}
	p.after(n.travelTime(), func() {
		w.logf("    %s hears of a reset by %s", p.addr, peer.addr)
		p.dialer.noteReset(peer)
		p.member.Reset(p.time(), peer.addr)
	})
}
