package termmodel

// A rule is a part of the protocol that safety depends on. A test can leave one out.
type rule string

const (
	takeNoOldGrant       rule = "a member takes no grant from a term that it has left"
	acknowledgeNoOldNote rule = "a deputy acknowledges no note of a term that it has left"
	awaitEveryMember     rule = "a term opens only when every member is accounted for"
	askLastCoordinator   rule = "only the previous coordinator stands in for others"
	askNamedDeputy       rule = "only the deputy that the replaced view names stands in for the coordinator"
	standInForTermLeft   rule = "a coordinator stands in only if the term that it has just left is the previous one"
	standInOnlyIfOpened  rule = "a coordinator stands in only if it had opened its term"
	keepNames            rule = "the names that a stand-in reports stay taken"
	passKeptNamesOn      rule = "a coordinator that stands in includes the names that it was keeping"
	awaitNote            rule = "the coordinator's own grant waits for the deputy"
	awaitThatVeryNote    rule = "only the acknowledgement of that very note will do"
	noteEarlierGrants    rule = "a new deputy is told what the coordinator has already"
	nameOnlyInformed     rule = "a view names a deputy only after it has acknowledged everything"
	keepNamedDeputy      rule = "the appointment stays while the view names that member"
	keepDeputyInDoubt    rule = "the appointment stays while a write that names that member may still take effect"
	advanceClockOnDrop   rule = "the coordinator moves its clock to the epoch of a view that drops a member"
	advanceClockOnEntry  rule = "the coordinator moves its clock to the epoch of the view in which it enters its term"
)

// A model is a scenario and the state that its steps change. A step that is not possible changes nothing, and returns
// false.
type model struct {
	scenario
	without rule
	state
}

func (x *model) obeys(r rule) bool { return x.without != r }

// start returns the first state: member 1 coordinates an open term.
func (x *model) start() state {
	var s state
	first := view{termsSoFar: 1, office: office{term: 1, coordinator: 1}}
	for m := id(1); m <= x.founders; m++ {
		first.members |= only(m)
		s.members[m] = member{inView: true, clock: true}
	}
	s.members[1].table.reported = first.members
	if x.startsWithDeputy {
		first.deputy = 2
		s.members[1].table.appointed, s.members[1].table.informed = 2, true
		s.members[2].notes.received = true
	}
	s.views[0] = first
	return s
}

// The store.

func (x *model) writeView(v view) bool {
	if int(x.epoch)+1 >= x.viewLimit {
		return false
	}
	for m := id(1); m <= maxMembers; m++ {
		if x.latest().members.has(m) && !v.members.has(m) {
			x.evicted |= only(m)
			x.members[m] = member{}
		}
	}
	x.epoch++
	x.views[x.epoch], x.write = v, namingWrite{}
	return true
}

func (x *model) mayEvict(m id) bool {
	return m == nobody || x.latest().members.has(m) && x.evicted.size() < x.evictionLimit
}

func (x *model) beginTerm(coordinator, evicted id) bool {
	v := x.latest()
	if !v.members.has(coordinator) || coordinator == evicted || !x.mayEvict(evicted) || v.termsSoFar == x.termLimit {
		return false
	}
	v.members &^= only(evicted)
	v.termsSoFar++
	v.previous, v.office = v.office, office{term: v.termsSoFar, coordinator: coordinator}
	return x.writeView(v)
}

func (x *model) evict(m, _ id) bool {
	v := x.latest()
	if v.term == 0 || m == v.coordinator || !x.mayEvict(m) {
		return false
	}
	if v.members &^= only(m); v.deputy == m {
		v.deputy = nobody
	}
	return x.writeView(v)
}

func (x *model) admit(m, _ id) bool {
	v := x.latest()
	if v.term == 0 || (v.members | x.evicted).has(m) {
		return false
	}
	v.members |= only(m)
	return x.writeView(v)
}

// dropDeputy writes a view that names no deputy. It also makes a naming write that is under way fail.
func (x *model) dropDeputy(_, _ id) bool {
	v := x.latest()
	if !x.dropsDeputies || v.deputy == nobody && x.write.deputy == nobody {
		return false
	}
	v.deputy = nobody
	return x.writeView(v)
}

func (x *model) applyNamingWrite(_, _ id) bool {
	v := x.latest()
	v.deputy = x.write.deputy
	return v.deputy != nobody && x.writeView(v)
}

