package membership

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// watchers is how many members of a view list the store all the time. They send the others a beacon, and a member that
// hears none watches for itself. So the average member's reads do not grow with the group.
const watchers = 3

// watch is what the latest listing showed. The view and the sightings always come from one listing.
type watch struct {
	view        *View // nil if the store has none
	viewValue   string
	viewVersion int64
	nextViewAt  time.Duration // no other view may be written before
	lastEpoch   uint64        // the highest ever read
	unreadable  error         // the view is not of a format that this release reads
	sightings   map[string]*sighting
	keys        []string // of sightings, sorted
	absent      int      // members of the view whose records were deleted
	nextExpiry  time.Duration
	gone        bool // neither a record nor the view is of this process, which is leaving

	wanted    bool          // a listing is needed at once
	pending   []listing     // under way, and their answer will be taken
	patience  time.Duration // with a listing, before another starts beside it
	startedAt time.Duration
	retryAt   time.Duration
	listedAt  time.Duration
	listed    bool

	evictions  []*sighting // under way
	viewWrites []viewWrite // under way
	viewTried  bool        // each listing is good for one try

	heardAt     time.Duration // the last beacon
	nextBeacon  time.Duration
	hintedEpoch uint64
	hintedAt    time.Duration
	hintPending bool // the hint came while a listing was under way
}

type listing struct {
	id        uint64
	startedAt time.Duration
}

// A sighting is a member's record as last listed.
type sighting struct {
	record
	version  int64
	since    time.Duration // when the first reply with this version arrived, which is after it was written
	renewals int           // changes of version seen
	evictAt  time.Duration
	evicting uint64 // the call that deletes it, or zero
}

// Listed reports whether the store has answered a listing within the time for which a lease is trusted.
func (m *Machine) Listed(now Time) bool { return m.listed && now.Mono-m.listedAt < m.trust() }

// relist asks for a listing that begins after this moment.
func (m *Machine) relist() { m.wanted, m.pending, m.retryAt = true, nil, 0 }

// Hint says that a view of the given epoch exists.
func (m *Machine) Hint(now Time, epoch uint64) {
	m.CheckLease(now)
	m.hint(epoch)
	m.advance()
}

func (m *Machine) hint(epoch uint64) {
	known := m.view != nil && epoch <= m.view.Epoch
	repeated := epoch <= m.hintedEpoch && m.now.Mono-m.hintedAt < m.overlapDelay()
	if known || repeated {
		return
	}
	// A listing under way may predate the view, but dropping it whenever views come fast would finish none.
	m.hintedEpoch, m.hintedAt = epoch, m.now.Mono
	m.hintPending = len(m.pending) > 0
	m.wanted = true
}

func (m *Machine) isWatcher() bool { return m.entered != nil && m.self < watchers }

// longestWatch is the most that a watcher lets pass between two listings. As a rule it lists right after each renewal,
// which is sooner, and wakes an idle group once for both.
func (m *Machine) longestWatch() time.Duration { return m.lease / 4 }

// nextListing returns when the next listing is due, or never.
func (m *Machine) nextListing() time.Duration {
	switch {
	case m.gone:
		return never
	case m.wanted:
		return m.retryAt
	case m.entered == nil || m.absent > 0 || len(m.suspicions) > 0 || m.host.NeedsNewView() ||
		!m.isWatcher() && m.due(m.heardAt+m.lease/2):
		return max(m.retryAt, m.startedAt+m.lease/10)
	case m.isWatcher():
		return max(m.retryAt, m.startedAt+m.longestWatch())
	}
	return never
}

func (m *Machine) maybeList() {
	if m.due(m.nextListing()) {
		if len(m.pending) > 0 {
			m.setPatience(2 * m.patience)
		}
		m.pending = append(m.pending, listing{id: m.call(storecall.Call{}), startedAt: m.now.Mono})
		m.startedAt, m.retryAt = m.now.Mono, m.now.Mono+max(m.patience, m.overlapDelay())
		m.due(m.retryAt)
	}
}

// setPatience keeps listings from overlapping once the store has shown itself slow. They are its costliest calls, and a
// large group that repeated them would keep it too busy to answer any.
func (m *Machine) setPatience(d time.Duration) { m.patience = min(max(d, m.overlapDelay()), m.lease/2) }

func (m *Machine) handleListing(result storecall.Result) {
	at := slices.IndexFunc(m.pending, func(l listing) bool { return l.id == result.ID })
	if at < 0 {
		return
	}
	took := m.now.Mono - m.pending[at].startedAt
	m.setPatience(2 * took)
	if result.Err != nil {
		m.pending, m.wanted = slices.Delete(m.pending, at, at+1), true
		if took < m.overlapDelay() {
			m.retryAt = min(m.retryAt, m.startedAt+m.retryDelay())
		}
		return
	}
	// A listing that overlapped this one might show an earlier instant.
	m.pending, m.retryAt, m.viewTried = nil, 0, false
	m.listed, m.listedAt = true, m.now.Mono
	earlierView, earlierSightings := m.view, m.sightings
	m.read(result.Records)
	m.wanted = m.hintPending && (m.view == nil || m.view.Epoch < m.hintedEpoch)
	m.countAbsent(earlierView, earlierSightings)
	m.hintPending = false

	m.checkOwnRecord(result.ID)
	if m.entered != nil && m.position(m.own.member.Key) < 0 {
		m.Lapse(m.now, errLeftOut)
	}
	m.gone = m.leaving && !slices.ContainsFunc(m.keys, m.ofThisProcess) &&
		(m.view == nil || !slices.ContainsFunc(m.view.Members, func(p Member) bool { return m.ofThisProcess(p.Key) }))
	m.reviewCuts()
	m.sendBeacons()
}

