// Package member joins the passive parts of one process into one machine: membership, the engine, the embedded store,
// the relay and the roll call of voters. Package driver runs it with real time and goroutines, and the simulator with
// neither.
package member

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/raftstore"
	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Never is the Deadline of a member with nothing to wait for.
const Never = time.Duration(math.MaxInt64)

// Time is a reading of both clocks.
type Time = membership.Time

// Settings are how a process locks. The members of a group agree on Algorithm and Election.
type Settings struct {
	Algorithm catalog.Algorithm
	Election  election.Algorithm
	Lease     time.Duration
	NoCache   bool
	Limits    grant.Limits // set only by simulations
}

// Config describes one process. The caller has checked it.
type Config struct {
	Group    string
	Addr     string
	Name     string
	Info     string
	Priority int
	Witness  bool
	Level    int      // see membership.Config
	Voters   []string // trimmed, distinct and sorted by lower case; empty with an outside store
	Founders int      // see membership.Config
	Settings Settings
	Rand     *rand.Rand
	Logger   *zap.Logger

	FormerVoters []string // in the same form as Voters; empty unless those are being changed, which needs level 2

	// Via, if not empty, makes the process a client, which needs level 2. It has no use for an Algorithm or an Election,
	// and with a Lease of zero it takes the group's.
	Via []string
}

// A Host takes a Member's output. It never calls back into the member from these methods.
type Host interface {
	// Send may lose, repeat and reorder packets, and does not keep them.
	Send(to string, channel wire.Channel, packet []byte)

	// Redial has the next Send to an address dial it anew, if the transport can.
	Redial(addr string)

	// Call makes a call on the outside store, and later hands its outcome to Member.Result.
	Call(storecall.Call)

	// QueueDelay returns how long a packet that has arrived may lie unread, because the process is short of processor time.
	QueueDelay() time.Duration

	// Lapsed says that the lease under which the member had entered a view is over, and with it every hold. Lost follows
	// for each of those, perhaps in later events.
	Lapsed(cause error)

	engine.Host
}

// A Member is one process of a group. It is not safe for concurrent use, and its times never go back.
//
// After any event, the driver calls Flush, though it may let a few events pass first, and reads Deadline.
type Member struct {
	config     Config
	host       Host
	now        Time
	identity   identity
	membership *membership.Machine
	engine     *engine.Engine
	raft       *raftstore.Node // nil with an outside store
	rollCall   rollCall
	locks      locks

	// A client has a client, and any other process of level 2 a server.
	client          *relay.Client
	server          *relay.Server
	awaitsWelcome   bool // as a client, whose membership has not started
	takesGroupLease bool
	relayWriter     *wire.Writer

	results []storecall.Result
	proxied []proxiedResult
	told    answers // what membership has last been told

	phase    phase
	joined   bool
	giveUpAt time.Duration

	storeFault error // see FailStoreCalls

	limiter logging.Limiter
	writer  *wire.Writer
	reader  *wire.Reader
}

// answers are the locks' answers to membership that it acts on at once.
type answers struct{ complete, needsNewView, needsNewTerm, deputyInformed bool }

