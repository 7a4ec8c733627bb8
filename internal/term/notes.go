package term

import (
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// notes are the deputy's copy of the names that the coordinator may hold.
type notes struct {
	byName  names.Table[*entry]
	entries list.Walkable[*entry]
}

func (t *Term) handleNote(m *message) {
	switch {
	case m.topic == wire.TopicResetNotes:
		t.notes = new(notes)
	case t.notes == nil: // a coordinator always begins with the reset
	case m.topic == wire.TopicAskNoted:
		t.send(coordinatorNumber, &message{topic: wire.TopicNoted, question: m.question})
	case m.topic == wire.TopicNote:
		t.notes.erase(m.name)
		e := &entry{name: m.name, mode: m.mode, mayHold: true}
		e.listed.Value = e
		t.notes.byName.Set(e.name, e)
		t.notes.entries.PushBack(&e.listed)
	default:
		t.notes.erase(m.name)
	}
}

func (n *notes) erase(name string) {
	if e, ok := n.byName.Get(name); ok {
		n.byName.Delete(name)
		n.entries.Remove(&e.listed)
	}
}
