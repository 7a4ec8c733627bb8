package membership

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

var (
	errNotRenewed = errors.New("the lease was not renewed in time")
	errEvicted    = errors.New("this member's record is gone from the store")
	errLeftOut    = errors.New("the store's view no longer lists this member")
)

// An incarnation is one lease. It ends for good at its first lapse, so a key that was deleted is never trusted again.
type incarnation struct {
	member       Member
	version      int64  // zero until the record is known to exist
	versionAfter uint64 // a listing with a higher call ID began when version was known
	trustedUntil Time
	nextWrite    time.Duration
	writes       []write // under way
}

type write struct {
	id     uint64
	old    int64
	sentAt Time
}

func newKeyPrefix(random *rand.Rand) string {
	return fmt.Sprintf("%s%016x-", memberPrefix, random.Uint64())
}

// trust is how long a write is good for, from when it was sent. The others wait a whole lease from when they saw it,
// and the difference covers clock drift and the time a holder needs to notice.
func (m *Machine) trust() time.Duration { return m.lease - m.lease/5 }

func (m *Machine) leased() bool { return m.own != nil && m.own.version != 0 }

// CheckLease ends the incarnation if its lease has run out. It must precede anything that relies on the lease.
func (m *Machine) CheckLease(now Time) {
	m.now = now
	if !m.leased() {
		return
	}
	if left := m.LeaseLeft(now); left > 0 {
		m.deadline = min(m.deadline, now.Mono+left) // after a suspend, the wall clock brings the end forward
		return
	}
	cause := errNotRenewed
	if problem := m.storeProblem(); problem != nil {
		cause = fmt.Errorf("%w: %w", cause, problem)
	}
	m.Lapse(now, cause)
}

// LeaseLeft returns for how long the lease is good without another renewal.
func (m *Machine) LeaseLeft(now Time) time.Duration {
	if !m.leased() {
		return 0
	}
	return max(min(m.own.trustedUntil.Mono-now.Mono, m.own.trustedUntil.Wall-now.Wall), 0)
}

// Lapse ends the incarnation. The process joins again as another.
func (m *Machine) Lapse(now Time, cause error) {
	m.now = now
	if m.entered != nil {
		m.counters.Lapses++
		m.config.Logger.Warn("lease ended; joining again", zap.Error(cause))
	}
	m.endIncarnation(cause)
	m.deadline = now.Mono
}

func (m *Machine) endIncarnation(cause error) {
	if m.entered != nil {
		m.host.Lapsed(cause)
	}
	m.own, m.entered = nil, nil
	m.candidates, m.suspicions = nil, nil
	clear(m.welcomedAt)
	m.wanted = true
}

// maybeIncarnate creates a record. A fresh listing comes first: it shows that the store works, and the settings fit.
func (m *Machine) maybeIncarnate() {
	if m.own != nil || m.config.Witness || m.leaving || m.wanted || m.unreadable != nil || m.conflict() != nil {
		return
	}
	if m.due(m.rejoinAt) {
		m.incarnations++
		key := newKey(m.keyPrefix, m.incarnations, m.config.Level, false)
		m.own = &incarnation{member: Member{Key: key, Addr: m.config.Addr, Name: m.config.Name, Priority: m.config.Priority}}
		m.writeRecord()
	}
}

func (m *Machine) maybeRenew() {
	if !m.leased() {
		return
	}
	if m.due(m.own.nextWrite) {
		m.writeRecord()
		m.due(m.own.nextWrite)
	}
	// No timer notices a suspend, so the wall clock is read often enough to tell a holder before its successor starts.
	m.due(m.now.Mono + min(m.LeaseLeft(m.now), m.lease/10))
}

func (m *Machine) writeRecord() {
	own := m.own
	content := record{lease: m.lease, member: own.member, unreachable: m.unreachable()}
	if content.unreachable != nil {
		content.viewID = m.entered.ID
	}
	id := m.call(storecall.Call{Key: own.member.Key, Old: own.version, Value: content.encode()})
	own.writes = append(own.writes, write{id: id, old: own.version, sentAt: m.now})
	own.nextWrite = m.now.Mono + m.overlapDelay()
}

func (m *Machine) handleWrite(result storecall.Result) {
	own := m.own
	if own == nil {
		return
	}
	at := slices.IndexFunc(own.writes, func(w write) bool { return w.id == result.ID })
	if at < 0 {
		return
	}
	w := own.writes[at]
	own.writes = slices.Delete(own.writes, at, at+1)
	m.writeErr = m.storeErr

	switch {
	case result.Err == nil:
		if trusted := w.sentAt.add(m.trust()); trusted.Mono >= own.trustedUntil.Mono {
			own.trustedUntil = trusted
			own.nextWrite = w.sentAt.Mono + m.lease/5
		}
		if w.old == own.version {
			own.version, own.versionAfter = result.Version, m.lastCallID
		}
		if w.old == 0 {
			m.relist()
		}
		m.wanted = m.wanted || m.isWatcher()
		m.CheckLease(m.now)
	case w.old == 0:
		// The record may yet appear, at a version that this incarnation cannot know.
		m.endIncarnation(result.Err)
		m.rejoinAt = m.now.Mono + m.overlapDelay()
	case w.old != own.version: // overtaken by another write
	case errors.Is(result.Err, store.ErrConflict):
		// An earlier write has landed unseen, or the record is gone. The lease cannot wait for a listing that hangs.
		m.wanted, m.retryAt = true, min(m.retryAt, m.startedAt+m.overlapDelay())
	default:
		own.nextWrite = min(own.nextWrite, w.sentAt.Mono+m.retryDelay())
	}
}

// checkOwnRecord compares the incarnation with the listing of the given call. Reading the record gives its version,
// and never more lease: nobody knows which write made that version, nor so when it was sent.
func (m *Machine) checkOwnRecord(listingID uint64) {
	own := m.own
	if !m.leased() || listingID <= own.versionAfter {
		return
	}
	switch seen := m.sightings[own.member.Key]; {
	case seen == nil:
		m.Lapse(m.now, errEvicted)
	case seen.version != own.version:
		own.version, own.versionAfter = seen.version, m.lastCallID
		own.nextWrite = m.now.Mono
	}
}

// storeProblem returns why the store does not work for this process, or nil. It may let it read and not write.
func (m *Machine) storeProblem() error { return cmp.Or(m.storeErr, m.writeErr) }

// noteOutcome records how the store is doing, and reports whether the result concerns the store that is known.
func (m *Machine) noteOutcome(err error) bool {
	switch {
	case errors.Is(err, storecall.ErrReplaced):
		m.Lapse(m.now, err)
		m.watch = watch{sightings: map[string]*sighting{}, wanted: true, lastEpoch: m.lastEpoch}
		return false
	case err == nil || errors.Is(err, store.ErrConflict):
		m.storeErr, m.answeredAt = nil, m.now.Mono
	default:
		m.storeErr = err
		if m.limiter.Allow(m.now.Mono, "store") {
			m.config.Logger.Warn("store call failed", zap.Error(err))
		}
	}
	return true
}
