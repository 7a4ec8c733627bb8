// Package algorithm is the contract between the hand-over and the four mutual exclusion algorithms below it.
//
// An algorithm sees one fixed list of members and reliable FIFO links between them. It has no timers and no recovery
// code: when a member fails, the hand-over throws the algorithm away and starts another.
package algorithm

// A Member is a position in the member list.
type Member int

// A Mode says whom a request excludes.
type Mode uint8

// The modes.
const (
	Exclusive Mode = iota
	Shared
)

// Conflicts reports whether holds in the two modes exclude each other.
func (m Mode) Conflicts(other Mode) bool { return m == Exclusive || other == Exclusive }

// An Algorithm is one member's part in deciding who has each name. An idle name leaves no state and no traffic.
//
// A grant is causally later than the release of every conflicting grant before it: a chain of messages leads from the
// one to the other. Fencing tokens rest on that.
type Algorithm interface {
	// Request asks for name, for which this member has no request out. The stamp is a fresh Lamport time: above that
	// of every request this member has made or received.
	Request(name string, mode Mode, stamp uint64)

	// Release ends this member's request for name, whether it has been granted or is withdrawn while it waits.
	// No call to the Host concerns that request afterwards.
	Release(name string)

	// Receive handles a message. One that makes no sense is ignored, and never panics.
	Receive(from Member, m Message)

	// Needs reports whether this member's requests depend on another member's answering. While the link to such a
	// member is full, no request is made.
	Needs(other Member) bool

	// Idle reports whether the algorithm remembers nothing about any name.
	Idle() bool
}

// A Host takes an algorithm's output. It never calls back into the algorithm from these methods.
type Host interface {
	// Send delivers m later, once and in order, and keeps no part of it. A member may send to itself, at no cost.
	Send(to Member, m Message)

	// Granted says, once for each request, that this member has name until it calls Release.
	Granted(name string)

	// Wanted says whether another member waits for something that conflicts with this member's request. It may come
	// before Granted and may repeat. While a member has a grant that keeps another waiting, it comes to hear true.
	// A shared grant comes to hear false again once no writer waits, so that a writer who gave up keeps out no
	// reader. An exclusive grant need not.
	Wanted(name string, wanted bool)
}
