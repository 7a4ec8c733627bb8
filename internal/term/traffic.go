package term

import (
	"iter"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/handover"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Knows reports whether this member has a link to an incarnation.
func (t *Term) Knows(incarnation uint64) bool {
	_, ok := t.numberOf(incarnation)
	return ok
}

func (t *Term) numberOf(incarnation uint64) (number int, ok bool) {
	if t.coordinator == nil {
		return coordinatorNumber, incarnation == t.config.Coordinator
	}
	if m := t.coordinator.byIncarnation[incarnation]; m != nil && m.number != t.self {
		return m.number, true
	}
	return 0, false
}

// Receive handles a packet of this term. It ignores one whose sender it does not know.
func (t *Term) Receive(now time.Duration, packet grant.Packet) error {
	from, ok := t.numberOf(packet.From)
	if !ok {
		return nil
	}
	t.now = now
	t.clock.Observe(packet)
	return t.link.Receive(now, from, packet.Link)
}

func (t *Term) send(to int, m *message) {
	t.config.Budget.Spend()
	t.writer.Reset()
	m.encode(t.writer)
	t.link.Send(to, t.writer.Record())
}

func (t *Term) sendAlgorithm(to int, m *algorithm.Message) {
	t.config.Budget.Spend()
	t.config.Counters.CountMessage(m.Kind, to == t.self)
	t.writer.Reset()
	t.writer.Topic(wire.TopicAlgorithm)
	m.Encode(t.writer)
	t.link.Send(to, t.writer.Record())
}

// A linkHost is a Term as its link sees it.
type linkHost Term

// Transmit implements link.Host.
func (h *linkHost) Transmit(to int, piece link.Packet) {
	packet, recipient := h.clock.NewPacket(h.config.ID, piece), h.config.Coordinator
	if packet.From = h.config.Self; h.coordinator != nil {
		recipient = h.coordinator.byNumber[to].incarnation
	}
	h.config.Transmit(recipient, packet)
}

// Resent implements link.Host. There are no other links to test.
func (h *linkHost) Resent(int, time.Duration) {}

// Deliver implements link.Host.
func (h *linkHost) Deliver(from int, encoded []byte) error {
	t, reader := (*Term)(h), h.reader
	t.config.Budget.Spend()
	reader.Reset(encoded)
	switch topic := reader.Topic(); topic {
	case wire.TopicAlgorithm:
		if t.received.Decode(reader, 1, t.intern); reader.Err() == nil {
			t.handleAlgorithm(from, t.received)
		}
	case wire.TopicProbe, wire.TopicEndProbe, wire.TopicFinding:
		return t.Probes.Receive(from, topic, reader, t.intern)
	case wire.TopicWatch, wire.TopicWatchMore, wire.TopicEndWatch, wire.TopicHolder, wire.TopicHoldersDone:
		return t.Watches.Receive(from, topic, reader, t.intern)
	case wire.TopicReportClaim:
		if claim := handover.DecodeReportedClaim(reader, t.intern); reader.Err() == nil && t.coordinator != nil {
			t.coordinator.handleClaim(t.coordinator.byNumber[from], claim)
		}
	default:
		m := message{topic: topic}
		if m.decode(reader, t.intern); reader.Err() != nil {
			break
		}
		if from == coordinatorNumber {
			t.handleFromCoordinator(&m)
		}
		if t.coordinator != nil {
			t.coordinator.handle(t.coordinator.byNumber[from], &m)
		}
	}
	return reader.Err()
}

func (t *Term) handleAlgorithm(from int, m algorithm.Message) {
	switch c := t.coordinator; {
	case m.Kind == central.Grant || m.Kind == central.Notice:
		t.requester.Receive(algorithm.Member(from), m)
	case m.Kind == central.Request && c != nil:
		c.handleRequest(c.byNumber[from], m)
	case m.Kind == central.Release && c != nil:
		c.handleRelease(c.byNumber[from], m)
	}
}

func (t *Term) handleFromCoordinator(m *message) {
	switch m.topic {
	case wire.TopicOpen:
		t.open, t.standIn = t.report.Done(), standIn{}
	case wire.TopicAskStandIn:
		t.beginStandingIn(m.incarnation)
	case wire.TopicResetNotes, wire.TopicNote, wire.TopicEraseNote, wire.TopicAskNoted:
		t.handleNote(m)
	}
}

// A probeHost is a Term as its probes and watches see it. They go to the coordinator, which knows the few members to ask.
type probeHost Term

// Targets implements probe.Host. Any member that may hold the name can make a try fail. A writer that only waits
// matters to a reader's try alone.
func (h *probeHost) Targets(name string, mode algorithm.Mode) iter.Seq[int] {
	return func(yield func(int) bool) {
		if h.coordinator == nil {
			yield(coordinatorNumber)
			return
		}
		for e := h.coordinator.ledger.first(name); e != nil; e = e.next {
			matters := e.mayHold || mode == algorithm.Shared && e.mode == algorithm.Exclusive
			if matters && !e.owner.dropped && !yield(e.owner.number) {
				return
			}
		}
	}
}

// Forwards implements probe.Host.
func (h *probeHost) Forwards(from int) bool { return h.coordinator != nil && from != coordinatorNumber }

// IsMember implements probe.Host.
func (h *probeHost) IsMember(number int) bool {
	return h.coordinator == nil || h.coordinator.byNumber[number] != nil
}

// KnowsTargets implements watch.Host.
func (h *probeHost) KnowsTargets() bool { return h.coordinator == nil || h.coordinator.opened }

// Confirm implements watch.Host. A coordinator that has been deposed unawares knows nothing of the next term's holds, and
// would deny them. That term opens without it only once its deputy has left this one, and answers no more questions.
func (h *probeHost) Confirm() uint64 {
	if c := h.coordinator; c != nil && c.deputy.phase >= confirming {
		return c.deputy.nextQuestion()
	}
	return 0
}

// Confirmed implements watch.Host.
func (h *probeHost) Confirmed() uint64 {
	if h.coordinator == nil {
		return 0
	}
	return h.coordinator.deputy.answered
}
