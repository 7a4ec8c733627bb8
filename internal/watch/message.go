package watch

import (
	"errors"
	"math"
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A message starts a watch, asks it for more or ends it, or is part of its answer. Each topic uses a few of the fields.
type message struct {
	topic    wire.Topic
	id       uint64 // the number that the asking member gave the watch
	question grant.Question
	holder   grant.Holder
	outcome  grant.Outcome
}

func (m *message) encode(w *wire.Writer) {
	w.Topic(m.topic)
	w.Uint(m.id)
	switch m.topic {
	case wire.TopicWatch:
		w.String(m.question.Name)
		w.Uint(uint64(m.question.Revoke))
		w.String(m.question.By)
	case wire.TopicHolder:
		w.String(m.holder.Addr)
		w.String(m.holder.Info)
		w.String(m.holder.Note)
		w.Bool(m.holder.Shared)
		w.Uint(uint64(m.holder.Token))
		w.Duration(m.holder.Age)
	case wire.TopicHoldersDone:
		w.Uint(uint64(m.outcome))
	}
}

// decode reads the fields that follow m.topic.
func (m *message) decode(r *wire.Reader, intern func([]byte) string) {
	switch m.id = r.Uint(); m.topic {
	case wire.TopicWatch:
		m.question = grant.Question{Name: algorithm.DecodeName(r, intern), Revoke: decodeToken(r), By: decodeText(r)}
	case wire.TopicHolder:
		m.holder = grant.Holder{
			Addr: decodeText(r), Info: decodeText(r), Note: decodeText(r), Shared: r.Bool(), Token: decodeToken(r), Age: r.Duration(),
		}
	case wire.TopicHoldersDone:
		m.outcome = grant.Outcome(r.UintUpTo(uint64(grant.EndedAlone)))
	}
}

func decodeToken(r *wire.Reader) int64 { return int64(r.UintUpTo(math.MaxInt64)) }

func decodeText(r *wire.Reader) string {
	text := r.Bytes()
	if len(text) > grant.MaxTextBytes {
		r.Fail(errors.New("an address, an Info or a Note is too long"))
		return ""
	}
	return string(text)
}

// Receive handles a message of one of this package's topics, whose fields r is about to read.
func (ws *Watches) Receive(from int, topic wire.Topic, r *wire.Reader, intern func([]byte) string) error {
	m := message{topic: topic}
	if m.decode(r, intern); r.Err() != nil {
		return r.Err()
	}
	switch sender := (origin{member: from, id: m.id}); topic {
	case wire.TopicWatch:
		ws.start(sender, m.question, ws.host.Forwards(from))
	case wire.TopicWatchMore:
		if w := ws.byOrigin[sender]; w != nil {
			ws.allowAnswer(w)
		}
	case wire.TopicEndWatch:
		ws.end(ws.byOrigin[sender])
	default:
		ws.handleAnswer(from, &m)
	}
	return nil
}

func (ws *Watches) handleAnswer(from int, m *message) {
	w := ws.bySerial[m.id]
	if w == nil {
		return
	}
	at := slices.IndexFunc(w.targets, func(t *target) bool { return t.member == from })
	if at < 0 {
		return
	}
	switch t := w.targets[at]; {
	case m.topic == wire.TopicHoldersDone:
		t.holders, t.arriving, t.awaited = t.arriving, nil, false
		w.outcome = max(w.outcome, m.outcome)
		ws.send(from, &message{topic: wire.TopicWatchMore, id: w.serial})
		ws.markDue(w)
	case len(t.arriving) < grant.MaxHolders:
		t.arriving = append(t.arriving, m.holder)
	}
}

func (ws *Watches) send(to int, m *message) {
	if ws.env.Budget.Spend(); ws.host.IsMember(to) {
		ws.writer.Reset()
		m.encode(ws.writer)
		ws.link.Send(to, ws.writer.Record())
	}
}
