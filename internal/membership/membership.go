// Package membership decides who is in the group, from leases and views kept in a store.
//
// Each member rewrites a record of its own to renew its lease (lease.go). A few members watch the records, delete
// those that stand still for a lease, and write a view without their owners (watch.go, views.go). A newcomer is let in
// once it has reached every member (join.go), and of two members that cannot reach each other one resigns (cuts.go).
//
// The package is passive: an event and the time go in, and calls to the Host come out.
package membership

import (
	"math"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const never = time.Duration(math.MaxInt64)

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
	Witness  bool // only watch
	Level    int  // the highest level of the protocol that this process speaks; zero means BaseLevel

	// Founders, if above one, makes the first view wait for that many members, and take them in address order.
	Founders int

	Rand   *rand.Rand
	Logger *zap.Logger
}

// A Host takes a Machine's output and answers its questions. It never calls back into the machine from these methods.
type Host interface {
	Call(storecall.Call)
	Send(to string, message []byte) // may lose it, and does not keep it

	// Entered says that this member has a lease and is at position self in a new view.
	Entered(view *View, self int)
	// Lapsed says that the incarnation that had entered a view is over.
	Lapsed(cause error)

	HandOverComplete() bool
	NeedsNewView() bool
	HasLostHolds() bool
	Silence(member int) time.Duration
}

// Counters describe a machine's work since it was made.
type Counters struct {
	Lapses, Resignations, Evictions uint64
}

// A Machine is one process's part in membership. It is not safe for concurrent use.
type Machine struct {
	config   Config
	lease    time.Duration
	host     Host
	now      Time
	deadline time.Duration
	counters Counters

	keyPrefix    string // of all this process's incarnations
	incarnations int
	own          *incarnation // nil between two
	rejoinAt     time.Duration

	entered   *View // nil unless own has a lease and is in it
	self      int
	enteredAt time.Duration // when own entered its first view

	watch
	joining
	cuts

	leaving    bool
	lastCallID uint64
	storeErr   error // why the last call failed, until one succeeds
	writeErr   error // the same, for writes of this process's record alone
	answeredAt time.Duration

	limiter logging.Limiter
	writer  *wire.Writer
	reader  *wire.Reader
}

// New returns a machine that starts to join at its first Tick.
func New(config Config, host Host) *Machine {
	return &Machine{
		config: config, lease: config.Settings.Lease, host: host,
		keyPrefix: newKeyPrefix(config.Rand),
		watch:     watch{sightings: map[string]*sighting{}, wanted: true},
		joining:   joining{welcomedAt: map[string]time.Duration{}},
		writer:    wire.NewWriter(), reader: wire.NewReader(nil),
	}
}

// Counters returns the counters so far.
func (m *Machine) Counters() Counters { return m.counters }

// View returns the newest view that this process has read, or nil.
func (m *Machine) View() *View { return m.view }

// Deadline returns when Tick is next needed.
func (m *Machine) Deadline() time.Duration { return m.deadline }

// Tick does what has fallen due. Call it also when one of the Host's answers has changed.
func (m *Machine) Tick(now Time) {
	m.CheckLease(now)
	m.advance()
}

// Result takes the outcome of a store call.
func (m *Machine) Result(now Time, result storecall.Result) {
	m.CheckLease(now)
	if m.noteOutcome(result.Err) {
		m.handleWrite(result)
		m.handleListing(result)
		m.handleCleanUp(result)
	}
	m.advance()
}

// Leave gives up the lease, and starts to take this process out of the store. All holds must have been released.
func (m *Machine) Leave(now Time, cause error) {
	m.now, m.leaving = now, true
	m.endIncarnation(cause)
	m.relist()
	m.advance()
}

// Left reports whether Leave has done all it can: the store no longer knows this process, or has long been silent.
func (m *Machine) Left() bool {
	return m.leaving && (m.incarnations == 0 || m.gone || m.now.Mono-m.answeredAt >= m.trust())
}

// advance starts whatever the present state calls for, and sets the deadline. Every event ends with it.
func (m *Machine) advance() {
	m.deadline = never
	m.resignIfCutOff()
	m.maybeIncarnate()
	m.maybeRenew()
	m.maybeEnter()
	m.maybeKnock()
	m.maybeEvict()
	m.maybeWriteView()
	m.maybeList()
}

// due reports whether a time has come, and if not, arranges a Tick for it.
func (m *Machine) due(at time.Duration) bool {
	if m.now.Mono >= at {
		return true
	}
	m.deadline = min(m.deadline, at)
	return false
}

func (m *Machine) call(c storecall.Call) uint64 {
	m.lastCallID++
	c.ID, c.Timeout = m.lastCallID, m.lease/2
	m.host.Call(c)
	return c.ID
}

// A call that hangs must not use up the 0.6 of a lease in which a renewal has to get through, and one that is merely
// slow must be allowed to finish. So calls overlap: another starts after this long.
func (m *Machine) overlapDelay() time.Duration { return m.lease / 16 }

// retryDelay keeps a store that fails at once from being called in a tight loop.
func (m *Machine) retryDelay() time.Duration { return m.lease / 50 }
