package membership

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/address"
)

// A viewPlan says what the next view should change.
type viewPlan struct {
	settings Settings
	members  []Member
	change   *officeChange // if nil, the term goes on if it can
}

func (m *Machine) maybeWriteView() {
	if !m.writer.possible() {
		return
	}
	urgent := m.office.wanted != nil
	if m.reached(m.writer.allowedAt(urgent)) {
		if plan, ok := m.planView(); ok {
			m.writeView(plan)
		}
	}
	m.wakeAt(m.writer.allowedAt(urgent))
}

// planView returns the most pressing reason to replace the snapshot's view, if there is one.
func (m *Machine) planView() (plan viewPlan, ok bool) {
	s := m.snapshot
	if len(s.members()) == 0 {
		founders := m.founders()
		return viewPlan{settings: m.config.Settings, members: founders}, founders != nil
	}
	plan = viewPlan{settings: s.view.Settings, members: s.view.Members}
	switch {
	case len(s.deleted) > 0:
		// Only clients are admitted as well, or a process that keeps crashing could put a dead member in every hand-over.
		// A client joins within a term, where it holds up nobody, and one often comes just as another has gone.
		plan.members = slices.DeleteFunc(slices.Clone(plan.members), func(p Member) bool { return s.deleted[p.Key] })
		if m.presence.isCoordinator() && m.presence.view == s.view && !s.deleted[m.presence.key()] {
			plan.members = append(plan.members, slices.DeleteFunc(m.admitter.admissible(plan.members), Member.isServer)...)
		}
		return plan, true
	case !m.presence.entered():
		if !m.mayAdmitItself() {
			return plan, false
		}
		plan.members = slices.Concat(plan.members, []Member{m.holder.current.member})
		return plan, true
	case s.usesTerms() && s.view.Term == nil:
		return plan, true
	case m.office.wanted != nil:
		plan.change = m.office.wanted
		return plan, true
	}
	if admitted := m.admitter.admissible(plan.members); admitted != nil {
		plan.members = slices.Concat(plan.members, admitted)
		return plan, true
	}
	return plan, m.host.NeedsNewView() || m.viewMisstatesLease()
}

func (m *Machine) writeView(plan viewPlan) {
	base := m.snapshot.view
	view := m.writer.newView(plan.settings, plan.members)
	var counter *uint64
	switch {
	case m.config.Level < TermsLevel || !view.UsesTerms():
	case plan.change != nil:
		m.office.apply(plan.change, base, view)
		counter = plan.change.counter
	case continueTerm(base, view):
		if len(view.Members) > len(base.Members) {
			counter = &m.counters.JoinsWithinTerm
		}
	default:
		beginTerm(base, view, m.office.ranking.presumedCandidates(view.Members, m.snapshot))
	}
	m.writer.write(view, counter)
}

// mayFound reports whether this process could be in a view that nobody has admitted it to.
func (m *Machine) mayFound() bool {
	return m.holder.held() && m.snapshot.records[m.holder.key()] != nil && !m.snapshot.addrInUse(m.holder.current.member)
}

// founders returns the members of a group's first view, or nil if it is too early.
func (m *Machine) founders() []Member {
	switch {
	case !m.mayFound():
		return nil
	case m.config.Founders <= 1:
		return []Member{m.holder.current.member}
	case len(m.snapshot.keys) < m.config.Founders:
		return nil
	}
	founders := make([]Member, len(m.snapshot.keys))
	for i, key := range m.snapshot.keys {
		founders[i] = m.snapshot.records[key].member
	}
	slices.SortFunc(founders, func(a, b Member) int { return address.Compare(address.New(a.Addr), address.New(b.Addr)) })
	return founders
}

// mayAdmitItself reports whether only clients are left in the view, who can admit nobody. They stay in the next view,
// so that its hand-over asks them for their holds.
func (m *Machine) mayAdmitItself() bool {
	s := m.snapshot
	return m.config.Level >= TermsLevel && s.usesTerms() && s.view.Term == nil && len(s.view.Members) < MaxMembers &&
		!slices.ContainsFunc(s.view.Members, func(p Member) bool { return !p.IsClient() }) &&
		m.mayFound() && m.settingsConflict() == nil
}

// viewMisstatesLease reports whether this is the member to correct the view's Lease, by which a process of BaseLevel
// decides whether it may join. It goes wrong when such a process removes the last member whose lease differed.
func (m *Machine) viewMisstatesLease() bool {
	if m.presence.self != 0 || m.snapshot.level < TermsLevel || m.snapshot.view.Settings.Lease != 0 {
		return false
	}
	lease, known := m.snapshot.commonLease(m.snapshot.view.Members)
	return known && lease != 0
}
