package term

import (
	"math"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/list"
)

const never = time.Duration(math.MaxInt64)

// A coordinator is the part of a Term that only the coordinator has. It stands between the members and the algorithm's
// queues, and records in its ledger what passes.
type coordinator struct {
	term   *Term
	ledger ledger
	queues *central.Algorithm
	deputy deputy

	self          *member
	members       []*member // in the order of the view
	byIncarnation map[uint64]*member
	byNumber      map[int]*member
	lastNumber    int

	// These serve the hand-over (gather.go).
	opened    bool
	uncovered int           // members
	chaseAt   time.Duration // when to look for members whose reports are late
	awaited   []*entry      // waiters' claims, which join the algorithm's queues when the term opens

	cleanUps []cleanUp
}

// A member is one incarnation as the coordinator knows it.
type member struct {
	incarnation uint64
	number      int
	entries     list.Walkable[*entry]
	dropped     bool

	covered  bool          // the ledger has all that it may hold
	reported bool          // its own report is complete
	heardAt  time.Duration // its latest claim, or the start of the term
	chased   bool          // its report has been found to be late
	standIn  *member       // who has been asked to report in its place, or nil
}

// A cleanUp removes, a few at a time, all the entries of a member that was dropped, or the kept ones of a member that
// has reported.
type cleanUp struct {
	walk     *list.Walk[*entry]
	onlyKept bool
}

func newCoordinator(t *Term, view View) *coordinator {
	c := &coordinator{term: t, byIncarnation: map[uint64]*member{}, byNumber: map[int]*member{}}
	c.queues, c.deputy.coordinator = central.New((*queueHost)(c), coordinatorNumber), c
	for _, incarnation := range view.Members {
		c.add(incarnation).heardAt = t.now
	}
	c.self = c.byNumber[coordinatorNumber]
	c.uncovered, c.chaseAt = len(c.members), t.now
	return c
}

func (c *coordinator) add(incarnation uint64) *member {
	if m := c.byIncarnation[incarnation]; m != nil {
		return m
	}
	m := &member{incarnation: incarnation, number: coordinatorNumber}
	if incarnation != c.term.config.Self {
		c.lastNumber++
		m.number = c.lastNumber
	}
	c.members, c.byIncarnation[incarnation], c.byNumber[m.number] = append(c.members, m), m, m
	return m
}

// numbersRunLow reports whether so many members have come and gone that the algorithm's 32 bits are half used.
func (c *coordinator) numbersRunLow() bool { return c.lastNumber > math.MaxInt32/2 }

// update adds the newcomers of a view, and drops the members that it leaves out.
func (c *coordinator) update(view View) {
	listed := make(map[uint64]bool, len(view.Members))
	for _, incarnation := range view.Members {
		if listed[incarnation] = true; c.byIncarnation[incarnation] == nil {
			c.add(incarnation).covered = true
		}
	}
	for _, m := range c.members {
		if !listed[m.incarnation] {
			c.drop(m)
		}
	}
	c.members = slices.DeleteFunc(c.members, func(m *member) bool { return m.dropped })
	c.maybeOpen()
}

func (c *coordinator) drop(m *member) {
	c.term.config.Counters.MembersDropped++
	m.dropped = true
	if c.deputy.member == m {
		c.deputy.appoint(nil)
	}
	delete(c.byIncarnation, m.incarnation)
	delete(c.byNumber, m.number)
	c.term.link.Forget(m.number)
	c.term.Probes.Forget(m.number)
	c.term.Watches.MembersChanged()
	c.cleanUps = append(c.cleanUps, cleanUp{walk: m.entries.Walk()})
	c.cover(m)
}

func (c *coordinator) step() bool { return c.deputy.step() || c.queueAwaited() }

func (c *coordinator) stepInBackground() bool {
	return c.continueCleanUp() || c.deputy.continueNoting()
}

func (c *coordinator) continueCleanUp() (worked bool) {
	for budget := c.term.config.Budget; len(c.cleanUps) > 0 && budget.Left(); worked = true {
		budget.Spend()
		if e := c.cleanUps[0].walk.Next(); e == nil {
			c.cleanUps = slices.Delete(c.cleanUps, 0, 1)
		} else if e.kept || !c.cleanUps[0].onlyKept {
			c.remove(e)
		}
	}
	return worked
}

func (c *coordinator) handleRequest(from *member, m algorithm.Message) {
	if c.opened && from.reported && c.makeWay(from, m.Name) {
		c.queue(c.record(&entry{name: m.Name, owner: from, stamp: m.Stamp, mode: m.Mode, seniority: requestSeniority}))
	}
}

// makeWay reports whether a member may have a new entry for a name. It removes one that was only kept: a member that
// asks for a name does not hold it.
func (c *coordinator) makeWay(owner *member, name string) bool {
	e := c.ledger.find(name, owner)
	if e != nil && e.kept {
		c.remove(e)
		return true
	}
	return e == nil
}

func (c *coordinator) handleRelease(from *member, m algorithm.Message) {
	if e := c.ledger.find(m.Name, from); e != nil && !e.kept && e.stamp == m.Stamp {
		c.remove(e)
	}
}

// record adds an entry to the ledger, and returns the first of its name.
func (c *coordinator) record(e *entry) (first *entry) {
	c.term.Probes.TargetsChanged(e.name)
	return c.ledger.add(e)
}

// queue tells the algorithm of those entries of a name that it does not know yet, in the ledger's order. So all who may
// hold the name are ahead of all who wait, and the algorithm grants nothing that conflicts with any of them. That is so
// even if they conflict with each other, as a holder may with a name that was kept on old knowledge.
func (c *coordinator) queue(first *entry) {
	for e := first; e != nil; e = e.next {
		if !e.queued {
			e.queued = true
			c.queues.Receive(algorithm.Member(e.owner.number), algorithm.Message{Kind: central.Request, Name: e.name, Mode: e.mode})
		}
	}
}

func (c *coordinator) remove(e *entry) {
	c.ledger.remove(e)
	c.term.Watches.Changed(e.name)
	if e.owner == c.self && e.mayHold {
		c.deputy.erase(e)
	}
	if e.queued {
		c.queues.Receive(algorithm.Member(e.owner.number), algorithm.Message{Kind: central.Release, Name: e.name})
	}
}

// tell passes on to an entry's owner what the algorithm has said, if the owner may hear it.
func (c *coordinator) tell(e *entry, kind algorithm.Kind) {
	if !e.kept && !e.awaitsNote && !e.owner.dropped {
		c.term.sendAlgorithm(e.owner.number, &algorithm.Message{Kind: kind, Name: e.name, Stamp: e.stamp, Wanted: e.wanted})
	}
}

// A queueHost is a coordinator as the algorithm's queues see it. They make no requests, so they only send.
type queueHost coordinator

func (h *queueHost) Granted(string)      {}
func (h *queueHost) Wanted(string, bool) {}

func (h *queueHost) Send(to algorithm.Member, m algorithm.Message) {
	c := (*coordinator)(h)
	e := c.ledger.first(m.Name)
	for e.owner.number != int(to) { // the algorithm knows only entries of the ledger
		e = e.next
	}
	if e.granted, e.wanted = true, m.Wanted; !e.mayHold {
		e.mayHold = true
		c.term.Probes.TargetsChanged(e.name)
		c.term.Watches.Changed(e.name)
		if e.owner == c.self {
			c.deputy.noteGrant(e)
		}
	}
	c.tell(e, m.Kind)
}
