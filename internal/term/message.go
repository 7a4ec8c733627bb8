package term

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A message is one of the term's own, about a stand-in or the deputy's notes. Each topic uses a few of the fields.
type message struct {
	topic       wire.Topic
	incarnation uint64 // of the member that is stood in for
	name        string
	mode        algorithm.Mode
	question    uint64 // the number of a TopicAskNoted
}

func (m *message) hasIncarnation() bool {
	return m.topic == wire.TopicAskStandIn || m.topic == wire.TopicKeep || m.topic == wire.TopicStandInDone
}

func (m *message) hasName() bool {
	return m.topic == wire.TopicKeep || m.topic == wire.TopicNote || m.topic == wire.TopicEraseNote
}

func (m *message) hasQuestion() bool {
	return m.topic == wire.TopicAskNoted || m.topic == wire.TopicNoted
}

func (m *message) encode(w *wire.Writer) {
	w.Topic(m.topic)
	if m.hasIncarnation() {
		w.Uint(m.incarnation)
	}
	if m.hasName() {
		w.String(m.name)
		w.Uint(uint64(m.mode))
	}
	if m.hasQuestion() {
		w.Uint(m.question)
	}
}

// decode reads the fields that follow m.topic.
func (m *message) decode(r *wire.Reader, intern func([]byte) string) {
	if m.hasIncarnation() {
		m.incarnation = r.Uint()
	}
	if m.hasName() {
		m.name, m.mode = algorithm.DecodeName(r, intern), algorithm.DecodeMode(r)
	}
	if m.hasQuestion() {
		m.question = r.Uint()
	}
}
