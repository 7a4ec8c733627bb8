package sim

import (
	"bytes"
	"hash/crc32"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A network carries packets between machines. Jitter reorders them even when there is no fault.
type network struct {
	world *world
	packetFaults
	cuts    map[route]bool
	detours map[route]*machine // who gets the packets of a route in place of their addressee

	// intercept, if set, sees each packet as it is sent. It may change it, and drops it by returning false.
	intercept func(*packet) bool

	delayedUntil time.Duration // when the last packet that a fault has delayed arrives

	busyUntil map[route]time.Duration // when a route of limited bandwidth will have sent what it has been given

	refusedAt map[route]time.Duration // when a dial last found no process

	balancerTurn int

	sent, bytesSent [wire.Envelopes + 1]int // by the channel that is carried
	spare           []*packet
}

// A route is one direction between two machines.
type route struct{ from, to *machine }

// packetFaults are the chances of each fault for a packet.
type packetFaults struct {
	loss, repeat, delay, misdelivery float64
	maxDelay                         time.Duration
}

type packet struct {
	network  *network
	from, to *machine
	sender   *process // which may have ended by the time that the packet arrives
	bytes    []byte
}

var channelNames = map[wire.Channel]string{
	wire.Locks: "locks", wire.Membership: "membership", wire.Raft: "raft", wire.RollCall: "roll call",
	wire.Relay: "relay", wire.Envelopes: "ping",
}

// channel reads the packet's second field. The first two take a byte each.
func (p *packet) channel() wire.Channel { return wire.Channel(p.bytes[1]) }

// carried returns the channel of the packet in an envelope, and otherwise the packet's own.
func (p *packet) carried() wire.Channel {
	if p.channel() != wire.Envelopes {
		return p.channel()
	}
	r := wire.NewReader(p.bytes)
	r.Reset(wire.DecodePacket(r).Body)
	_, _, _ = r.Uint(), r.Bytes(), r.Bytes() // the leg and both ends
	if inner := wire.PeekChannel(r.Bytes()); inner > 0 && inner < wire.Envelopes {
		return inner
	}
	return wire.Envelopes
}

func (n *network) send(from, to *machine, encoded []byte) {
	w, p := n.world, n.newPacket(from, to, encoded)
	n.maybeMisroute(p)
	carried := p.carried()
	n.sent[carried]++
	n.bytesSent[carried] += len(encoded)
	if n.intercept != nil && !n.intercept(p) || n.cuts[route{from, p.to}] || w.chance(n.loss) {
		p.log("is lost")
		return
	}
	n.launch(p)
	if w.chance(n.repeat) {
		n.launch(n.newPacket(from, p.to, p.bytes))
	}
}

// maybeMisroute may pick another machine for a packet. It spares a roll call that would return to its sender, who would
// rightly conclude that its list of voters is wrong, and refuse to join.
func (n *network) maybeMisroute(p *packet) {
	to := n.detours[route{p.from, p.to}]
	if to == nil && n.world.chance(n.misdelivery) {
		to = pick(n.world.rand, n.world.machines...)
	}
	if to != nil && to != p.to && (to != p.from || p.channel() != wire.RollCall) {
		p.to, to.getsStrays = to, true
	}
}

func (n *network) newPacket(from, to *machine, encoded []byte) *packet {
	if len(n.spare) == 0 {
		n.spare = append(n.spare, &packet{network: n})
	}
	p := n.spare[len(n.spare)-1]
	n.spare = n.spare[:len(n.spare)-1]
	p.from, p.to, p.sender, p.bytes = from, to, from.process, append(p.bytes[:0], encoded...)
	return p
}

func (n *network) launch(p *packet) {
	arrival := n.world.now + n.queue(p) + n.travelTime()
	if to := p.to.process; to != nil && to.readLag > 0 {
		arrival += to.readLag
		n.delayedUntil = max(n.delayedUntil, arrival)
	}
	n.world.agenda.add(arrival, p)
}

func (n *network) travelTime() time.Duration {
	w := n.world
	if w.chance(n.delay) {
		delay := w.hop() + w.upTo(n.maxDelay)
		n.delayedUntil = max(n.delayedUntil, w.now+delay)
		return delay
	}
	return w.hop()
}

// queue returns how long a packet takes to leave its machine. As on a TCP connection, it waits behind all earlier ones
// of its route, and none is dropped.
func (n *network) queue(p *packet) time.Duration {
	w, r := n.world, route{p.from, p.to}
	if w.bandwidth == 0 {
		return 0
	}
	n.busyUntil[r] = max(n.busyUntil[r], w.now) + time.Duration(len(p.bytes))*time.Second/time.Duration(w.bandwidth)
	return n.busyUntil[r] - w.now
}

// happen delivers the packet to whichever process now runs on the machine. The buffer is then reused, so that a member
// which wrongly keeps it sees it change.
func (p *packet) happen() {
	switch to := p.to.process; {
	case to == nil || to.dead:
		p.network.refuse(p.from, p.to)
	case to.paused:
		connect(p.from, p.to)
		p.log("waits")
		kept := *p
		kept.bytes = bytes.Clone(p.bytes)
		to.do(func() { to.receive(&kept) })
	default:
		p.log("arrives")
		connect(p.from, p.to)
		to.receive(p)
		to.finish()
	}
	p.network.spare = append(p.network.spare, p)
}

func (p *packet) log(fate string) {
	if w := p.network.world; w.trace != nil {
		w.logf("    %s > %s %s packet of %d bytes (%08x) %s",
			p.from.addr, p.to.addr, channelNames[p.carried()], len(p.bytes), crc32.ChecksumIEEE(p.bytes), fate)
	}
}

// cut drops all packets in one direction.
func (n *network) cut(from, to *machine) {
	n.world.logf("%s > %s is cut", from.addr, to.addr)
	n.cuts[route{from, to}] = true
}

func (n *network) sever(a, b *machine) {
	n.cut(a, b)
	n.cut(b, a)
}

// divert hands the packets of one route to another machine for a while, as TCP does when the wrong process answers a dial.
func (n *network) divert(from, to, instead *machine, span time.Duration) {
	n.world.logf("%s > %s leads to %s for %v", from.addr, to.addr, instead.addr, span)
	n.detours[route{from, to}] = instead
	n.world.after(span, func() { delete(n.detours, route{from, to}) })
}

// isolate cuts a machine off from all the others, though not from an outside store.
func (n *network) isolate(m *machine) {
	for _, other := range n.world.machines {
		if other != m {
			n.sever(m, other)
		}
	}
}

// advanceTime sets the Lamport time of the next lock packet to at least t, as a very busy sender would have.
func (n *network) advanceTime(t uint64) {
	n.intercept = func(p *packet) bool {
		if p.channel() != wire.Locks {
			return true
		}
		n.world.logf("%s > %s carries the Lamport time %d", p.from.addr, p.to.addr, t)
		n.intercept = nil
		outer := wire.DecodePacket(wire.NewReader(p.bytes))
		r, body, whole := wire.NewReader(outer.Body), wire.NewWriter(), wire.NewWriter()
		body.Uint(r.Uint()) // the epoch
		body.Uint(r.Uint()) // the view's ID
		body.Uint(max(r.Uint(), t))
		outer.Body = append(body.Record(), outer.Body[r.Consumed():]...)
		outer.Encode(whole)
		p.bytes = whole.Record()
		return true
	}
}
