package maekawa

import (
	"cmp"
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A queue has the requests for a name that a voter knows, the earliest first, and at most one from each member.
type queue []claim

// A claim is a request as a voter knows it.
type claim struct {
	stamp    uint64
	member   int32 // narrow, so that a claim takes 16 bytes
	mode     algorithm.Mode
	voted    bool // no two claims that have the vote conflict
	inquired bool // the vote has been asked back
	wanted   bool // what the member was last told
}

func byTimestamp(c, d claim) int {
	return cmp.Or(cmp.Compare(c.stamp, d.stamp), cmp.Compare(c.member, d.member))
}

func (c claim) conflicts(d claim) bool { return c.mode.Conflicts(d.mode) }

func (c claim) blockedBy(d claim) bool { return d.voted && c.conflicts(d) }

func (q queue) find(member algorithm.Member) int {
	return slices.IndexFunc(q, func(c claim) bool { return algorithm.Member(c.member) == member })
}

func (a *Algorithm) handleRequest(from algorithm.Member, m algorithm.Message) {
	q := a.queues.Get(m.Name)
	if _, isVoter := a.sets.indexOf(from, a.self); !isVoter || q.find(from) >= 0 {
		return
	}
	c := claim{stamp: m.Stamp, member: int32(from), mode: m.Mode}
	place, _ := slices.BinarySearchFunc(q, c, byTimestamp)
	a.vote(m.Name, slices.Insert(q, place, c))
}

// handleReturn takes a vote back. After a yield the claim keeps its place in the queue.
func (a *Algorithm) handleReturn(from algorithm.Member, m algorithm.Message) {
	q := a.queues.Get(m.Name)
	i := q.find(from)
	switch {
	case i < 0 || q[i].stamp != m.Stamp:
	case m.Kind == Release:
		a.vote(m.Name, slices.Delete(q, i, i+1))
	case q[i].inquired:
		q[i].voted, q[i].inquired, q[i].wanted = false, false, false
		a.vote(m.Name, q)
	}
}

// vote acts on a changed queue. A claim deserves the vote unless an earlier one conflicts with it, and gets it once
// no later one that conflicts has it. So readers share a vote, but never pass a waiting writer.
func (a *Algorithm) vote(name string, q queue) {
	for i := range q {
		c, earlier, later := &q[i], q[:i], q[i+1:]
		deserves := !slices.ContainsFunc(earlier, c.conflicts)
		wanted := !deserves || slices.ContainsFunc(later, c.conflicts)
		switch {
		case !c.voted && deserves && !slices.ContainsFunc(later, c.blockedBy):
			c.voted = true
			a.tell(Vote, name, c, wanted)
		case c.voted && !deserves && !c.inquired:
			c.inquired = true
			a.tell(Inquire, name, c, wanted)
		case c.voted && c.wanted != wanted:
			a.tell(Notice, name, c, wanted)
		}
	}
	a.queues.Put(name, q)
}

func (a *Algorithm) tell(kind algorithm.Kind, name string, c *claim, wanted bool) {
	c.wanted = wanted
	a.host.Send(algorithm.Member(c.member), algorithm.Message{Kind: kind, Name: name, Stamp: c.stamp, Wanted: wanted})
}
