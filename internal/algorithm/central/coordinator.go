package central

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A queue has a name's requests in order of arrival, at most one from each member. The holders are at its head.
type queue []claim

// A claim is a request as the coordinator knows it.
type claim struct {
	stamp   uint64
	member  int32 // narrow, so that a claim takes 16 bytes
	mode    algorithm.Mode
	granted bool
	wanted  bool // what the member was last told
}

func (q queue) find(member algorithm.Member) int {
	return slices.IndexFunc(q, func(c claim) bool { return algorithm.Member(c.member) == member })
}

// holders counts the claims that may hold the name: one writer, or all the readers ahead of the first writer.
func (q queue) holders() int {
	for i := 1; i < len(q); i++ {
		if q[i].mode.Conflicts(q[0].mode) {
			return i
		}
	}
	return len(q)
}

func (a *Algorithm) handleRequest(from algorithm.Member, m algorithm.Message) {
	if q := a.queues.Get(m.Name); q.find(from) < 0 {
		a.serve(m.Name, append(q, claim{stamp: m.Stamp, member: int32(from), mode: m.Mode}))
	}
}

func (a *Algorithm) handleRelease(from algorithm.Member, m algorithm.Message) {
	q := a.queues.Get(m.Name)
	if i := q.find(from); i >= 0 && q[i].stamp == m.Stamp {
		a.serve(m.Name, slices.Delete(q, i, i+1))
	}
}

// serve grants name to the head of its changed queue, and tells the holders whether anyone waits behind them.
func (a *Algorithm) serve(name string, q queue) {
	holders := q.holders()
	wanted := holders < len(q)
	for i := range holders {
		switch c := &q[i]; {
		case !c.granted:
			c.granted = true
			a.tell(Grant, name, c, wanted)
		case c.wanted != wanted:
			a.tell(Notice, name, c, wanted)
		}
	}
	a.queues.Put(name, q)
}

func (a *Algorithm) tell(kind algorithm.Kind, name string, c *claim, wanted bool) {
	c.wanted = wanted
	a.host.Send(algorithm.Member(c.member), algorithm.Message{Kind: kind, Name: name, Stamp: c.stamp, Wanted: wanted})
}
