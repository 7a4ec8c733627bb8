package membership

import "time"

// An applicant gets this process into the view. It knocks at every member that it will have to talk to, and when all
// have just answered it tells the one that admits. So a process behind a firewall stays out, and no join starts a
// hand-over that a dead member would hold up. Within a term it has to talk only to the coordinator.
type applicant struct {
	*environment
	snapshot *snapshot
	outbox   *outbox

	key         string                   // of the incarnation that is applying; empty if none is
	view        *View                    // the snapshot's, at the last step
	welcomedAt  map[string]time.Duration // by the key of a member
	unanswered  map[string]int           // knocks in a row, by the key of a member
	beganAt     time.Duration            // the first round of knocks at the present contacts
	nextKnockAt time.Duration
}

// step knocks on behalf of the incarnation with the given key, or stops if that is empty.
func (a *applicant) step(key string) {
	if key == "" {
		a.key, a.unanswered, a.welcomedAt = "", nil, nil
		return
	}
	if key != a.key || a.view != a.snapshot.view && !a.awaitsSameCoordinator() {
		a.beganAt, a.nextKnockAt = a.now.Mono, a.now.Mono
	}
	if a.key, a.view = key, a.snapshot.view; a.reached(a.nextKnockAt) {
		a.nextKnockAt = a.now.Mono + a.knockPause()
		a.knock()
	}
	a.wakeAt(a.nextKnockAt)
}

// awaitsSameCoordinator reports whether this is a client whose application holds for the snapshot's view as well. In a
// crowd each view admits some, and the rest must not all knock again because of that.
func (a *applicant) awaitsSameCoordinator() bool {
	before, after := a.view.Term, a.snapshot.view.Term
	return a.config.Client && before != nil && after != nil && before.ID == after.ID
}

// knockPause grows for a client that is kept waiting, as the coordinator is then most likely busy with a crowd's knocks.
func (a *applicant) knockPause() time.Duration {
	if !a.config.Client {
		return a.lease.Knock()
	}
	return min(max(a.since(a.beganAt), a.lease.Knock()), a.lease.LongestKnock())
}

// contacts returns the members that must answer. The first is the one that admits.
func (a *applicant) contacts() []Member {
	if term := a.view.Term; term != nil && a.config.Level >= TermsLevel {
		at := a.view.Position(term.Coordinator)
		return a.view.Members[at : at+1]
	}
	return a.view.Members
}

func (a *applicant) knock() {
	// Both maps are made anew, to be without those who have left the view.
	unanswered, welcomedAt := map[string]int{}, map[string]time.Duration{}
	for _, member := range a.contacts() {
		if at, ok := a.welcomedAt[member.Key]; ok && a.since(at) < a.lease.WelcomeValidity() {
			welcomedAt[member.Key] = at
		} else {
			unanswered[member.Key] = a.unanswered[member.Key] + 1
			a.outbox.send(member, message{kind: kindKnock, key: a.key})
		}
	}
	a.unanswered, a.welcomedAt = unanswered, welcomedAt
	a.maybeSendReady()
}

func (a *applicant) handleWelcome(from string) {
	if _, asked := a.unanswered[from]; asked {
		delete(a.unanswered, from)
		a.welcomedAt[from] = a.now.Mono
		a.maybeSendReady()
	}
}

func (a *applicant) maybeSendReady() {
	if len(a.unanswered) == 0 {
		a.outbox.send(a.contacts()[0], message{kind: kindReady, epoch: a.view.Epoch, key: a.key})
	}
}

// silentMembers returns the addresses of those who have let a whole round of knocks pass.
func (a *applicant) silentMembers() (addrs []string) {
	for _, member := range a.snapshot.members() {
		if a.unanswered[member.Key] > 1 {
			addrs = append(addrs, member.Addr)
		}
	}
	return addrs
}
