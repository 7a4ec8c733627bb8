package term

import (
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/handover"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// This file is the coordinator's side of the hand-over that begins a term. Members report unasked. A member that was
// stood in for, and a newcomer, report after the term has opened, and are then told that it has.

func (c *coordinator) handle(from *member, m *message) {
	switch m.topic {
	case wire.TopicReportDone:
		c.handleReportDone(from)
	case wire.TopicKeep, wire.TopicStandInDone:
		if silent := c.byIncarnation[m.incarnation]; silent != nil && silent.standIn == from && !silent.covered {
			c.handleStandIn(silent, m)
		}
	case wire.TopicNoted:
		c.deputy.handleNoted(from, m.question)
	}
}

// handleClaim records one name of a member's report. If the name was kept for the member and the member does hold it, the
// kept entry becomes its own, and stays ahead of all waiters. A waiter that reports after the term has opened goes last.
func (c *coordinator) handleClaim(from *member, claim grant.Claim) {
	if from.reported {
		return
	}
	from.heardAt = c.term.now
	if e := c.ledger.find(claim.Name, from); e != nil && e.kept && claim.Holding {
		if e.kept, e.stamp = false, claim.Stamp; e.granted {
			c.tell(e, central.Grant)
		}
		return
	}
	if !c.makeWay(from, claim.Name) {
		return
	}
	e := &entry{name: claim.Name, owner: from, stamp: claim.Stamp, mode: claim.Mode, mayHold: claim.Holding}
	if c.opened {
		e.seniority = requestSeniority
		c.queue(c.record(e))
		return
	}
	e.seniority = handover.Seniority(claim, false, c.term.now)
	if c.record(e); !claim.Holding {
		c.awaited = append(c.awaited, e)
	}
}

func (c *coordinator) handleReportDone(from *member) {
	if from.reported {
		return
	}
	if from.reported = true; from.standIn != nil {
		c.cleanUps = append(c.cleanUps, cleanUp{walk: from.entries.Walk(), onlyKept: true})
	}
	if c.opened {
		c.term.send(from.number, &message{topic: wire.TopicOpen})
	}
	c.cover(from)
	c.maybeOpen()
}

// chaseReports deals with each member whose report has been silent for a moment. The previous coordinator is not given
// that moment, as its silence is the usual reason for a new term.
func (c *coordinator) chaseReports() {
	t, previous := c.term, c.term.config.Previous
	c.chaseAt = never
	for _, m := range c.members {
		standIn, lateAt := c.byIncarnation[previous.Coordinator], m.heardAt+t.config.Lease.StandInDelay()
		if m.incarnation == previous.Coordinator {
			standIn, lateAt = c.byIncarnation[previous.Deputy], t.now
		}
		switch {
		case m.covered || m.chased || m == c.self:
		case lateAt > t.now:
			c.chaseAt = min(c.chaseAt, lateAt)
		default:
			c.chase(m, standIn)
		}
	}
}

// chase pings a member that is late, and asks for a report in its place unless standIn is nil.
//
// The member may be a client that has missed the news of this term, and would never read it unprompted. The link repeats
// the ping until it is acknowledged, and a packet of an unknown term makes its recipient list the store. The previous
// coordinator is no client, and is most likely dead, so it is not pinged.
func (c *coordinator) chase(late, standIn *member) {
	late.chased, late.standIn = true, standIn
	if late.incarnation != c.term.config.Previous.Coordinator {
		c.term.send(late.number, &message{topic: wire.TopicPing})
	}
	if standIn != nil {
		c.term.send(standIn.number, &message{topic: wire.TopicAskStandIn, incarnation: late.incarnation})
	}
}

func (c *coordinator) handleStandIn(silent *member, m *message) {
	counters := c.term.config.Counters
	if m.topic == wire.TopicKeep {
		// If the member has spoken of this name itself, it has left the old term, and knows better.
		if c.ledger.find(m.name, silent) == nil {
			counters.NamesKept++
			c.record(&entry{name: m.name, owner: silent, mode: m.mode, seniority: holderSeniority, mayHold: true, kept: true})
		}
		return
	}
	if silent.incarnation == c.term.config.Previous.Coordinator {
		counters.StandInsForCoordinator++
	} else {
		counters.StandInsForMember++
	}
	c.cover(silent)
	c.maybeOpen()
}

func (c *coordinator) cover(m *member) {
	if !m.covered {
		m.covered = true
		c.uncovered--
	}
}

func (c *coordinator) maybeOpen() {
	if c.opened || c.uncovered > 0 {
		return
	}
	c.opened, c.chaseAt = true, never
	c.term.Watches.MembersChanged()
	for _, m := range c.members {
		if m.reported {
			c.term.send(m.number, &message{topic: wire.TopicOpen})
		}
	}
}

// queueAwaited gives the algorithm the names that were awaited in the hand-over, and reports whether there were any.
func (c *coordinator) queueAwaited() (worked bool) {
	for budget := c.term.config.Budget; c.opened && len(c.awaited) > 0 && budget.Left(); worked = true {
		budget.Spend()
		if e := c.awaited[0]; e.listed.Listed() {
			c.queue(c.ledger.first(e.name))
		}
		if c.awaited = c.awaited[1:]; len(c.awaited) == 0 {
			c.awaited = nil
		}
	}
	return worked
}
