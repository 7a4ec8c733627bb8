package membership

import (
	"slices"
	"time"
)

// watcherCount is how many members of a view list the store all the time.
const watcherCount = 3

// A presence is this member's place in the view that it has entered. It is zero while the member is in none.
type presence struct {
	view     *View
	self     int           // a position in view
	watchers []int         // positions too
	joinedAt time.Duration // when this incarnation entered its first view
}

func (p *presence) entered() bool { return p.view != nil }

func (p *presence) enter(now time.Duration, view *View, self int) {
	if !p.entered() {
		p.joinedAt = now
	}
	p.view, p.self, p.watchers = view, self, watchersOf(view)
}

// continuesTerm reports whether a view is of the same term as the entered one.
func (p *presence) continuesTerm(view *View) bool {
	return p.term() != nil && view.Term != nil && view.Term.ID == p.term().ID
}

// watchersOf returns the coordinator of the term, if there is one, and then the longest serving members.
func watchersOf(view *View) (positions []int) {
	if view.Term != nil {
		positions = append(positions, view.Position(view.Term.Coordinator))
	}
	for i, member := range view.Members {
		if len(positions) == watcherCount {
			break
		}
		if !member.IsClient() && !slices.Contains(positions, i) {
			positions = append(positions, i)
		}
	}
	return positions
}

// key returns this member's key. The member must have entered a view.
func (p *presence) key() string { return p.view.Members[p.self].Key }

// term returns the term of the entered view, or nil.
func (p *presence) term() *Term {
	if !p.entered() {
		return nil
	}
	return p.view.Term
}

func (p *presence) isCoordinator() bool { return p.term() != nil && p.term().Coordinator == p.key() }

func (p *presence) isDeputy() bool { return p.term() != nil && p.term().Deputy == p.key() }

func (p *presence) isWatcher() bool { return slices.Contains(p.watchers, p.self) }

// reliesOnBeacons reports whether the member at a position lists the store only when it is given a reason.
func (p *presence) reliesOnBeacons(position int) bool {
	return !slices.Contains(p.watchers, position) && !p.view.Members[position].IsClient()
}

// hasPeers reports, for a member that is no client, whether peers would return any.
func (p *presence) hasPeers() bool { return len(p.watchers) > 1 }

// peers returns the other members that may hold office, which are all but the clients.
func (p *presence) peers() (peers []Member) {
	for i, member := range p.view.Members {
		if i != p.self && !member.IsClient() {
			peers = append(peers, member)
		}
	}
	return peers
}
