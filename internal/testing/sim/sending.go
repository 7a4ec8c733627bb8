package sim

import (
	"bytes"
	"time"

	"github.com/godmutex/go-dmutex/internal/driver/pacer"
)

// A blockage is a transport whose Send does not return.
type blockage struct {
	peer  *machine       // nil if it blocks for all
	stuck []*pacer.Batch // those whose senders are blocked
}

// send passes the outbox to the network, apart from the batches whose Send blocks.
func (p *process) send() {
	for batch := p.outbox.Take(); batch != nil; batch = p.outbox.Take() {
		if b := p.blockage; b != nil && (b.peer == nil || b.peer.addr == batch.Peer()) {
			b.stuck = append(b.stuck, batch)
		} else {
			p.transmit(batch)
		}
	}
}

func (p *process) transmit(batch *pacer.Batch) {
	batch.Each(func(addr string, packet []byte) {
		if len(packet) == 0 { // see Redial
			p.dialer.balanced = nil
		} else {
			p.sendPacket(addr, packet, firstDialPause)
		}
	})
	p.outbox.Done(batch)
}

// Like the TCP transport, a client dials again if the balancer has led it to a closed port, though fewer times.
const (
	firstDialPause = 10 * time.Millisecond
	lastDialPause  = 160 * time.Millisecond
)

func (p *process) sendPacket(addr string, packet []byte, dialPause time.Duration) {
	to, d := p.destination(addr), &p.dialer
	if to == nil {
		return
	}
	p.world.network.send(p.machine, to, packet)
	if refused := addr == balancerAddr && d.balanced == nil; refused && !d.pausing && dialPause <= lastDialPause {
		d.pausing, packet = true, bytes.Clone(packet)
		p.after(dialPause, func() {
			d.pausing = false
			p.sendPacket(addr, packet, 2*dialPause)
		})
	}
}

// blockSend has every Send to a peer, or to anybody if that is nil, block until unblockSend.
func (p *process) blockSend(peer *machine) {
	whom := "anybody"
	if peer != nil {
		whom = peer.addr
	}
	p.world.logf("%s blocks in any Send to %s", p.addr, whom)
	p.blockage = &blockage{peer: peer}
}

// unblockSend lets the blocked senders go on, so that all that has piled up goes out late.
func (p *process) unblockSend() {
	if b := p.blockage; b != nil {
		p.world.logf("%s no longer blocks in Send", p.addr)
		p.blockage = nil
		p.do(func() {
			for _, batch := range b.stuck {
				p.transmit(batch)
			}
		})
	}
}

// blockOneSender is the fault of a transport that breaks its contract, for one peer or for all.
func (t *trial) blockOneSender() {
	if p, ok := t.running(); ok && p.blockage == nil {
		p.blockSend(pick(t.rand, nil, pick(t.rand, t.machines...)))
		t.after(t.span()+t.span(), p.unblockSend)
	}
}
