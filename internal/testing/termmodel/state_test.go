package termmodel

import "math/bits"

// The sizes of the arrays. Each scenario sets its own limits within them.
const (
	maxMembers = 4
	maxTerms   = 4
	maxViews   = 8
)

// An id is a member's number, from one.
type id uint8

const nobody id = 0

// A set has a bit for each member.
type set uint8

func only(m id) set         { return 1 << m }
func (s set) has(m id) bool { return s&only(m) != 0 }
func (s set) size() int     { return bits.OnesCount8(uint8(s)) }

// An office says who leads a term. Terms are numbered from one.
type office struct {
	term                uint8
	coordinator, deputy id
}

// A view is one version of the store's view record. Its index is its epoch.
type view struct {
	members    set
	termsSoFar uint8
	office            // zero if a released process wrote the view
	previous   office // as the view before the term's first had it
}

// outlived reports whether a term had ended by this view.
func (v view) outlived(term uint8) bool { return term <= v.termsSoFar && term != v.term }

// A clock is all that the model needs of a Lamport clock: whether it has passed the latest token.
type clock bool

type member struct {
	inView   bool
	epoch    uint8 // of the view that it is in
	hasGrant bool
	clock    clock

	table table // at the coordinator
	notes notes // at a member that the coordinator has appointed
}

// A table is what a coordinator knows in its term.
type table struct {
	awaited  set // must report, be stood in for or be evicted before the term opens
	reported set
	granted  set
	kept     set // a stand-in has said that these may have the name

	appointed      id
	informed       bool // the appointed member has acknowledged all notes once, so own grants wait for it
	writeUnsettled bool // a write that names it is based on the coordinator's present view
	ownGrantWaits  bool
	unacknowledged [maxMembers + 1]uint8
}

// notes are what a deputy knows of the coordinator.
type notes struct{ received, taken bool }

// A standIn is a member's report in the place of others. It does not travel in order with the member's own messages.
type standIn struct {
	speaksFor, taken set
	clock            clock
}

// A namingWrite is a write of a view that names a deputy. It may take effect at any time until another view is written.
type namingWrite struct{ deputy id }

type state struct {
	links    [maxTerms + 1][maxMembers + 1]link
	standIns [maxTerms + 1][maxMembers + 1]standIn
	members  [maxMembers + 1]member
	views    [maxViews]view
	write    namingWrite

	epoch      uint8 // of the store's view
	tokenEpoch uint8 // no token has a later epoch
	evicted    set
}

func (s *state) latest() view      { return s.views[s.epoch] }
func (s *state) viewOf(m id) view  { return s.views[s.members[m].epoch] }
func (s *state) leads(m id) bool   { return s.members[m].inView && s.viewOf(m).coordinator == m }
func (s *state) linkOf(m id) *link { return &s.links[s.viewOf(m).term][m] }

// A link joins a member to the coordinator of one term.
type link struct{ toCoordinator, toMember queue }

type message uint8

const (
	grant message = iota + 1
	noteTaken
	noteFree
	reportTaken
	reportFree
	release
	acknowledgement
)

// A queue has four bits for each message, the oldest lowest: three for its kind, and one for its sender's clock.
type queue uint32

const (
	clockBit  = 8
	clockBits = 0x88888888
)

func (q *queue) push(m message, c clock) {
	if c {
		m |= clockBit
	}
	*q |= queue(m) << ((bits.Len32(uint32(*q)) + 3) &^ 3)
}

// pop removes the oldest message, and advances the clock of its recipient.
func (q *queue) pop(c *clock) message {
	m := message(*q & 7)
	*c = *c || *q&clockBit != 0
	*q >>= 4
	return m
}
