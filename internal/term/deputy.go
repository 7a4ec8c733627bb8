package term

import (
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A deputy is the coordinator's record of the member that keeps a note of each name that the coordinator may hold.
//
// The coordinator learns that notes have arrived by asking a numbered question behind them on the link. The numbers rise
// through the whole term, so an answer from an earlier appointment proves nothing about a later one.
type deputy struct {
	coordinator *coordinator
	member      *member // nil if none is appointed
	phase       phase
	toNote      *list.Walk[*entry]

	asked, answered uint64 // the latest questions
	phaseEndsAt     uint64 // the question whose answer leads to the next phase
	mustAsk         bool

	waiting []waitingGrant // oldest first
}

// A phase is how far an appointment has come. The coordinator's grants wait only for a member that has shown itself to
// be alive and has caught up, so appointing a dead one delays nothing.
type phase uint8

const (
	appointed  phase = iota // the term is not open, so the coordinator's names are not all known yet
	noting                  // they are being sent
	catchingUp              // they have all been sent
	confirming              // grants wait, but the notes of earlier grants may still be on their way
	informed
)

// A waitingGrant is one of the coordinator's own, which it may use once the question has been answered.
type waitingGrant struct {
	entry    *entry
	question uint64
}

// AppointDeputy has the coordinator give all its names to a member, or to nobody if incarnation is zero. The caller
// must know that no view of this term names, or can come to name, the member that was appointed before.
func (t *Term) AppointDeputy(incarnation uint64) {
	if c := t.coordinator; c != nil && incarnation != t.config.Self {
		c.deputy.appoint(c.byIncarnation[incarnation])
	}
}

// DeputyInformed reports whether the appointed member knows every name that the coordinator may hold, and will for as
// long as it is appointed. Only then may a view name it.
func (t *Term) DeputyInformed() bool {
	return t.coordinator != nil && t.coordinator.deputy.phase == informed
}

func (d *deputy) appoint(m *member) {
	d.send(&message{topic: wire.TopicResetNotes}) // only to free the former deputy's memory
	d.toNote.Close()
	d.member, d.phase, d.mustAsk = m, appointed, false
	d.asked++ // the grants that wait may go ahead, even if their question was not sent yet
	d.answered = d.asked
	d.send(&message{topic: wire.TopicResetNotes})
}

func (d *deputy) send(m *message) {
	if d.member != nil && !d.member.dropped {
		d.coordinator.term.send(d.member.number, m)
	}
}

func (d *deputy) congested() bool {
	return d.phase >= confirming && d.coordinator.term.link.IsCongested(d.member.number)
}

// noteGrant is called when the algorithm has granted the coordinator a name.
func (d *deputy) noteGrant(e *entry) {
	d.send(&message{topic: wire.TopicNote, name: e.name, mode: e.mode})
	if d.phase >= confirming {
		d.coordinator.term.config.Counters.NotesAwaited++
		e.awaitsNote, d.waiting = true, append(d.waiting, waitingGrant{entry: e, question: d.nextQuestion()})
	}
}

func (d *deputy) erase(e *entry) { d.send(&message{topic: wire.TopicEraseNote, name: e.name}) }

// nextQuestion returns the number of a question that will be asked behind all that has been sent so far.
func (d *deputy) nextQuestion() uint64 {
	d.mustAsk = true
	return d.asked + 1
}

func (d *deputy) handleNoted(from *member, question uint64) {
	if from != d.member || question <= d.answered || question > d.asked {
		return
	}
	d.answered = question
	switch {
	case question < d.phaseEndsAt:
	case d.phase == catchingUp:
		d.phase, d.phaseEndsAt = confirming, d.nextQuestion()
	case d.phase == confirming:
		d.phase = informed
	}
}

func (d *deputy) step() bool {
	if d.mustAsk {
		d.asked++
		d.mustAsk = false
		d.send(&message{topic: wire.TopicAskNoted, question: d.asked})
		return true
	}
	return d.releaseWaiting()
}

// releaseWaiting lets the coordinator use the grants whose notes have arrived, and reports whether there were any.
func (d *deputy) releaseWaiting() bool {
	budget, done := d.coordinator.term.config.Budget, 0
	for ; done < len(d.waiting) && d.waiting[done].question <= d.answered && budget.Left(); done++ {
		budget.Spend()
		if e := d.waiting[done].entry; e.listed.Listed() {
			e.awaitsNote = false
			d.coordinator.tell(e, central.Grant)
		}
	}
	if clear(d.waiting[:done]); done == len(d.waiting) {
		d.waiting = d.waiting[:0]
	} else {
		d.waiting = d.waiting[done:]
	}
	return done > 0
}

// continueNoting sends as many of the coordinator's names as the budget and the link have room for.
func (d *deputy) continueNoting() (worked bool) {
	c := d.coordinator
	if d.member != nil && d.phase == appointed && c.opened {
		d.phase, d.toNote = noting, c.self.entries.Walk()
	}
	for ; d.phase == noting && c.term.config.Budget.Left() && c.term.link.HasRoomForBulk(d.member.number); worked = true {
		c.term.config.Budget.Spend()
		if e := d.toNote.Next(); e == nil {
			d.phase, d.phaseEndsAt = catchingUp, d.nextQuestion()
		} else if e.mayHold {
			d.send(&message{topic: wire.TopicNote, name: e.name, mode: e.mode})
		}
	}
	return worked
}
