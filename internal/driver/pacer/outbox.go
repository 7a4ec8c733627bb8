package pacer

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// Past these limits packets are lost, as on any network. It takes a Send that blocks to reach one.
const (
	maxPeerLaneBytes   = 4 << 20
	maxSharedLaneBytes = 64 << 20
	maxLanesOfClass    = 4096
)

// What is kept for reuse, so that steady traffic allocates nothing and one burst does not cost memory for good.
const (
	maxSpareLanes = 16
	maxSpareBytes = 32 << 10
)

// A class is a kind of traffic. A lower class is sent first, and no class takes up another's room.
type class int

const (
	leaseClass class = iota // renewals, Raft, and all else that keeps the member in its group
	lockClass
	statusClass
	classes
)

func classOf(channel wire.Channel) class {
	switch channel {
	case wire.Locks:
		return lockClass
	case wire.Status:
		return statusClass
	}
	return leaseClass
}

// An Outbox holds packets from the event that made them until they are sent. It sorts them into lanes. Each lane is sent
// in order, by one sender at a time, so a Send that blocks holds up only its own lane.
type Outbox struct {
	lanePerPeer bool
	laneLimit   int // in bytes

	lanes       [classes]map[string]*lane // those that have packets or a sender, by peer or under ""
	ready       [classes][]*lane          // those that have packets and no sender, oldest first
	readyCount  int
	lockSenders int // lanes of lockClass that are taken
	spare       []*lane
}

type lane struct {
	class   class
	peer    string
	waiting packets
	batch   Batch
	taken   bool // batch is with a sender
}

// A Batch is the packets that one sender has taken. It may be read while the Outbox is in use elsewhere.
type Batch struct {
	lane *lane
	packets
}

type packets struct {
	envelopes []envelope
	bytes     []byte
}

type envelope struct {
	to  string
	end int // of the packet in bytes
}

// NewOutbox returns an empty outbox with a lane for each class of traffic. If Send may block, each peer has such lanes
// of its own.
func NewOutbox(sendMayBlock bool) *Outbox {
	o := &Outbox{lanePerPeer: sendMayBlock, laneLimit: maxSharedLaneBytes}
	if sendMayBlock {
		o.laneLimit = maxPeerLaneBytes
	}
	for c := range o.lanes {
		o.lanes[c] = map[string]*lane{}
	}
	return o
}

// Add queues a copy of a packet, or loses it if its lane is full.
func (o *Outbox) Add(to string, channel wire.Channel, packet []byte) {
	l := o.laneFor(to, classOf(channel))
	if l == nil || len(l.waiting.bytes) >= o.laneLimit {
		return
	}
	if len(l.waiting.envelopes) == 0 && !l.taken {
		o.markReady(l)
	}
	l.waiting.bytes = append(l.waiting.bytes, packet...)
	l.waiting.envelopes = append(l.waiting.envelopes, envelope{to: to, end: len(l.waiting.bytes)})
}

func (o *Outbox) markReady(l *lane) {
	o.ready[l.class] = append(o.ready[l.class], l)
	o.readyCount++
}

// Ready reports whether Take would return a batch.
func (o *Outbox) Ready() bool { return o.readyCount > 0 }

// laneFor returns nil if there are too many lanes.
func (o *Outbox) laneFor(peer string, c class) *lane {
	if !o.lanePerPeer {
		peer = ""
	}
	l := o.lanes[c][peer]
	if l != nil || len(o.lanes[c]) == maxLanesOfClass {
		return l
	}
	if last := len(o.spare) - 1; last >= 0 {
		l, o.spare = o.spare[last], o.spare[:last]
	} else {
		l = new(lane)
	}
	l.class, l.peer, l.batch.lane = c, peer, l
	o.lanes[c][peer] = l
	return l
}

// WritingLocks reports whether a sender that cannot block is busy with the lock packets for all peers. Lock messages had
// then better stay with the member, where they share packets, and that sender must Collect when it is done.
func (o *Outbox) WritingLocks() bool { return !o.lanePerPeer && o.lockSenders > 0 }

// Take returns the packets of the most urgent lane that has no sender, or nil. The caller is that lane's sender until
// it calls Done.
func (o *Outbox) Take() *Batch {
	for c := range o.ready {
		if ready := o.ready[c]; len(ready) > 0 {
			l := ready[0]
			o.ready[c] = slices.Delete(ready, 0, 1)
			o.readyCount--
			if l.class == lockClass {
				o.lockSenders++
			}
			l.taken, l.batch.packets, l.waiting = true, l.waiting, l.batch.packets
			return &l.batch
		}
	}
	return nil
}

// Done says that a batch has been sent. If more packets have come for its lane meanwhile, Take will return them.
func (o *Outbox) Done(b *Batch) {
	l := b.lane
	if l.taken = false; l.class == lockClass {
		o.lockSenders--
	}
	if b.envelopes, b.bytes = b.envelopes[:0], b.bytes[:0]; cap(b.bytes) > maxSpareBytes {
		b.packets = packets{}
	}
	if len(l.waiting.envelopes) > 0 {
		o.markReady(l)
		return
	}
	delete(o.lanes[l.class], l.peer)
	if len(o.spare) < maxSpareLanes {
		o.spare = append(o.spare, l)
	}
}

// Empty reports whether every packet has been sent.
func (o *Outbox) Empty() bool {
	return !slices.ContainsFunc(o.lanes[:], func(lanes map[string]*lane) bool { return len(lanes) > 0 })
}

// Peer returns the address for which all the packets are, or "" if the peers share their lanes.
func (b *Batch) Peer() string { return b.lane.peer }

// Each passes the packets to send, in order.
func (b *Batch) Each(send func(to string, packet []byte)) {
	start := 0
	for _, e := range b.envelopes {
		send(e.to, b.bytes[start:e.end:e.end])
		start = e.end
	}
}
