package membership

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

var (
	errNotRenewed = errors.New("the lease was not renewed in time")
	errEvicted    = errors.New("this member's record is gone from the store")
	errLeftOut    = errors.New("the store's view no longer lists this member")
	errLinkBroken = errors.New("this client's link to the coordinator has had to drop a message")
)

// A Machine is one process's part in membership. It passes each event to the parts that it concerns, and then lets
// every part take a step. It is not safe for concurrent use.
type Machine struct {
	*environment
	host   Host
	reader *wire.Reader

	store     *storeClient
	holder    *leaseHolder
	snapshot  *snapshot
	presence  *presence
	lister    *lister
	beacons   *beacons
	evictor   *evictor
	writer    *viewWriter
	applicant *applicant
	admitter  *admitter
	cuts      *cutDetector
	office    *office

	rejoinAt       time.Duration // no incarnation begins before
	everEntered    bool
	comparedLeases bool // see logOtherLease
	leaving        bool
	gone           bool   // it is leaving, and the store has no trace of it
	farewellID     uint64 // of the call that deletes a leaving client's only record, or zero
}

// New returns a machine that starts to join at its first Tick.
func New(config Config, host Host) *Machine {
	env := newEnvironment(config)
	store := &storeClient{environment: env, send: host.Call}
	known := &snapshot{environment: env, store: store, reader: wire.NewReader(nil)}
	lists := &lister{environment: env, store: store, needed: true}
	out := &outbox{transmit: host.Send, writer: wire.NewWriter()}
	here := new(presence)
	return &Machine{
		environment: env, host: host, reader: wire.NewReader(nil),
		store: store, snapshot: known, presence: here, lister: lists,
		holder:    &leaseHolder{environment: env, store: store},
		beacons:   &beacons{environment: env, presence: here, outbox: out, pace: env.lease},
		evictor:   &evictor{environment: env, store: store, snapshot: known, hasLostHolds: host.HasLostHolds},
		writer:    &viewWriter{environment: env, store: store, snapshot: known, outbox: out},
		applicant: &applicant{environment: env, snapshot: known, outbox: out},
		admitter: &admitter{
			environment: env, presence: here, snapshot: known, outbox: out,
			requestListing: lists.request, handOverComplete: host.HandOverComplete,
		},
		cuts:   &cutDetector{environment: env, presence: here, snapshot: known, outbox: out, silence: host.Silence},
		office: newOffice(env, host, here, out),
	}
}

// Counters returns the counters so far.
func (m *Machine) Counters() Counters { return m.counters }

// View returns the newest view that this process knows, or nil.
func (m *Machine) View() *View { return m.snapshot.view }

// Deadline returns when Tick is next needed.
func (m *Machine) Deadline() time.Duration { return m.deadline }

// Lease returns the lease that timers should follow: the configured one, or the store's cap if that is less.
func (m *Machine) Lease() timing.Lease { return m.lease }

// LeaseLeft returns for how long the lease is good without another renewal.
func (m *Machine) LeaseLeft(now Time) time.Duration { return m.holder.left(now) }

// TrustedUntil returns the readings of which either ends the lease, or zero if there is no lease.
func (m *Machine) TrustedUntil() Time { return m.holder.trustedUntil() }

// Incarnation returns the ID of this process's present incarnation, or zero between two.
func (m *Machine) Incarnation() uint64 {
	if m.holder.current == nil {
		return 0
	}
	return m.holder.current.id
}

// Listed reports whether the store has answered a listing within the time for which a lease is trusted.
func (m *Machine) Listed(now Time) bool {
	return m.snapshot.listed && now.Mono-m.snapshot.listedAt < m.lease.Trust()
}

