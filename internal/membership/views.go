package membership

import (
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/storecall"
)

// An empty store's first epoch is the wall clock in units of epochUnit. Each later one adds one, at most once in that
// time, so epochs never overtake the clock, and still rise when a whole group starts afresh. They last until 2069.
const (
	epochUnit  = 16 * time.Millisecond
	minViewAge = 17 * time.Millisecond // epochUnit on a clock that runs 5% fast

	// The year 2000 is where the clock of testing/synctest begins.
	epochOrigin = 946_684_800 * time.Second
)

type viewWrite struct {
	id   uint64
	view *View
}

// maybeEnter enters the latest view if it lists this incarnation.
func (m *Machine) maybeEnter() {
	if !m.leased() || m.view == m.entered {
		return
	}
	self := m.position(m.own.member.Key)
	if self < 0 {
		return
	}
	if m.entered == nil {
		m.enteredAt = m.now.Mono
	}
	m.entered, m.self, m.heardAt, m.suspicions = m.view, self, m.now.Mono, nil
	m.config.Founders = 0
	clear(m.welcomedAt)
	m.config.Logger.Info("entered view", zap.Uint64("epoch", m.view.Epoch), zap.Int("members", len(m.view.Members)))
	m.host.Entered(m.view, self)
}

func (m *Machine) maybeWriteView() {
	if !m.listed || m.viewTried || m.unreadable != nil || m.lastEpoch == MaxEpoch {
		return
	}
	next := m.nextView()
	if next == nil || !m.due(m.nextViewAt) {
		return
	}
	next.Epoch, next.ID = m.lastEpoch+1, m.config.Rand.Uint64()
	if m.view == nil {
		next.Epoch = max(next.Epoch, min(uint64(max(m.now.Wall-epochOrigin, 0)/epochUnit), MaxEpoch))
	}
	m.viewTried = true
	id := m.call(storecall.Call{Key: viewKey, Old: m.viewVersion, Value: next.encode()})
	m.viewWrites = append(m.viewWrites, viewWrite{id: id, view: next})
}

// nextView returns the members and settings that should replace the latest view, or nil.
func (m *Machine) nextView() *View {
	switch {
	case m.absent > 0:
		// Nobody is admitted as well, or a process that keeps crashing could put a dead member in every view.
		stay := slices.DeleteFunc(slices.Clone(m.view.Members), func(p Member) bool { return m.sightings[p.Key] == nil })
		return &View{Settings: m.view.Settings, Members: stay}
	case m.view == nil || len(m.view.Members) == 0:
		if founders := m.founders(); founders != nil {
			return &View{Settings: m.config.Settings, Members: founders}
		}
	case m.view == m.entered:
		if admitted := m.admissible(); admitted != nil || m.host.NeedsNewView() {
			return &View{Settings: m.view.Settings, Members: slices.Concat(m.view.Members, admitted)}
		}
	}
	return nil
}

func (m *Machine) founders() []Member {
	if !m.leased() || m.sightings[m.own.member.Key] == nil || m.hasTwin(m.own.member) {
		return nil
	}
	if m.config.Founders <= 1 {
		return []Member{m.own.member}
	}
	if len(m.keys) < m.config.Founders {
		return nil
	}
	founders := make([]Member, len(m.keys))
	for i, key := range m.keys {
		founders[i] = m.sightings[key].member
	}
	slices.SortFunc(founders, func(a, b Member) int { return strings.Compare(a.Addr, b.Addr) })
	return founders
}

// announce has the members of a view, and those who wait to join it, read the store.
func (m *Machine) announce(view *View) {
	for _, key := range m.keys {
		if addr := m.sightings[key].member.Addr; addr != "" && !m.ofThisProcess(key) {
			m.send(addr, message{kind: kindViewWritten, epoch: view.Epoch})
		}
	}
}