func (m *Machine) read(records []store.Record) {
	var view *store.Record
	sightings := make(map[string]*sighting, len(records))
	m.keys, m.nextExpiry = m.keys[:0], 0
	for i, r := range records {
		switch {
		case r.Key == viewKey:
			view = &records[i]
		case strings.HasPrefix(r.Key, memberPrefix):
			sightings[r.Key] = m.sight(r)
			m.keys = append(m.keys, r.Key)
		}
	}
	slices.Sort(m.keys)
	m.sightings = sightings
	m.readView(view)
}

// countAbsent counts the members whose records were deleted. A listing's values may be newer than its keys: the store
// reads the keys, J creates its record and is admitted, and the store reads the view. So a missing record shows a
// deletion only if the listing before had the record or this view. Otherwise it takes another listing to tell.
func (m *Machine) countAbsent(earlierView *View, earlierSightings map[string]*sighting) {
	if m.absent = 0; m.view == nil {
		return
	}
	for _, member := range m.view.Members {
		switch {
		case m.sightings[member.Key] != nil:
		case m.view == earlierView || earlierSightings[member.Key] != nil:
			m.absent++
		default:
			m.absent, m.wanted = 0, true
			return
		}
	}
}

func (m *Machine) sight(r store.Record) *sighting {
	s := m.sightings[r.Key]
	switch {
	case s == nil:
		s = new(sighting)
	case s.version == r.Version:
		return s
	default:
		s.renewals++
	}
	var err error
	s.record, err = decodeRecord(m.reader, r.Value)
	s.version, s.since = r.Version, m.now.Mono
	s.evictAt = s.since + s.lease
	if err != nil {
		s.evictAt = never // its lease is unknown
		if m.limiter.Allow(m.now.Mono, "record") {
			m.config.Logger.Error("cannot read a member's record", zap.String("key", r.Key), zap.Error(err))
		}
	}
	return s
}

func (m *Machine) readView(r *store.Record) {
	if r == nil {
		if m.view != nil {
			// Somebody has emptied the store. Give the holders time to find out.
			m.nextViewAt = m.now.Mono + m.lease
		}
		m.view, m.viewVersion, m.viewValue, m.unreadable = nil, 0, "", nil
		return
	}
	if m.viewVersion = r.Version; string(r.Value) == m.viewValue && m.view != nil {
		return
	}
	view, err := decodeView(r.Value)
	if err != nil {
		m.view, m.unreadable = nil, fmt.Errorf("cannot read the group's view: %w", err)
		return
	}
	m.view, m.viewValue, m.unreadable = view, string(r.Value), nil
	m.nextViewAt, m.lastEpoch = m.now.Mono+minViewAge, max(m.lastEpoch, view.Epoch)
	m.nextKnock, m.candidates = 0, nil
}

func (m *Machine) ofThisProcess(key string) bool { return strings.HasPrefix(key, m.keyPrefix) }

// position returns where a key is in the latest view, or -1.
func (m *Machine) position(key string) int {
	if m.view == nil {
		return -1
	}
	return slices.IndexFunc(m.view.Members, func(member Member) bool { return member.Key == key })
}

// maybeEvict deletes the records that have stood still for their own lease. The swap fails if one was renewed since.
// An earlier record of this process need not wait, once no owner of a lost hold may still be at work.
func (m *Machine) maybeEvict() {
	if !m.due(m.nextExpiry) {
		return
	}
	m.nextExpiry = never
	for _, key := range m.keys {
		s := m.sightings[key]
		former := m.ofThisProcess(key) && (m.own == nil || key != m.own.member.Key)
		// What a member saw before it stopped watching has most likely been renewed.
		recent := m.now.Mono-m.listedAt < m.longestWatch()
		if s.evicting == 0 && (former && !m.host.HasLostHolds() || recent && m.now.Mono >= s.evictAt) {
			s.evicting = m.call(storecall.Call{Key: key, Old: s.version})
			m.evictions = append(m.evictions, s)
		}
		if s.evictAt > m.now.Mono && s.evictAt-m.now.Mono < m.longestWatch() {
			m.nextExpiry = min(m.nextExpiry, s.evictAt)
		}
	}
	m.due(m.nextExpiry)
}

// handleCleanUp takes the outcome of an eviction or of writing a view.
func (m *Machine) handleCleanUp(result storecall.Result) {
	if at := slices.IndexFunc(m.evictions, func(s *sighting) bool { return s.evicting == result.ID }); at >= 0 {
		s := m.evictions[at]
		s.evicting, m.evictions = 0, slices.Delete(m.evictions, at, at+1)
		if result.Err == nil && !m.ofThisProcess(s.member.Key) {
			m.counters.Evictions++
			m.config.Logger.Warn("evicted a member whose lease ran out",
				zap.String("member", s.member.Addr), zap.String("name", s.member.Name))
		}
	} else if at := slices.IndexFunc(m.viewWrites, func(w viewWrite) bool { return w.id == result.ID }); at >= 0 {
		view := m.viewWrites[at].view
		m.viewWrites = slices.Delete(m.viewWrites, at, at+1)
		if !errors.Is(result.Err, store.ErrConflict) {
			m.announce(view)
		}
	} else {
		return
	}
	if result.Err == nil || errors.Is(result.Err, store.ErrConflict) {
		m.relist()
	}
}

func (m *Machine) sendBeacons() {
	if !m.isWatcher() || m.now.Mono < m.nextBeacon {
		return
	}
	m.nextBeacon = m.now.Mono + m.lease/6
	for _, member := range m.view.Members[min(watchers, len(m.view.Members)):] {
		m.send(member.Addr, message{kind: kindBeacon, epoch: m.view.Epoch})
	}
}