// CheckLease ends the incarnation if its lease has run out. It must precede anything that relies on the lease.
func (m *Machine) CheckLease(now Time) {
	m.now = now
	if !m.holder.held() {
		return
	}
	if left := m.holder.left(now); left > 0 {
		m.wakeAt(now.Mono + left) // after a suspend, the wall clock brings the end forward
		return
	}
	cause := errNotRenewed
	if problem := m.storeProblem(); problem != nil {
		cause = fmt.Errorf("%w: %w", cause, problem)
	}
	m.Lapse(now, cause)
}

// Lapse ends the incarnation. The process joins again as another.
func (m *Machine) Lapse(now Time, cause error) {
	m.now = now
	m.lapse(cause)
	m.deadline = min(m.deadline, now.Mono)
}

func (m *Machine) lapse(cause error) {
	if m.presence.entered() {
		m.counters.Lapses++
		m.config.Logger.Warn("lease ended; joining again", zap.Error(cause))
	}
	m.endIncarnation(cause)
}

func (m *Machine) endIncarnation(cause error) {
	if m.presence.entered() {
		m.host.Lapsed(cause)
	}
	*m.presence = presence{}
	m.holder.end()
	m.applicant.step("")
	m.admitter.handleLapse()
	m.cuts.reset()
	m.office.reset()
	m.lister.request()
}

// Tick does what has fallen due. Call it also when one of the Host's answers has changed.
func (m *Machine) Tick(now Time) {
	m.CheckLease(now)
	m.step()
}

// Hint says that a view of the given epoch exists.
func (m *Machine) Hint(now Time, epoch uint64) {
	m.CheckLease(now)
	m.hint(epoch)
	m.step()
}

// CatchUp reports whether View is known to include every change from before the given time. If not, it asks for a listing.
func (m *Machine) CatchUp(now Time, since time.Duration) bool {
	if m.lister.currentAt >= since {
		return true
	}
	m.CheckLease(now)
	m.lister.request()
	m.step()
	return false
}

func (m *Machine) hint(epoch uint64) {
	if view := m.snapshot.view; view == nil || epoch > view.Epoch {
		m.lister.hint(epoch)
	}
}

// Reset says that the connection to an address was reset, which usually means that its process has died.
func (m *Machine) Reset(now Time, addr string) {
	m.CheckLease(now)
	m.office.handleReset(addr)
	m.step()
}

// StepDown starts to pass on this member's office, if it has one, and keeps it from being given another. It comes
// before Leave, which should wait while HoldsOffice.
func (m *Machine) StepDown(now Time) {
	m.CheckLease(now)
	m.office.stepDown()
	m.step()
}

// HoldsOffice reports whether others rely on what this member knows of their locks. That is so for a coordinator and
// a deputy, for those of the last term until the next is open, and for a member that may be about to succeed a silent
// coordinator. After StepDown it turns false within 0.3 lease.
func (m *Machine) HoldsOffice() bool { return m.office.held() }

// Leave gives up the lease, and starts to take this process out of the store. All holds must have been released.
func (m *Machine) Leave(now Time, cause error) {
	m.now, m.leaving = now, true
	own, version := m.holder.onlyRecord()
	m.endIncarnation(cause)
	m.lister.requestFresh()
	// A client may live for a single lock, so it saves the listings before and after the deletion when it can.
	if m.config.Client && version != 0 && !m.host.HasLostHolds() {
		m.farewellID = m.evictor.evict(own.Key, version, own)
		m.lister.postpone()
	}
	m.step()
}

// Left reports whether Leave has done all it can: the store no longer knows this process, or has long been silent.
func (m *Machine) Left() bool {
	return m.leaving && (m.holder.incarnations == 0 || m.gone || m.since(m.store.answeredAt) >= m.lease.Trust())
}

