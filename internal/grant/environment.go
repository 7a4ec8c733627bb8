package grant

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/timing"
)

// An Environment is what a member gives to each of its sources in turn.
type Environment struct {
	Host     Host
	Budget   *Budget
	Counters *Counters
	Lease    timing.Lease
	Limits   Limits
	Patience func() time.Duration // see link.Config
}

// NewLink returns the link for a new source, in which this member has the number self.
func (e Environment) NewLink(host link.Host, self int) *link.Link {
	return link.New(host, link.Config{Self: self, Lease: e.Lease, CongestedBytes: e.Limits.CongestedBytes, Patience: e.Patience})
}

// Counters describe the work of all a member's sources so far.
type Counters struct {
	LockMessages uint64    // the algorithm's messages to other members
	SentByKind   [8]uint64 // the same by algorithm.Kind, and those to this member as well

	Views     uint64 // entered
	Rollovers uint64 // views that were entered while tokens ran low

	Terms                  uint64 // entered
	StandInsForCoordinator uint64 // complete reports by a former deputy that this member used as coordinator
	StandInsForMember      uint64 // the same, by a former coordinator
	StandInsRefused        uint64 // times that this member was asked to stand in, and did not know enough
	NamesKept              uint64 // for a silent member, on the word of a stand-in
	KeptPassedOn           uint64 // kept names that this member passed on in a later hand-over
	NotesAwaited           uint64 // the coordinator's own grants that waited for the deputy
	MembersDropped         uint64 // within a term
}

// CountMessage counts one of the algorithm's messages.
func (c *Counters) CountMessage(kind algorithm.Kind, toSelf bool) {
	if c.SentByKind[kind]++; !toSelf {
		c.LockMessages++
	}
}
