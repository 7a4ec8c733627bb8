package engine

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Stranger stands for a sender that is not in this member's view.
const Stranger = -1

// Receive handles a packet from a member of the view, or from a Stranger. If the packet belongs to another view, it
// does nothing but return that view's epoch.
func (e *Engine) Receive(now time.Duration, from int, packet []byte) (otherEpoch uint64, err error) {
	r := e.packetReader
	r.Reset(packet)
	epoch, viewID, sentAt := r.Uint(), r.Uint(), r.UintUpTo(math.MaxInt64)
	piece := link.DecodePacket(r)
	s := e.session
	switch {
	case r.Err() != nil:
		return 0, r.Err()
	case s == nil || viewID != s.view.ID:
		return epoch, nil
	case from == Stranger || from == s.view.Self:
		return 0, nil
	}

	e.now, s.problem = now, nil
	s.clock.Observe(sentAt)
	if err := s.link.Receive(now, from, piece); err != nil {
		s.problem = err
	}
	if len(s.suspected) > 0 && s.link.Silence(now, from) == 0 {
		delete(s.suspected, from)
	}
	e.settle()
	return 0, s.problem
}

// Transmit implements link.Host. The Lamport time goes on the packet, which is no older than any message in it.
func (s *session) Transmit(to int, piece link.Packet) {
	w := s.engine.packetWriter
	w.Reset()
	w.Uint(s.view.Epoch)
	w.Uint(s.view.ID)
	w.Uint(s.clock.Now())
	piece.Encode(w)
	s.engine.host.Transmit(to, w.Record())
}

// Deliver implements link.Host.
func (s *session) Deliver(from int, encoded []byte) {
	r := s.engine.reader
	r.Reset(encoded)
	m := message{topic: decodeTopic(r)}
	if m.topic == topicAlgorithm {
		s.received.Decode(r, len(s.view.Members), s.intern)
	} else {
		m.decode(r, len(s.view.Members), s.intern)
	}
	if r.Err() != nil {
		s.problem = r.Err()
		return
	}

	switch m.topic {
	case topicAlgorithm:
		if s.algorithm != nil {
			s.algorithm.Receive(algorithm.Member(from), s.received)
		}
	case topicElection:
		s.handleElection(from, m.body)
	case topicReportClaim, topicReportDone:
		s.handleReport(from, &m)
	case topicEndClaim:
		s.handleEndClaim(from, &m)
	case topicAskReport, topicClaim, topicOpen, topicClaimEnded:
		if from == gatherer {
			s.handleGatherer(&m)
		}
	case topicProbe:
		s.addProbe(s.engine.lockNamed(m.name), probeID{from: from, id: m.id}, m.mode)
	case topicEndProbe:
		s.engine.lockNamed(m.name).removeProbe(probeID{from: from, id: m.id})
	case topicFinding:
		s.handleFinding(&m)
	case topicSuspect:
		s.handleSuspect(m.member)
	}
}

func (s *session) handleElection(from int, body []byte) {
	if s.election == nil {
		return
	}
	if err := s.election.Receive(from, body); err != nil {
		s.problem = err
	}
	s.noteElection()
}

// Resent implements link.Host. When a peer stays silent, every member tests its own link to that peer, and this one
// thereby tests its links to all. So if one member is cut off from everybody, it shows, and it alone has to resign.
func (s *session) Resent(to int, silence time.Duration) {
	if silence >= s.engine.config.Lease/8 && !s.suspected[to] {
		s.suspected[to] = true
		s.sendOthers(&message{topic: topicSuspect, member: to})
	}
}

func (s *session) handleSuspect(member int) {
	if !s.suspected[member] {
		s.suspected[member] = true
		s.send(member, &message{topic: topicPing})
	}
}

// Send implements algorithm.Host.
func (s *session) Send(to algorithm.Member, m algorithm.Message) {
	e := s.engine
	if int(to) != s.view.Self {
		e.counters.LockMessages++
	}
	if e.config.Algorithm == Maekawa && m.Kind == maekawa.Yield {
		e.counters.VotesGivenBack++
	}
	e.writer.Reset()
	e.writer.Uint(uint64(topicAlgorithm))
	m.Encode(e.writer)
	s.post(int(to), e.writer.Record())
}

func (s *session) encode(m *message) []byte {
	s.engine.writer.Reset()
	m.encode(s.engine.writer)
	return s.engine.writer.Record()
}

func (s *session) send(to int, m *message) { s.post(to, s.encode(m)) }

// broadcast sends to every member, this one included.
func (s *session) broadcast(m *message) {
	encoded := s.encode(m)
	for member := range s.view.Members {
		s.post(member, encoded)
	}
}

func (s *session) sendOthers(m *message) {
	encoded := s.encode(m)
	for member := range s.view.Members {
		if member != s.view.Self {
			s.link.Send(member, encoded)
		}
	}
}

func (s *session) post(to int, encoded []byte) {
	if to == s.view.Self {
		s.own.Bytes(encoded)
	} else {
		s.link.Send(to, encoded)
	}
}

// keptOwnBytes is the largest buffer for a member's messages to itself that is used again.
const keptOwnBytes = 64 << 10

// deliverOwn delivers what this member has sent to itself, and reports whether there was anything.
func (s *session) deliverOwn() bool {
	batch := s.own.Record()
	if len(batch) == 0 {
		return false
	}
	s.own, s.spare = s.spare, s.own
	for s.ownReader.Reset(batch); s.ownReader.More(); {
		s.Deliver(s.view.Self, s.ownReader.Bytes())
	}
	if s.spare.Reset(); len(batch) > keptOwnBytes {
		s.spare = wire.NewWriter()
	}
	return true
}
