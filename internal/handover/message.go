package handover

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A message is one of the run's own, about the election, the published claims or a silent member. Each topic uses a few
// of the fields.
type message struct {
	topic   wire.Topic
	name    string
	mode    algorithm.Mode
	holding bool
	member  int
	body    []byte
}

func (m *message) encode(w *wire.Writer) {
	w.Topic(m.topic)
	switch m.topic {
	case wire.TopicElection:
		w.Bytes(m.body)
	case wire.TopicClaim, wire.TopicEndClaim, wire.TopicClaimEnded:
		w.String(m.name)
		w.Uint(uint64(m.mode))
		w.Bool(m.holding)
		w.Count(m.member)
	case wire.TopicSuspect:
		w.Count(m.member)
	}
}

// decode reads the fields that follow m.topic, in a view with the given number of members.
func (m *message) decode(r *wire.Reader, members int, intern func([]byte) string) {
	switch m.topic {
	case wire.TopicElection:
		m.body = r.Bytes()
	case wire.TopicClaim, wire.TopicEndClaim, wire.TopicClaimEnded:
		m.name, m.mode, m.holding, m.member = algorithm.DecodeName(r, intern), algorithm.DecodeMode(r), r.Bool(), r.Index(members)
	case wire.TopicSuspect:
		m.member = r.Index(members)
	}
}
