// Package membership decides who is in the group, and who coordinates it, from leases and views kept in a store.
//
// Each member renews its lease by rewriting a record of its own. A few members watch the records, delete those that
// have not changed for a lease, and write a view without their owners. Every view replaces the one before by
// compare-and-swap, so all members see the same sequence of views, though each may skip some.
//
// A Machine is made of parts, each with its own state and file:
//
//	leaseHolder   creates and renews this process's record, and says how long it may be trusted
//	snapshot      what is known of the store: the view and the others' records
//	lister        makes the listings that refresh the snapshot
//	beacons       let most members do without listings
//	evictor       deletes the records whose lease has run out
//	viewWriter    writes a view, and tells the others of it
//	applicant     gets this process into the view
//	admitter      gets others into the view
//	cutDetector   finds members that reach the store but not each other
//	office        under terms, keeps a live coordinator and deputy in the view
//
// The package is passive: an event and the time go in, and calls to the Host come out.
package membership

import (
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/storecall"
)

// Time is a reading of both of a machine's clocks. The monotonic one stops while the machine is suspended, and the
// wall clock may jump, so a lease ends when either says so.
type Time struct {
	Mono time.Duration // since any fixed instant before the machine was made
	Wall time.Duration // since the Unix epoch
}

func (t Time) add(d time.Duration) Time { return Time{Mono: t.Mono + d, Wall: t.Wall + d} }

// Config describes one process.
type Config struct {
	Addr     string
	Name     string
	Priority int
	Settings Settings
	Level    int // the highest level of the protocol that this process speaks; zero means BaseLevel

	// A witness has no lease and is in no view. It only evicts.
	Witness bool

	// A client has a lease, but it writes no view, evicts nobody else and holds no office. Its listings need show only
	// the view and its own records. It takes TermsLevel.
	Client bool

	// Founders, if above one, makes the first view wait for that many members, and take them in address order.
	Founders int

	Rand   *rand.Rand
	Logger *zap.Logger
}

// A Host takes a Machine's output and answers its questions. It never calls back into the machine from these methods.
type Host interface {
	// Call makes a store call, and later hands its outcome to Machine.Result.
	Call(storecall.Call)

	// Send may lose the message, and does not keep it. If incarnation is not zero, only the process whose
	// Machine.Incarnation it is may receive the message.
	Send(to string, incarnation uint64, message []byte)

	// Entered says that this member has a lease and is at position self in a new view. If the view's term is not that
	// of the last one, no deputy is appointed any more.
	Entered(view *View, self int)

	// Lapsed says that the incarnation that had entered a view is over.
	Lapsed(cause error)

	// HandOverComplete reports whether the entered view, or its term, has begun to grant locks.
	HandOverComplete() bool

	// NeedsNewView reports whether the entered view is running out of tokens. A view within the term will do.
	NeedsNewView() bool

	// NeedsNewTerm reports whether the term cannot go on, although its members may be fine.
	NeedsNewTerm() bool

	// HasLostHolds reports whether the owner of a hold that was lost with an earlier lease has yet to release it.
	HasLostHolds() bool

	// Silence returns for how long the member at a position in the entered view has owed an acknowledgement.
	Silence(member int) time.Duration

	// AppointDeputy has the coordinator give all its names to the member with this key, from scratch. The empty key
	// ends the appointment, and always comes between two others.
	AppointDeputy(key string)

	// DeputyInformed reports whether the appointed member has acknowledged all the coordinator's names, and the
	// coordinator's own grants now wait for its acknowledgements.
	DeputyInformed() bool
}

// Counters describe a machine's work since it was made. Those about views count the writes that are known to have
// succeeded.
type Counters struct {
	Lapses, Resignations, Evictions uint64

	// The terms that this process began while the last coordinator was still a member, by their cause.
	TermsForSilence, TermsForReset, TermsForSlowness, TermsForPriority, TermsForLeaving uint64

	DeputiesNamed, DeputiesDropped uint64
	JoinsWithinTerm                uint64 // views that admitted somebody and kept the term
}
