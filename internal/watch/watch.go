// Package watch tells a member who holds a name, now and after each change, and carries revocations to the holder.
//
// A watch takes the same way as a probe (package probe): within a view to every member, and within a term to the
// coordinator, who passes it on to those that may hold the name. So each member on the way has a watch of its own. At
// the end of the way it describes the member's own holds. Anywhere else it merges the answers of its targets.
//
// A watch answers once all its first targets have, and again whenever the answer has changed. It then waits to be asked
// for more, so at most one answer is on its way, and a slow watcher costs a busy holder nothing.
package watch

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/probe"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A Host decides where watches go. They go where a writer's probe would.
type Host interface {
	probe.Host

	// KnowsTargets reports whether Targets is complete. At a coordinator it is not until the term is open.
	KnowsTargets() bool

	// Confirm starts a check that no later source has granted anything yet, and returns its number. The numbers never fall.
	// It returns zero if the answers of the targets show that anyway.
	Confirm() uint64

	// Confirmed returns the number up to which those checks have succeeded.
	Confirmed() uint64
}

// ownEngine is the member of an origin that is this member's own engine, which is not reached through the link.
const ownEngine = -1

// An origin names a watch by the member that asked and that member's number for it.
type origin struct {
	member int
	id     uint64
}

type watch struct {
	from     origin
	question grant.Question
	of       *watchesOfName

	merges  bool   // the answers of targets; otherwise it describes this member's own holds
	serial  uint64 // the ID under which it is sent to the targets
	started bool   // it has its first targets, or has done its revoking
	targets []*target
	outcome grant.Outcome
	check   uint64 // see Host.Confirm and isComplete

	answered bool
	answer   []grant.Holder // the latest

	listed      list.Element[*watch] // among all
	mayTell     list.Element[*watch] // among those of its name, unless it waits to be asked for more
	due         list.Element[*watch] // to be refreshed
	unconfirmed list.Element[*watch] // among those whose check has not succeeded
}

type target struct {
	member   int
	awaited  bool // the first answer of the watch needs this member's
	holders  []grant.Holder
	arriving []grant.Holder // the part of its next answer that has come
}

type watchesOfName struct {
	count   int
	mayTell list.Walkable[*watch]
	walk    *list.Walk[*watch] // those that have not looked at the latest change
	changed list.Element[*watchesOfName]
}

// Watches is one member's part in all watches. Members have the numbers that the link knows them by.
type Watches struct {
	env    grant.Environment
	host   Host
	link   *link.Link
	writer *wire.Writer

	all        list.Walkable[*watch]
	byOrigin   map[origin]*watch
	bySerial   map[uint64]*watch
	byName     names.Table[*watchesOfName]
	lastSerial uint64

	due         list.List[*watch]
	unconfirmed list.List[*watch] // oldest first
	changed     list.List[*watchesOfName]
	reviewing   *list.Walk[*watch] // all of them, after the members have changed
	mustReview  bool
}

// New returns one member's part.
func New(env grant.Environment, host Host, l *link.Link) *Watches {
	return &Watches{
		env: env, host: host, link: l, writer: wire.NewWriter(), byOrigin: map[origin]*watch{}, bySerial: map[uint64]*watch{},
	}
}

// StartWatch implements grant.Source.
func (ws *Watches) StartWatch(id uint64, question grant.Question) {
	ws.start(origin{member: ownEngine, id: id}, question, true)
}

// EndWatch implements grant.Source.
func (ws *Watches) EndWatch(id uint64) { ws.end(ws.byOrigin[origin{member: ownEngine, id: id}]) }

// Changed says that this member's holds of a name, or the members that may hold it, may have changed.
func (ws *Watches) Changed(name string) {
	if len(ws.byOrigin) == 0 {
		return
	}
	if of, ok := ws.byName.Get(name); ok && !of.mayTell.Empty() {
		of.walk.Close()
		if of.walk = of.mayTell.Walk(); !of.changed.Listed() {
			ws.changed.PushBack(&of.changed)
		}
	}
}

// IsWatched reports whether a watch of a name is known here.
func (ws *Watches) IsWatched(name string) bool { return ws.byName.Has(name) }

// MembersChanged says that Host.IsMember or Host.KnowsTargets may give another answer.
func (ws *Watches) MembersChanged() { ws.mustReview = len(ws.byOrigin) > 0 }

// Idle reports whether no watch is known here.
func (ws *Watches) Idle() bool { return len(ws.byOrigin) == 0 }

// Step refreshes one watch, and reports whether there was anything to do.
func (ws *Watches) Step() bool {
	switch {
	case len(ws.byOrigin) == 0 || !ws.env.Budget.Left():
		return false
	case !ws.due.Empty():
		ws.refresh(ws.due.Front().Value)
	case !ws.unconfirmed.Empty() && ws.unconfirmed.Front().Value.check <= ws.host.Confirmed():
		w := ws.unconfirmed.Front().Value
		ws.unconfirmed.Remove(&w.unconfirmed)
		ws.refresh(w)
	case !ws.changed.Empty():
		if of := ws.changed.Front().Value; of.walk.Done() {
			ws.changed.Remove(&of.changed)
		} else {
			ws.refresh(of.walk.Next())
		}
	case !ws.reviewing.Done():
		ws.refresh(ws.reviewing.Next())
	case ws.mustReview:
		ws.mustReview, ws.reviewing = false, ws.all.Walk()
	default:
		return false
	}
	return true
}

