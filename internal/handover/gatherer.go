package handover

import (
	"cmp"
	"slices"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// gathererPosition is that of the view's first member, which also admits newcomers.
const gathererPosition = 0

// A gatherer collects the claims in the run's own table, and publishes them to each other member at the pace of that
// member's link.
type gatherer struct {
	run       *Run
	members   []audience
	missing   int                         // reports
	names     list.Walkable[*claimedName] // in the order in which they are published
	lastIndex uint64

	publishing  []int // the other members, until they have all been sent all the claims
	unconfirmed []int // after that, those that have not acknowledged it
}

// An audience is a member as the gatherer sees it.
type audience struct {
	reported      bool
	walk          *list.Walk[*claimedName] // the names that it has not been sent
	publishedUpTo uint64                   // the index of the last that it has
	openMark      uint64                   // the link's Mark after the message that opens the view
}

func newGatherer(r *Run) *gatherer {
	g := &gatherer{run: r, members: make([]audience, len(r.config.Members)), missing: len(r.config.Members)}
	for member := range g.members {
		r.send(member, &message{topic: wire.TopicAskReport})
	}
	return g
}

func (g *gatherer) handleClaim(from int, reported grant.Claim) {
	if g.members[from].reported {
		return
	}
	r := g.run
	n := r.claimedName(reported.Name)
	if n.find(from, reported.Holding) >= 0 {
		return
	}
	if n.index == 0 {
		g.lastIndex++
		n.index = g.lastIndex
		g.names.PushBack(&n.published)
	}
	c := claim{
		member: int32(from), mode: reported.Mode, holding: reported.Holding,
		seniority: Seniority(reported, r.config.Algorithm.OrdersByStamp(), r.now),
	}
	at, _ := slices.BinarySearchFunc(n.queue, c, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.seniority, b.seniority), cmp.Compare(a.member, b.member))
	})
	n.queue = slices.Insert(n.queue, at, c)
}

func (g *gatherer) handleReportDone(from int) {
	if g.members[from].reported {
		return
	}
	g.members[from].reported = true
	if g.missing--; g.missing > 0 {
		return
	}
	g.run.open = true
	for member := range g.members {
		if member != gathererPosition {
			g.members[member].walk = g.names.Walk()
			g.publishing = append(g.publishing, member)
		}
	}
}

// continuePublishing sends claims to the members whose links have room, and reports whether it sent anything.
//
// The view opens for all of them together. Otherwise a short-lived member could lock and leave while the others still wait
// for their claims, and the next view would start them from the beginning.
func (g *gatherer) continuePublishing() (worked bool) {
	r, allSent := g.run, true
	for _, member := range slices.Backward(g.publishing) {
		a := &g.members[member]
		for ; !a.walk.Done() && r.link.HasRoomForBulk(member) && r.config.Budget.Left(); worked = true {
			n := a.walk.Next()
			a.publishedUpTo = n.index
			for _, c := range n.queue {
				r.send(member, &message{topic: wire.TopicClaim, name: n.name, member: int(c.member), mode: c.mode, holding: c.holding})
			}
		}
		allSent = allSent && a.walk.Done()
	}
	if !allSent || len(g.publishing) == 0 {
		return worked
	}
	for _, member := range slices.Backward(g.publishing) {
		r.send(member, &message{topic: wire.TopicOpen})
		g.members[member].openMark = r.link.Mark(member)
	}
	g.publishing, g.unconfirmed = nil, g.publishing
	return true
}

func (g *gatherer) openEverywhere() bool {
	for len(g.unconfirmed) > 0 && g.run.link.Reached(g.unconfirmed[0], g.members[g.unconfirmed[0]].openMark) {
		g.unconfirmed = g.unconfirmed[1:]
	}
	return g.missing == 0 && len(g.publishing) == 0 && len(g.unconfirmed) == 0
}

// handleEndClaim tells the members that know of a claim that it has ended. The others will never hear of it.
func (g *gatherer) handleEndClaim(from int, m *message) {
	r := g.run
	n, ok := r.claimed.Get(m.name)
	if !ok || g.missing > 0 || n.find(from, m.holding) < 0 {
		return
	}
	for member, a := range g.members {
		if n.index <= a.publishedUpTo {
			r.send(member, &message{topic: wire.TopicClaimEnded, name: m.name, member: from, holding: m.holding})
		}
	}
	if len(n.queue) == 1 {
		g.names.Remove(&n.published)
	}
	r.removeClaim(n, from, m.holding)
}
