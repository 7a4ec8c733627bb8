package term

import (
	"math"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
)

// A ledger has every request and claim that the coordinator knows, by name and by member. The algorithm's queues cannot
// serve for that, because they cannot be searched by member, and because a carried hold stays out of them until
// somebody else asks for its name. So opening a term costs nothing for each held name.
type ledger struct {
	byName names.Table[*entry] // the first of a chain, in order of seniority
}

// The seniorities of entries that are not reported waiters.
const (
	holderSeniority  = math.MinInt64
	requestSeniority = math.MaxInt64
)

// An entry is one member's request or claim for a name.
type entry struct {
	name      string
	owner     *member
	stamp     uint64 // the owner's, by which it knows the answers to this request
	seniority int64
	next      *entry               // of the same name
	listed    list.Element[*entry] // among the owner's; unlisted once the entry is removed
	mode      algorithm.Mode

	mayHold bool // the owner reported holding it, or it is kept, or it has been granted
	kept    bool // on the word of a stand-in; the owner has not spoken of it, and is told nothing

	queued          bool // the algorithm knows of it
	granted, wanted bool // what the algorithm has said
	awaitsNote      bool // the coordinator's own grant, which the deputy has yet to acknowledge
}

func (l *ledger) first(name string) *entry {
	e, _ := l.byName.Get(name)
	return e
}

func (l *ledger) find(name string, owner *member) *entry {
	e := l.first(name)
	for e != nil && e.owner != owner {
		e = e.next
	}
	return e
}

// add puts an entry behind all that are as senior, and returns the first of its name.
func (l *ledger) add(e *entry) (first *entry) {
	e.listed.Value = e
	e.owner.entries.PushBack(&e.listed)
	first = l.first(e.name)
	if first == nil || e.seniority < first.seniority {
		e.next = first
		l.byName.Set(e.name, e)
		return e
	}
	before := first
	for before.next != nil && before.next.seniority <= e.seniority {
		before = before.next
	}
	e.name, e.next, before.next = first.name, before.next, e // all the entries share one copy of the name
	return first
}

func (l *ledger) remove(e *entry) {
	e.owner.entries.Remove(&e.listed)
	switch before := l.first(e.name); {
	case before != e:
		for before.next != e {
			before = before.next
		}
		before.next = e.next
	case e.next != nil:
		l.byName.Set(e.name, e.next)
	default:
		l.byName.Delete(e.name)
	}
}
