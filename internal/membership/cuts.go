package membership

import (
	"slices"
	"time"
)

// A cutDetector finds members that reach the store but not each other. They would wait for each other for good, so one
// of them resigns. Each member names in its record the peers that have long been silent to it, and so all members that
// list the store see the same cuts, and agree on who has to go.
type cutDetector struct {
	*environment
	presence *presence
	snapshot *snapshot
	outbox   *outbox
	silence  func(member int) time.Duration

	suspicions []suspicion // the listed cuts that end at this member

	rejoinDelay  time.Duration // after the last resignation
	resignedOver string        // the address of the peer that caused it
}

type suspicion struct {
	peer       Member
	since      time.Duration
	renewals   int // the peer's, at that time
	mustResign bool
}

// reset forgets the suspicions, because the links that they are about have ended.
func (c *cutDetector) reset() { c.suspicions = nil }

func (c *cutDetector) suspects() bool { return len(c.suspicions) > 0 }

// report returns what this member's record should say. Besides the peers that have long been silent, it names those
// for which alsoSilent is true.
func (c *cutDetector) report(alsoSilent func(Member) bool) (report cutReport) {
	view := c.presence.view
	if view == nil {
		return report
	}
	for position, member := range view.Members {
		switch {
		case position == c.presence.self || c.silence(position) < c.lease.CutSilence() && !alsoSilent(member):
		case view.Term != nil:
			report.termID, report.incarnations = view.Term.ID, append(report.incarnations, member.ID())
		default:
			report.viewID, report.positions = view.ID, append(report.positions, position)
		}
	}
	return report
}

// listedCuts returns, by position in the view, the other ends of each member's cuts. A member that has stopped
// renewing has none, because it is dead and not cut off.
func (c *cutDetector) listedCuts() map[int][]int {
	view := c.presence.view
	var ends map[int][]int
	for from, member := range view.Members {
		if !c.snapshot.stillRenewing(member.Key) {
			continue
		}
		for _, to := range c.snapshot.records[member.Key].cuts.positionsIn(view) {
			if to != from && c.snapshot.stillRenewing(view.Members[to].Key) && !slices.Contains(ends[from], to) {
				if ends == nil {
					ends = map[int][]int{}
				}
				ends[from], ends[to] = append(ends[from], to), append(ends[to], from)
			}
		}
	}
	return ends
}

func (c *cutDetector) handleListing() {
	view := c.presence.view
	if view == nil || view != c.snapshot.view {
		return
	}
	ends := c.listedCuts()
	var standing []suspicion
	for _, position := range ends[c.presence.self] {
		peer := view.Members[position]
		renewals := c.snapshot.records[peer.Key].renewals
		s := suspicion{peer: peer, since: c.now.Mono, renewals: renewals}
		if at := slices.IndexFunc(c.suspicions, func(s suspicion) bool { return s.peer.Key == peer.Key }); at >= 0 {
			s = c.suspicions[at]
		}
		// One renewal may land after its sender has crashed. A second shows that the sender heard about the first.
		alive := renewals >= s.renewals+2
		s.mustResign = alive && c.since(s.since) >= c.lease.CutDelay() && losesCut(view, ends, c.presence.self, position)
		standing = append(standing, s)
	}
	c.suspicions = standing

	if c.presence.isWatcher() && ends != nil {
		for position, member := range view.Members {
			if ends[position] != nil && !slices.Contains(c.presence.watchers, position) {
				c.outbox.send(member, message{kind: kindAccused, epoch: view.Epoch})
			}
		}
	}
}

// losesCut reports whether self is the one to resign of two members that cannot reach each other.
//
// Without a term it is the one with more broken links, so that an isolated member goes alone however senior it is, or
// else the later joiner. Within a term every link ends at the coordinator, so that rule would drive it out whenever two
// members are isolated. There the coordinator goes only if it has lost several members, and most of them.
func losesCut(view *View, ends map[int][]int, self, peer int) bool {
	if view.Term == nil {
		return len(ends[self]) > len(ends[peer]) || len(ends[self]) == len(ends[peer]) && self > peer
	}
	if view.Members[self].IsClient() || view.Members[peer].IsClient() {
		return view.Members[self].IsClient()
	}
	coordinator := view.Position(view.Term.Coordinator)
	others, lost := 0, 0
	for position, member := range view.Members {
		if position != coordinator && !member.IsClient() {
			others++
			if slices.Contains(ends[coordinator], position) {
				lost++
			}
		}
	}
	coordinatorGoes := lost > 1 && 2*lost > others
	return coordinatorGoes == (self == coordinator)
}

// resign reports whether this member has to resign, and if so counts it as having done so.
func (c *cutDetector) resign() bool {
	at := slices.IndexFunc(c.suspicions, func(s suspicion) bool { return s.mustResign })
	if at < 0 {
		return false
	}
	// The delay grows, or a link that passes knocks and nothing else would have this member come and go for ever.
	if c.since(c.presence.joinedAt) > c.lease.ResignationMemory() {
		c.rejoinDelay = 0
	}
	c.rejoinDelay = min(max(2*c.rejoinDelay, c.lease.FirstRejoinDelay()), c.lease.LongestRejoinDelay())
	c.resignedOver = c.suspicions[at].peer.Addr
	c.counters.Resignations++
	return true
}
