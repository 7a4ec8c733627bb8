package membership

import (
	"slices"
	"time"
)

// An admitter answers applicants, and chooses those to add to the view. Within a term the coordinator admits.
// Otherwise the view's first member does, and it also admits processes of BaseLevel, which know of no terms.
type admitter struct {
	*environment
	presence         *presence
	snapshot         *snapshot
	outbox           *outbox
	requestListing   func()
	handOverComplete func() bool

	applications []application
}

// An application says that a newcomer has just reached everybody that it needs in the view of some epoch.
type application struct {
	key     string
	epoch   uint64
	readyAt time.Duration
}

func (a *admitter) handleLapse() { a.applications = nil }

func (a *admitter) handleKnock(from Member) {
	if a.presence.entered() {
		a.outbox.send(from, message{kind: kindWelcome, epoch: a.presence.view.Epoch, key: a.presence.key()})
	}
}

// joinsTerm reports whether a newcomer would be added to the present term, and so needs to reach only its coordinator.
func (a *admitter) joinsTerm(key string) bool {
	return a.presence.term() != nil && Member{Key: key}.Level() >= TermsLevel
}

func (a *admitter) isResponsibleFor(key string) bool {
	if a.joinsTerm(key) {
		return a.presence.isCoordinator()
	}
	return a.presence.entered() && a.presence.self == 0 && !a.config.Client
}

func (a *admitter) handleReady(from Member, epoch uint64) {
	ready := application{key: from.Key, epoch: epoch, readyAt: a.now.Mono}
	switch at := slices.IndexFunc(a.applications, func(p application) bool { return p.key == from.Key }); {
	case !a.isResponsibleFor(from.Key):
	case !a.isCurrent(ready):
		a.outbox.send(from, message{kind: kindViewWritten, epoch: a.presence.view.Epoch})
	case at >= 0:
		a.applications[at] = ready
	case len(a.applications) < MaxMembers:
		a.applications = append(a.applications, ready)
		if _, known := a.snapshot.commonLease(a.presence.view.Members); !known || a.snapshot.records[from.Key] == nil {
			a.requestListing()
		}
	}
}

func (a *admitter) isCurrent(p application) bool {
	return a.since(p.readyAt) < a.lease.WelcomeValidity() && (a.joinsTerm(p.key) || p.epoch == a.presence.view.Epoch)
}

// handleListing has the coordinator welcome those who have been waiting, without their knock. If the coordinator
// cannot be dialled, that opens a connection on which they can answer.
func (a *admitter) handleListing() {
	if !a.presence.isCoordinator() || len(a.snapshot.keys) == len(a.presence.view.Members) {
		return
	}
	for _, key := range a.snapshot.keys {
		o := a.snapshot.records[key]
		if o.renewals > 0 && o.member.Addr != "" && a.joinsTerm(key) && !a.ownsKey(key) && a.presence.view.Position(key) < 0 {
			a.handleKnock(o.member)
		}
	}
}

// admissible returns the newcomers to add to the entered view. Waiting for the hand-over lets each one grant something.
// The given members are those that stay in the view.
func (a *admitter) admissible(staying []Member) (admitted []Member) {
	view := a.presence.view
	a.applications = slices.DeleteFunc(a.applications, func(p application) bool {
		return !a.isResponsibleFor(p.key) || !a.isCurrent(p)
	})
	if len(a.applications) == 0 || !a.handOverComplete() {
		return nil
	}
	a.applications = slices.DeleteFunc(a.applications, func(p application) bool {
		return a.snapshot.records[p.key] != nil && view.Position(p.key) >= 0
	})
	lease, known := a.snapshot.commonLease(staying)
	if !known {
		return nil
	}
	group := composition{lease: lease}
	for _, member := range staying {
		group = group.with(member, lease)
	}
	for _, p := range a.applications {
		o := a.snapshot.records[p.key]
		if o == nil || o.member.Key != p.key || a.snapshot.addrInUse(o.member) || o.member.IsClient() && view.Term == nil {
			continue
		}
		if larger := group.with(o.member, o.lease); larger.works() {
			group, admitted = larger, append(admitted, o.member)
		}
	}
	return admitted
}

// A composition is what decides whether some members can share a view.
type composition struct {
	size, clients int
	hasBaseLevel  bool
	lease         time.Duration // zero if the members' leases differ
}

func (c composition) with(member Member, lease time.Duration) composition {
	c.size++
	c.hasBaseLevel = c.hasBaseLevel || member.Level() == BaseLevel
	if member.IsClient() {
		c.clients++
	}
	if lease != c.lease {
		c.lease = 0
	}
	return c
}

// works reports whether the members can share a view. One of BaseLevel can talk neither to a client nor to a member
// with another lease.
func (c composition) works() bool {
	return c.size <= MaxMembers && c.clients <= MaxClients && (!c.hasBaseLevel || c.clients == 0 && c.lease != 0)
}