// writeAsReleased writes a view without the fields that the last release does not know.
func (x *model) writeAsReleased(evicted, _ id) bool {
	v := x.latest()
	return x.hasReleasedWriter && v.term != 0 && x.mayEvict(evicted) &&
		x.writeView(view{members: v.members &^ only(evicted), termsSoFar: v.termsSoFar})
}

// Every member.

func (x *model) readView(m id, epoch uint8) bool {
	self, v := &x.members[m], x.views[epoch]
	if epoch > x.epoch || epoch <= self.epoch || !v.members.has(m) || x.evicted.has(m) {
		return false
	}
	var old view
	if self.inView {
		old = x.viewOf(m)
	}
	self.inView, self.epoch = true, epoch
	switch {
	case v.term != old.term:
		x.offerToStandIn(m, old, v)
		self.table, self.notes = table{}, notes{}
		x.enterTerm(m, v)
	case v.coordinator == m:
		x.followView(m, old, v)
	}
	return true
}

func (x *model) enterTerm(m id, v view) {
	self, report := &x.members[m], reportFree
	if self.hasGrant {
		report = reportTaken
	}
	switch {
	case v.coordinator == m:
		if x.obeys(advanceClockOnEntry) {
			x.advanceClock(m)
		}
		if x.obeys(awaitEveryMember) {
			self.table.awaited = v.members
		}
		self.table.takeReport(m, report)
	case v.term != 0:
		x.linkOf(m).toCoordinator.push(report, self.clock)
	}
}

// offerToStandIn gives the answer that m will give if it is asked. That rests only on the term that m has left, so it
// makes no difference when the question comes.
func (x *model) offerToStandIn(m id, left, v view) {
	self, answer := &x.members[m], &x.standIns[v.term][m]
	leftPrevious := left.term == v.previous.term
	switch t := self.table; {
	case v.term == 0:
	case left.coordinator == m:
		asked := v.previous.coordinator == m
		believed := asked && (leftPrevious || !x.obeys(standInForTermLeft)) || !x.obeys(askLastCoordinator)
		if believed && (t.awaited == 0 || !x.obeys(standInOnlyIfOpened)) {
			*answer = standIn{speaksFor: v.members &^ only(m), taken: t.granted, clock: self.clock}
			if x.obeys(passKeptNamesOn) {
				answer.taken |= t.kept
			}
			answer.taken &= answer.speaksFor
		}
	case self.notes.received && leftPrevious && (v.previous.deputy == m || !x.obeys(askNamedDeputy)):
		*answer = standIn{speaksFor: only(v.previous.coordinator), clock: self.clock}
		if self.notes.taken {
			answer.taken = answer.speaksFor
		}
	}
}

func (x *model) release(m, _ id) bool {
	self := &x.members[m]
	if !self.hasGrant || x.leads(m) && !x.hasRoomForNotes(m, self.table.appointed, 1) {
		return false
	}
	self.hasGrant = false
	switch {
	case x.leads(m):
		self.table.granted &^= only(m)
		x.note(m, noteFree)
	case x.viewOf(m).term != 0:
		x.linkOf(m).toCoordinator.push(release, self.clock)
	}
	return true
}

func (x *model) receiveAtMember(m id, term uint8) bool {
	self, l := &x.members[m], &x.links[term][m]
	if l.toMember == 0 || !self.inView || term > x.viewOf(m).termsSoFar {
		return false
	}
	current := term == x.viewOf(m).term
	switch kind := l.toMember.pop(&self.clock); {
	case kind == grant:
		self.hasGrant = self.hasGrant || current || !x.obeys(takeNoOldGrant)
	case current:
		self.notes = notes{received: true, taken: kind == noteTaken}
		l.toCoordinator.push(acknowledgement, self.clock)
	case !x.obeys(acknowledgeNoOldNote):
		l.toCoordinator.push(acknowledgement, self.clock)
	}
	return true
}

// The coordinator.

func (x *model) advanceClock(c id) {
	self := &x.members[c]
	self.clock = self.clock || self.epoch > x.tokenEpoch
}

func (x *model) followView(c id, old, v view) {
	t := &x.members[c].table
	if old.members&^v.members != 0 && x.obeys(advanceClockOnDrop) {
		x.advanceClock(c)
	}
	t.awaited &= v.members
	t.reported &= v.members
	t.granted &= v.members
	t.kept &= v.members
	t.writeUnsettled = false
}