// New returns a member that starts to join at its first Tick, which is due at once.
func New(config Config, host Host, now Time) *Member {
	isClient, takesGroupLease := len(config.Via) > 0, config.Settings.Lease == 0
	if isClient {
		config.Settings.Algorithm, config.Settings.Lease = catalog.Centralized, cmp.Or(config.Settings.Lease, ProvisionalLease)
	}
	m := &Member{
		awaitsWelcome: isClient, takesGroupLease: takesGroupLease, relayWriter: wire.NewWriter(),
		config: config, host: host, now: now,
		identity: newIdentity(&config), rollCall: newRollCall(&config),
		writer: wire.NewWriter(), reader: wire.NewReader(nil),
	}
	settings := membership.Settings{Algorithm: config.Settings.Algorithm.String(), Lease: config.Settings.Lease}
	if config.Settings.Algorithm.HasCoordinator() && !isClient {
		settings.Election = config.Settings.Election.String()
	}
	m.engine = engine.New(engine.Config{
		Addr: config.Addr, Info: config.Info, NoCache: config.Settings.NoCache, Limits: config.Settings.Limits,
		ScoutPatience: timing.Lease(config.Settings.Lease).ScoutPatience(), Seed: wire.Incarnation(config.Addr),
		FullCache: config.Settings.Algorithm.NeedsEveryMember(),
	}, host)
	m.locks = locks{writer: wire.NewWriter(), reader: wire.NewReader(nil)}
	m.membership = membership.New(membership.Config{
		Addr: config.Addr, Name: config.Name, Priority: config.Priority, Settings: settings, Client: isClient,
		Witness: config.Witness, Level: config.Level, Founders: config.Founders, Rand: config.Rand, Logger: config.Logger,
	}, membershipHost{m})
	if len(config.Voters) > 0 {
		m.raft = raftstore.New(raftstore.Config{
			Self: config.Addr, Voters: config.Voters, Lease: config.Settings.Lease, Rand: config.Rand, Logger: config.Logger,
			FormerVoters: config.FormerVoters, Level: config.Level,
			Send: func(to string, body []byte) { m.send(to, wire.Raft, body) },
			Done: m.queueResult, QueueDelay: host.QueueDelay,
		}, now.Mono)
	}
	if isClient {
		m.client = relay.NewClient(relay.ClientConfig{
			Group: config.Group, Addr: config.Addr, Process: m.membership.Process(), Via: config.Via,
			Lease: config.Settings.Lease, Rand: config.Rand,
		}, clientHost{relaySender{m}})
	} else if config.Level >= membership.TermsLevel {
		m.server = relay.NewServer(relay.ServerConfig{
			Group: config.Group, Addr: config.Addr, Lease: timing.Lease(config.Settings.Lease),
		}, serverHost{relaySender{m}})
	}
	return m
}

// Check reads the clock, and loses every hold if the lease has run out. Every other event begins with it.
func (m *Member) Check(now Time) {
	m.now = now
	m.membership.CheckLease(now)
}

// Acquire starts a request.
func (m *Member) Acquire(now Time, r *engine.Request, name string, options engine.Options) {
	m.Check(now)
	if !m.engine.AcquireCached(now.Mono, r, name, &options) {
		m.engine.Acquire(now.Mono, r, name, options)
		m.finish()
	}
}

// Release ends a request, whether it waits, is held or is lost.
func (m *Member) Release(now Time, r *engine.Request) {
	m.Check(now)
	if !m.engine.ReleaseToCache(now.Mono, r) {
		m.engine.Release(now.Mono, r)
		m.finish()
	}
}

// Expire ends the lease at once. The member joins again.
func (m *Member) Expire(now Time, cause error) {
	m.Check(now)
	m.membership.Lapse(now, cause)
}

// CatchUp is membership.Machine.CatchUp. A member that no longer reads the store has nothing to wait for.
func (m *Member) CatchUp(now Time, since time.Duration) bool {
	m.Check(now)
	if !m.runsMembership() {
		return true
	}
	defer m.finish()
	return m.membership.CatchUp(now, since)
}

// FailStoreCalls has every later call on the store fail with err, until that is set to nil. It is for tests.
func (m *Member) FailStoreCalls(err error) { m.storeFault = err }

// Reset says that the connection to addr was reset or refused, so the process there has probably died.
func (m *Member) Reset(now Time, addr string) {
	m.Check(now)
	if m.phase == stopped {
		return
	}
	if m.raft != nil {
		m.raft.Reset(now.Mono, addr)
		m.finish()
	}
	if m.client != nil {
		m.client.Reset(now.Mono, addr)
	} else if m.server != nil {
		m.server.Reset(addr)
	}
	if m.runsMembership() {
		m.membership.Reset(now, addr)
	}
	m.finish()
}

// Result takes the outcome of a Host.Call.
func (m *Member) Result(now Time, result storecall.Result) {
	m.Check(now)
	m.queueResult(result)
	m.finish()
}

// Deadline returns a time no later than when Tick is next needed.
func (m *Member) Deadline() time.Duration {
	if m.phase == stopped {
		// The engine may still have waiters to refuse and losses to report.
		if deadline := m.engine.Deadline(); deadline <= m.now.Mono {
			return deadline
		}
		return Never
	}
	deadline := min(m.engine.Deadline(), m.locks.deadline(), m.rollCallDeadline(), m.relayDeadline())
	if m.runsMembership() {
		deadline = min(deadline, m.membership.Deadline())
	}
	if m.phase == leaving {
		deadline = min(deadline, m.giveUpAt)
	}
	if m.raft != nil {
		deadline = min(deadline, m.raft.Deadline())
	}
	return deadline
}