// Receive handles a message from another process.
func (m *Machine) Receive(now Time, from string, encoded []byte) error {
	m.reader.Reset(encoded)
	msg := decodeMessage(m.reader)
	var change viewChange
	err := m.reader.Err()
	if err == nil && msg.kind == kindViewChange {
		change, err = decodeViewChange(msg.change)
	}
	if err != nil || !msg.kind.known() {
		return err
	}

	m.CheckLease(now)
	sender := Member{Key: msg.key, Addr: from}
	switch msg.kind {
	case kindViewChange:
		if view := change.applyTo(m.snapshot.view); view != nil && m.config.Level >= TermsLevel {
			m.snapshot.adopt(view, change.version)
			m.handleView()
		}
	case kindBeacon:
		m.beacons.handleBeacon(msg.epoch)
	case kindAccused:
		m.lister.requestUnlessRecent()
	case kindKnock:
		m.admitter.handleKnock(sender)
	case kindWelcome:
		m.applicant.handleWelcome(msg.key)
	case kindReady:
		m.admitter.handleReady(sender, msg.epoch)
	case kindPing:
		m.office.handlePing(sender, msg.askedAt)
	case kindPong:
		m.office.handlePong(msg)
	}
	m.hint(msg.epoch)
	m.step()
	return nil
}

// Result takes the outcome of a store call. One with storecall.ErrReplaced concerns all calls, and needs no ID.
func (m *Machine) Result(now Time, result storecall.Result) {
	m.CheckLease(now)
	if errors.Is(result.Err, storecall.ErrReplaced) {
		m.lapse(result.Err)
		m.snapshot.forget()
		m.lister.forget()
		m.evictor.forget()
		m.writer.forget()
	} else {
		m.store.noteOutcome(result)
		m.dispatch(result)
	}
	m.step()
}

func (m *Machine) dispatch(result storecall.Result) {
	switch m.holder.handleResult(result) {
	case leaseCreated:
		// A member may have to write a view that includes its record. A client only knocks, and lists once it is admitted.
		if !m.config.Client {
			m.lister.requestFresh()
		}
	case leaseRenewed:
		if m.presence.isWatcher() {
			m.lister.request()
		}
	case creationFailed:
		m.endIncarnation(result.Err)
		m.rejoinAt = m.now.Mono + m.lease.StoreOverlap()
	case versionUnknown:
		m.lister.requestUrgently()
	}
	m.CheckLease(m.now) // a write may have taken so long that the trust it gives is already over

	if m.lister.accept(result) {
		m.handleListing(result)
		return
	}
	if m.farewellID != 0 && result.ID == m.farewellID && result.Err == nil {
		m.gone = true
	}
	isViewWrite, adopted := m.writer.handleResult(result)
	if adopted {
		m.handleView()
	}
	isEviction := m.evictor.handleResult(result)
	switch {
	case !answered(result):
	case isEviction && m.evictor.busy():
		m.lister.request() // when a crowd is evicted, a fresh listing for each would swamp the store
	case isEviction, isViewWrite && (!adopted || m.leaving):
		m.lister.requestFresh()
	}
}

func (m *Machine) handleListing(result storecall.Result) {
	s := m.snapshot
	settled := s.applyListing(result)
	m.lister.applied(s.view)
	if !settled {
		m.lister.request()
	}
	if m.holder.handleListing(result.ID, s.version(m.holder.key())) {
		m.lapse(errEvicted)
	}
	m.handleView()
	if m.config.Witness && len(s.members()) > 0 {
		m.logOtherLease()
	}

	// A client cannot write the view without itself, so it leaves that to the watchers.
	inView := !m.config.Client && slices.ContainsFunc(s.members(), func(p Member) bool { return m.ownsKey(p.Key) })
	m.gone = m.leaving && !inView && !slices.ContainsFunc(s.keys, m.ownsKey)

	m.writer.handleListing()
	m.evictor.handleListing()
	m.cuts.handleListing()
	m.admitter.handleListing()
	m.beacons.handleListing(s.view, s.shortestLease())
}

// handleView follows whatever may have changed the snapshot's view.
func (m *Machine) handleView() {
	view := m.snapshot.view
	if m.presence.entered() && (view == nil || view.Position(m.holder.key()) < 0) {
		m.lapse(errLeftOut)
	}
	m.office.ranking.observe(view)
}