func (ws *Watches) start(from origin, question grant.Question, merges bool) {
	ws.end(ws.byOrigin[from])
	ws.lastSerial++
	w := &watch{from: from, question: question, merges: merges, serial: ws.lastSerial}
	w.listed.Value, w.mayTell.Value, w.due.Value, w.unconfirmed.Value = w, w, w, w
	if merges {
		if w.check = ws.host.Confirm(); w.check != 0 {
			ws.unconfirmed.PushBack(&w.unconfirmed)
		}
	}
	if w.of, _ = ws.byName.Get(question.Name); w.of == nil {
		w.of = new(watchesOfName)
		w.of.changed.Value = w.of
		ws.byName.Set(question.Name, w.of)
	}
	w.of.count++
	ws.byOrigin[from], ws.bySerial[w.serial] = w, w
	ws.all.PushBack(&w.listed)
	ws.allowAnswer(w)
}

func (ws *Watches) end(w *watch) {
	if w == nil {
		return
	}
	for _, t := range w.targets {
		ws.send(t.member, &message{topic: wire.TopicEndWatch, id: w.serial})
	}
	delete(ws.byOrigin, w.from)
	delete(ws.bySerial, w.serial)
	ws.all.Remove(&w.listed)
	if w.due.Listed() {
		ws.due.Remove(&w.due)
	}
	if w.unconfirmed.Listed() {
		ws.unconfirmed.Remove(&w.unconfirmed)
	}
	if w.mayTell.Listed() {
		w.of.mayTell.Remove(&w.mayTell)
	}
	if w.of.count--; w.of.count == 0 {
		ws.byName.Delete(w.question.Name)
		if w.of.changed.Listed() {
			ws.changed.Remove(&w.of.changed)
		}
	}
}

func (ws *Watches) allowAnswer(w *watch) {
	if !w.mayTell.Listed() {
		w.of.mayTell.PushBack(&w.mayTell)
	}
	ws.markDue(w)
}

func (ws *Watches) markDue(w *watch) {
	if !w.due.Listed() {
		ws.due.PushBack(&w.due)
	}
}

// refresh works out a watch's answer, and gives it if it is news.
func (ws *Watches) refresh(w *watch) {
	ws.env.Budget.Spend()
	if w.due.Listed() {
		ws.due.Remove(&w.due)
	}
	switch {
	case w.from.member != ownEngine && !ws.host.IsMember(w.from.member):
		ws.end(w)
	case !w.mayTell.Listed():
	case !w.merges:
		if !w.started && w.question.Revoke != 0 {
			w.outcome = ws.env.Host.Revoke(w.question)
		}
		w.started = true
		ws.tell(w, ws.env.Host.Holders(w.question.Name))
	case ws.host.KnowsTargets():
		if ws.retarget(w); w.outcome == grant.EndedAlone || w.isComplete() {
			ws.tell(w, w.merged())
		}
	}
}

// retarget sends a watch to the members that have come to be its targets, and ends it at those that no longer are. One
// that is awaited stays until it answers or leaves, as it may have given the name back because of this very question.
func (ws *Watches) retarget(w *watch) {
	current := slices.Sorted(ws.host.Targets(w.question.Name, algorithm.Exclusive))
	known := make([]bool, len(current))
	w.targets = slices.DeleteFunc(w.targets, func(t *target) bool {
		ws.env.Budget.Spend()
		at, isTarget := slices.BinarySearch(current, t.member)
		switch {
		case isTarget:
			known[at] = true
			return false
		case !ws.host.IsMember(t.member):
			if t.awaited && w.question.Revoke != 0 {
				w.outcome = max(w.outcome, grant.Ended)
			}
		case t.awaited:
			return false
		default:
			ws.send(t.member, &message{topic: wire.TopicEndWatch, id: w.serial})
		}
		return true
	})
	for i, member := range current {
		// A revocation is for a hold that exists already, so it does not follow the name to later holders.
		if !known[i] && (!w.started || w.question.Revoke == 0) {
			w.targets = append(w.targets, &target{member: member, awaited: !w.started})
			ws.send(member, &message{topic: wire.TopicWatch, id: w.serial, question: w.question})
		}
	}
	w.started = true
}

// isComplete reports whether the targets' answers leave out no hold. A writer's hold shows that without the check, as
// no other can be valid beside it, whichever source would have granted that.
func (w *watch) isComplete() bool {
	return !slices.ContainsFunc(w.targets, func(t *target) bool { return t.awaited }) &&
		(!w.unconfirmed.Listed() || slices.ContainsFunc(w.targets, (*target).hasWriter))
}

func (t *target) hasWriter() bool { return len(t.holders) > 0 && !t.holders[0].Shared }

func (w *watch) merged() (holders []grant.Holder) {
	for _, t := range w.targets {
		holders = append(holders, t.holders[:min(len(t.holders), grant.MaxHolders-len(holders))]...)
	}
	return holders
}

func (ws *Watches) tell(w *watch, holders []grant.Holder) {
	if w.answered && slices.EqualFunc(holders, w.answer, grant.Holder.SameHold) {
		return
	}
	if w.answered, w.answer = true, holders; w.from.member == ownEngine {
		ws.env.Host.Heard(w.from.id, holders, w.outcome)
		return
	}
	for _, holder := range holders {
		ws.send(w.from.member, &message{topic: wire.TopicHolder, id: w.from.id, holder: holder})
	}
	ws.send(w.from.member, &message{topic: wire.TopicHoldersDone, id: w.from.id, outcome: w.outcome})
	w.of.mayTell.Remove(&w.mayTell)
}
