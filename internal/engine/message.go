package engine

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A topic is the first field of every message on the link. A member ignores a topic that it does not know.
type topic uint8

const (
	topicAlgorithm topic = iota + 1 // followed by an algorithm.Message
	topicElection

	topicAskReport
	topicReportClaim
	topicReportDone
	topicClaim
	topicOpen
	topicEndClaim
	topicClaimEnded

	topicProbe
	topicEndProbe
	topicFinding

	topicSuspect
	topicPing
)

// A message is anything but the algorithm's that one engine tells another. Each topic uses a few of the fields.
type message struct {
	topic   topic
	name    string
	mode    algorithm.Mode
	member  int
	holding bool
	stamp   uint64
	age     time.Duration
	id      uint64
	finding finding
	body    []byte
}

func (t topic) hasName() bool {
	switch t {
	case topicReportClaim, topicClaim, topicEndClaim, topicClaimEnded, topicProbe, topicEndProbe:
		return true
	}
	return false
}

func (m *message) encode(w *wire.Writer) {
	w.Uint(uint64(m.topic))
	if m.topic.hasName() {
		w.String(m.name)
		w.Uint(uint64(m.mode))
	}
	switch m.topic {
	case topicElection:
		w.Bytes(m.body)
	case topicReportClaim:
		w.Bool(m.holding)
		w.Uint(m.stamp)
		w.Duration(m.age)
	case topicClaim, topicEndClaim, topicClaimEnded:
		w.Bool(m.holding)
		w.Count(m.member)
	case topicProbe, topicEndProbe:
		w.Uint(m.id)
	case topicFinding:
		w.Uint(m.id)
		w.Uint(uint64(m.finding))
	case topicSuspect:
		w.Count(m.member)
	}
}

func decodeTopic(r *wire.Reader) topic { return topic(r.UintUpTo(math.MaxUint8)) }

// decode reads the fields that follow m.topic.
func (m *message) decode(r *wire.Reader, members int, intern func([]byte) string) {
	if m.topic.hasName() {
		m.name, m.mode = algorithm.DecodeName(r, intern), algorithm.DecodeMode(r)
	}
	switch m.topic {
	case topicElection:
		m.body = r.Bytes()
	case topicReportClaim:
		m.holding, m.stamp, m.age = r.Bool(), r.UintUpTo(math.MaxInt64), r.Duration()
	case topicClaim, topicEndClaim, topicClaimEnded:
		m.holding, m.member = r.Bool(), r.Index(members)
	case topicProbe, topicEndProbe:
		m.id = r.Uint()
	case topicFinding:
		m.id, m.finding = r.Uint(), finding(r.UintUpTo(uint64(foundBusy)))
	case topicSuspect:
		m.member = r.Index(members)
	}
}