// Tick does what has fallen due.
func (m *Member) Tick(now Time) {
	m.Check(now)
	if m.phase == stopped {
		m.engine.Tick(now.Mono)
		return
	}
	if m.raft != nil && now.Mono >= m.raft.Deadline() {
		m.raft.Tick(now.Mono)
		m.finish() // if the store was replaced, membership must hear of that before it makes another call
	}
	if now.Mono >= m.relayDeadline() {
		m.tickRelay()
	}
	if m.runsMembership() && now.Mono >= m.membership.Deadline() {
		m.membership.Tick(now)
	}
	sourceIsDue := now.Mono >= m.locks.deadline()
	if sourceIsDue {
		m.locks.source.Tick(now.Mono)
	}
	if sourceIsDue || now.Mono >= m.engine.Deadline() {
		m.engine.Tick(now.Mono)
	}
	if now.Mono >= m.rollCallDeadline() {
		m.callRoll()
	}
	m.finish()
}

func (m *Member) runsMembership() bool { return m.phase < retiring && !m.awaitsWelcome }

// NeedsFlush reports whether lock messages wait for Flush. All other packets are sent at once.
func (m *Member) NeedsFlush() bool {
	return m.locks.source != nil && m.locks.source.Link().NeedsFlush()
}

// Flush sends the lock messages of all events since the last Flush, so that they can share packets.
func (m *Member) Flush() {
	if m.locks.source != nil {
		m.locks.source.Link().Flush(m.now.Mono)
	}
}

// finish ends an event, by passing on what one part has left for another until nothing is left.
func (m *Member) finish() {
	for m.phase < retiring {
		if len(m.proxied) > 0 {
			m.answerClients()
		}
		current := answers{
			complete: m.locks.complete(), needsNewView: m.locks.needsNewView(),
			needsNewTerm: m.locks.needsNewTerm(), deputyInformed: m.locks.deputyInformed(),
		}
		if len(m.results) == 0 && !m.locks.hasEntered && current == m.told {
			break
		}
		m.passOn(current)
	}
	if m.server != nil {
		m.server.SetView(m.now.Mono, m.membership.View())
	}
	if !m.joined && m.phase == running {
		m.joined = m.Serving(m.now) && (m.config.Witness || m.locks.open()) && (m.raft == nil || m.raft.Ready())
	}
	if m.phase >= steppingDown {
		m.continueLeaving()
	}
}

func (m *Member) passOn(current answers) {
	switch {
	case len(m.results) > 0:
		result := m.results[0]
		m.results = slices.Delete(m.results, 0, 1)
		m.membership.Result(m.now, result)
	case m.locks.hasEntered:
		m.replayEarly()
	default:
		m.told = current
		m.membership.Tick(m.now)
	}
}

// Joined reports whether the member has been ready to lock and, if it is a voter, to vote. It stays true.
func (m *Member) Joined() bool { return m.joined }

// Serving reports whether the member has a lease and a view or, if it is a witness, whether the store works.
func (m *Member) Serving(now Time) bool {
	m.Check(now)
	if m.config.Witness {
		return m.membership.Listed(now)
	}
	return m.locks.view != nil
}

// Refusal returns an error if the member cannot join, however long it waits.
func (m *Member) Refusal() error {
	if m.rollCall.refusal != nil {
		return m.rollCall.refusal
	}
	if m.client != nil && m.client.Refusal() != nil {
		return m.client.Refusal()
	}
	return m.membership.Refusal()
}

// Obstacle says why the member has not joined, or is not serving.
func (m *Member) Obstacle() error {
	var cause error
	switch {
	case m.client != nil && m.client.Obstacle() != nil:
		cause = m.client.Obstacle()
	case !m.Serving(m.now):
		cause = m.membership.Obstacle()
	case !m.config.Witness && !m.locks.open():
		cause = errors.New("waiting for the members to hand over their locks")
	default:
		cause = m.voteObstacle()
	}
	if problems := m.voterProblems(); problems != nil {
		return fmt.Errorf("%w; %w", problems, cause)
	}
	return cause
}
