package sim

import (
	"bytes"
	"hash/crc32"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A network carries packets between machines. Even in fair weather jitter reorders them.
type network struct {
	world *world
	weather
	cuts map[[2]*machine]bool // from, to

	// intercept, if set, sees each packet as it is sent. It may change it, and drops it by returning false.
	intercept func(*packet) bool

	sent  [wire.Status + 1]int // by channel
	spare []*packet
}

// weather is the chance of each mishap for a packet.
type weather struct {
	loss, repeat, delay float64
	maxDelay            time.Duration
}

type packet struct {
	network  *network
	from, to *machine
	bytes    []byte
}

var channelNames = map[wire.Channel]string{
	wire.Locks: "locks", wire.Membership: "membership", wire.Raft: "raft", wire.RollCall: "roll call",
}

// channel reads the packet's second field. The first two take a byte each.
func (p *packet) channel() wire.Channel { return wire.Channel(p.bytes[1]) }

func (n *network) send(from *machine, addr string, encoded []byte) {
	w, to := n.world, n.world.byAddr[addr]
	if to == nil {
		return
	}
	p := n.newPacket(from, to, encoded)
	n.sent[p.channel()]++
	if n.intercept != nil && !n.intercept(p) || n.cuts[[2]*machine{from, to}] || w.chance(n.loss) {
		p.log("is lost")
		return
	}
	n.launch(p)
	if w.chance(n.repeat) {
		n.launch(n.newPacket(from, to, p.bytes))
	}
}

func (n *network) newPacket(from, to *machine, encoded []byte) *packet {
	if len(n.spare) == 0 {
		n.spare = append(n.spare, &packet{network: n})
	}
	p := n.spare[len(n.spare)-1]
	n.spare = n.spare[:len(n.spare)-1]
	p.from, p.to, p.bytes = from, to, append(p.bytes[:0], encoded...)
	return p
}

func (n *network) launch(p *packet) {
	w := n.world
	delay := w.hop()
	if w.chance(n.delay) {
		delay += w.upTo(n.maxDelay)
	}
	w.agenda.add(w.now+delay, p)
}

// happen delivers the packet to whichever process has its address by now. Then the buffer is used again, which exposes
// a member that keeps it.
func (p *packet) happen() {
	switch to, from := p.to.process, p.from.addr; {
	case to == nil || to.dead:
	case to.paused:
		p.log("waits")
		kept := bytes.Clone(p.bytes)
		to.do(func() { to.member.Receive(to.time(), from, kept) })
	default:
		p.log("arrives")
		to.member.Receive(to.time(), from, p.bytes)
		to.finish()
	}
	p.network.spare = append(p.network.spare, p)
}

func (p *packet) log(fate string) {
	if w := p.network.world; w.trace != nil {
		w.logf("    %s > %s %s packet of %d bytes (%08x) %s",
			p.from.addr, p.to.addr, channelNames[p.channel()], len(p.bytes), crc32.ChecksumIEEE(p.bytes), fate)
	}
}

// cut drops all packets in one direction.
func (n *network) cut(from, to *machine) {
	n.world.logf("%s > %s is cut", from.addr, to.addr)
	n.cuts[[2]*machine{from, to}] = true
}

func (n *network) sever(a, b *machine) {
	n.cut(a, b)
	n.cut(b, a)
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
