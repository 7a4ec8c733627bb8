package handover

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// ID returns what the run's packets have as their SourceID.
func (r *Run) ID() uint64 { return r.config.ViewID }

// Receive handles a packet of this view from another of its members.
func (r *Run) Receive(now time.Duration, from int, packet grant.Packet) error {
	r.now, packet.Epoch = now, r.config.Epoch // a view has one epoch, whatever a packet says
	r.clock.Observe(packet)
	err := r.link.Receive(now, from, packet.Link)
	if len(r.suspected) > 0 && r.link.Silence(now, from) == 0 {
		delete(r.suspected, from)
	}
	return err
}

func (r *Run) send(to int, m *message) {
	r.config.Budget.Spend()
	r.writer.Reset()
	m.encode(r.writer)
	r.link.Send(to, r.writer.Record())
}

// A linkHost is a Run as its link sees it.
type linkHost Run

// Transmit implements link.Host.
func (h *linkHost) Transmit(to int, piece link.Packet) {
	h.config.Transmit(to, h.clock.NewPacket(h.config.ViewID, piece))
}

// Deliver implements link.Host.
func (h *linkHost) Deliver(from int, encoded []byte) error {
	r, reader := (*Run)(h), h.reader
	r.config.Budget.Spend()
	reader.Reset(encoded)
	switch topic := reader.Topic(); topic {
	case wire.TopicAlgorithm:
		if r.received.Decode(reader, len(r.config.Members), r.intern); reader.Err() == nil && r.algorithm != nil {
			r.algorithm.Receive(algorithm.Member(from), r.received)
		}
	case wire.TopicProbe, wire.TopicEndProbe, wire.TopicFinding:
		return r.Probes.Receive(from, topic, reader, r.intern)
	case wire.TopicWatch, wire.TopicWatchMore, wire.TopicEndWatch, wire.TopicHolder, wire.TopicHoldersDone:
		return r.Watches.Receive(from, topic, reader, r.intern)
	case wire.TopicReportClaim:
		if claim := DecodeReportedClaim(reader, r.intern); reader.Err() == nil && r.gatherer != nil {
			r.gatherer.handleClaim(from, claim)
		}
	default:
		m := message{topic: topic}
		if m.decode(reader, len(r.config.Members), r.intern); reader.Err() == nil {
			return r.handle(from, &m)
		}
	}
	return reader.Err()
}

func (r *Run) handle(from int, m *message) error {
	switch {
	case m.topic == wire.TopicElection && r.election != nil:
		err := r.election.Receive(from, m.body)
		r.maybeFinishElection()
		return err
	case m.topic == wire.TopicSuspect:
		r.handleSuspect(m.member)
	case m.topic == wire.TopicAskReport && from == gathererPosition:
		r.reportAsked = true
	case r.gatherer != nil && m.topic == wire.TopicReportDone:
		r.gatherer.handleReportDone(from)
	case r.gatherer != nil && m.topic == wire.TopicEndClaim:
		r.gatherer.handleEndClaim(from, m)
	case from == gathererPosition && r.gatherer == nil && r.report.Done():
		r.handlePublished(m)
	}
	return nil
}

// handlePublished handles what the gatherer says once it has all the reports.
func (r *Run) handlePublished(m *message) {
	switch {
	case m.topic == wire.TopicClaim && !r.open:
		if n := r.claimedName(m.name); n.find(m.member, m.holding) < 0 {
			n.queue = append(n.queue, claim{member: int32(m.member), mode: m.mode, holding: m.holding})
		}
	case m.topic == wire.TopicOpen:
		r.open = true
	case m.topic == wire.TopicClaimEnded:
		if n := r.lookUp(m.name); n != nil {
			r.removeClaim(n, m.member, m.holding)
		}
	}
}

// Resent implements link.Host. When a peer stays silent, this member asks all others to test their own links to that
// peer, and so tests its links to them as well. Then a member that is cut off from everybody has the most broken links,
// and it alone has to resign.
func (h *linkHost) Resent(to int, silence time.Duration) {
	if silence < h.config.Lease.LinkSuspicion() || h.suspected[to] {
		return
	}
	h.suspected[to] = true
	for member := range h.config.Members {
		if member != h.config.Self {
			(*Run)(h).send(member, &message{topic: wire.TopicSuspect, member: to})
		}
	}
}

func (r *Run) handleSuspect(member int) {
	if !r.suspected[member] {
		r.suspected[member] = true
		r.send(member, &message{topic: wire.TopicPing})
	}
}
