package probe

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A message starts a probe, ends it, or tells what it has found.
type message struct {
	topic   wire.Topic
	id      uint64 // the number that the probe's sender gave it
	name    string
	mode    algorithm.Mode
	finding grant.Finding
}

func (m *message) encode(w *wire.Writer) {
	w.Topic(m.topic)
	if m.topic == wire.TopicFinding {
		w.Uint(m.id)
		w.Uint(uint64(m.finding))
		return
	}
	w.String(m.name)
	w.Uint(uint64(m.mode))
	w.Uint(m.id)
}

// decode reads the fields that follow m.topic.
func (m *message) decode(r *wire.Reader, intern func([]byte) string) {
	if m.topic == wire.TopicFinding {
		m.id, m.finding = r.Uint(), grant.Finding(r.UintUpTo(uint64(grant.FoundBusy)))
		return
	}
	m.name, m.mode, m.id = algorithm.DecodeName(r, intern), algorithm.DecodeMode(r), r.Uint()
}