func (t *table) takeReport(from id, report message) {
	t.reported |= only(from)
	t.awaited &^= only(from)
	t.kept &^= only(from)
	if report == reportTaken {
		t.granted |= only(from)
	}
}

func (x *model) receiveAtCoordinator(c, from id) bool {
	if !x.leads(c) {
		return false
	}
	self, v := &x.members[c], x.viewOf(c)
	t, q := &self.table, &x.links[v.term][from].toCoordinator
	if *q == 0 || !v.members.has(from) {
		return false
	}
	switch kind := q.pop(&self.clock); kind {
	case release:
		t.granted &^= only(from)
	case acknowledgement:
		t.unacknowledged[from]--
		if from == t.appointed && t.unacknowledged[from] == 0 {
			t.informed = true
		}
		if from == t.appointed && (t.unacknowledged[from] == 0 || !x.obeys(awaitThatVeryNote)) {
			self.useWaitingGrant()
		}
	default:
		t.takeReport(from, kind)
	}
	return true
}

func (m *member) useWaitingGrant() {
	m.hasGrant, m.table.ownGrantWaits = m.hasGrant || m.table.ownGrantWaits, false
}

func (x *model) hearStandIn(speaker, silent id) bool {
	for c := id(1); c <= x.size; c++ {
		self := &x.members[c]
		if !self.table.awaited.has(silent) {
			continue
		}
		if answer := x.standIns[x.viewOf(c).term][speaker]; answer.speaksFor.has(silent) {
			self.clock = self.clock || answer.clock
			self.table.awaited &^= only(silent)
			if x.obeys(keepNames) {
				self.table.kept |= answer.taken & only(silent)
			}
			return true
		}
	}
	return false
}

func (x *model) grant(c, to id) bool {
	self := &x.members[c]
	t := &self.table
	if !t.reported.has(to) || t.awaited|t.granted|t.kept != 0 || to == c && !x.hasRoomForNotes(c, t.appointed, 1) {
		return false
	}
	t.granted = only(to)
	if to != c {
		x.links[x.viewOf(c).term][to].toMember.push(grant, self.clock)
		return true
	}
	x.note(c, noteTaken)
	if t.ownGrantWaits = true; !t.informed || !x.obeys(awaitNote) {
		self.useWaitingGrant()
	}
	return true
}

// hasRoomForNotes keeps the links, and so the number of states, finite.
func (x *model) hasRoomForNotes(c, deputy id, notes uint8) bool {
	return deputy == nobody || x.members[c].table.unacknowledged[deputy]+notes <= x.noteLimit
}

func (x *model) note(c id, kind message) {
	self := &x.members[c]
	if deputy := self.table.appointed; deputy != nobody {
		self.table.unacknowledged[deputy]++
		x.links[x.viewOf(c).term][deputy].toMember.push(kind, self.clock)
	}
}

// appoint changes the appointment, perhaps to nobody. The candidate first forgets its notes, and then gets new ones.
func (x *model) appoint(c, candidate id) bool {
	if !x.leads(c) {
		return false
	}
	self, v := &x.members[c], x.viewOf(c)
	t := &self.table
	switch {
	case candidate == c, candidate == t.appointed, v.term > x.lastAppointingTerm:
		return false
	case candidate != nobody && (!(v.members & x.candidates).has(candidate) || !x.hasRoomForNotes(c, candidate, 2)):
		return false
	case v.deputy != nobody && x.obeys(keepNamedDeputy), t.writeUnsettled && x.obeys(keepDeputyInDoubt):
		return false
	}
	t.appointed, t.informed = candidate, false
	self.useWaitingGrant()
	x.note(c, noteFree)
	if self.hasGrant && x.obeys(noteEarlierGrants) {
		x.note(c, noteTaken)
	}
	return true
}

// sendNamingWrite leaves out a write that is based on an old view, which can only fail.
func (x *model) sendNamingWrite(c, _ id) bool {
	self := &x.members[c]
	t := &self.table
	if t.appointed == nobody || self.epoch != x.epoch || x.latest().deputy != nobody || t.writeUnsettled ||
		!x.latest().members.has(t.appointed) || !t.informed && x.obeys(nameOnlyInformed) {
		return false
	}
	t.writeUnsettled, x.write = true, namingWrite{deputy: t.appointed}
	return true
}