// step starts whatever the present state calls for, and sets the deadline. Every event ends with it.
func (m *Machine) step() {
	m.office.pace.noteWakeUp(m.deadline)
	m.deadline = never

	if m.cuts.resign() {
		m.rejoinAt = m.now.Mono + m.cuts.rejoinDelay
		m.lapse(fmt.Errorf("resigned: this member and %q cannot reach each other", m.cuts.resignedOver))
	}
	// A client cannot write the view that begins a new term, so it gets a new link by joining again.
	if m.config.Client && m.presence.entered() && m.host.NeedsNewTerm() {
		m.lapse(errLinkBroken)
	}
	m.maybeIncarnate()
	m.maybeRenew()
	m.maybeEnter()
	m.applicant.step(m.applicantKey())
	m.evictor.step(m.holder.key())
	m.office.step(m.cuts.suspects())
	m.maybeWriteView()
	m.beacons.armTimer()
	if !m.gone {
		m.lister.step(m.listingInterval())
	}
}

// maybeIncarnate creates a record. A fresh listing comes first: it shows that the store works, and the settings fit.
func (m *Machine) maybeIncarnate() {
	if m.holder.current != nil || m.config.Witness || m.leaving || m.lister.needed ||
		m.snapshot.unreadable != nil || m.settingsConflict() != nil {
		return
	}
	if m.wakeAt(m.rejoinAt); m.reached(m.rejoinAt) {
		m.holder.begin()
	}
}

func (m *Machine) maybeRenew() {
	if m.holder.renewalDue(m.office.pace.current()) {
		report := m.cuts.report(m.office.failsLinkTest)
		if !report.empty() && !m.cuts.suspects() {
			m.lister.request() // a member learns of its own cuts from the store, as everybody else does
		}
		m.holder.write(report)
	}
	m.holder.armTimers()
}

// maybeEnter enters the snapshot's view if it lists this incarnation.
func (m *Machine) maybeEnter() {
	view := m.snapshot.view
	if !m.holder.held() || view == nil || view == m.presence.view {
		return
	}
	self := view.Position(m.holder.key())
	if self < 0 {
		return
	}
	if !m.presence.continuesTerm(view) {
		m.cuts.reset()
		m.office.reset()
	}
	m.presence.enter(m.now.Mono, view, self)
	m.beacons.handleEntry()
	if !m.everEntered {
		m.everEntered, m.config.Founders = true, 0
		m.logOtherLease()
	}
	m.config.Logger.Info("entered view", zap.Uint64("epoch", view.Epoch), zap.Int("members", len(view.Members)))
	m.host.Entered(view, self)
}

// applicantKey returns the incarnation's key if it should be asking to be admitted, and is empty otherwise.
func (m *Machine) applicantKey() string {
	s := m.snapshot
	if !m.holder.held() || m.presence.entered() || len(s.members()) == 0 || m.viewIsOutdated() ||
		m.settingsConflict() != nil || s.addrInUse(m.holder.current.member) || m.config.Client && s.view.Term == nil {
		return ""
	}
	return m.holder.key()
}

// viewIsOutdated reports whether somebody is about to replace the snapshot's view.
func (m *Machine) viewIsOutdated() bool {
	s := m.snapshot
	return len(s.deleted) > 0 || m.config.Level >= TermsLevel && s.usesTerms() && s.view.Term == nil
}

// listingInterval returns how often the store should be listed as things stand, or never.
func (m *Machine) listingInterval() time.Duration {
	interval := never
	if !m.presence.entered() || m.viewIsOutdated() || m.cuts.suspects() || m.host.NeedsNewView() {
		interval = m.lease.UrgentListing()
	}
	if m.presence.entered() {
		interval = min(interval, m.beacons.listingInterval())
	}
	return interval
}
