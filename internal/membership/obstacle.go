package membership

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"
)

// settingsConflict returns an error if the view's settings are not this process's, and some member still has a record.
// Leases may differ unless this process or a member is of BaseLevel.
func (m *Machine) settingsConflict() error {
	s := m.snapshot
	if len(s.deleted) == len(s.members()) {
		return nil
	}
	return m.config.Settings.mismatch(s.view.Settings, min(m.config.Level, s.level))
}

// Refusal returns an error if this process cannot join, however long it waits.
func (m *Machine) Refusal() error {
	s := m.snapshot
	if m.config.Witness {
		return nil
	}
	// Settings bind only while a member that insists on them is alive.
	objects := func(p Member) bool {
		o := s.records[p.Key]
		return o != nil && o.renewals > 0 && m.config.Settings.mismatch(s.view.Settings, min(m.config.Level, p.Level())) != nil
	}
	if err := m.settingsConflict(); err != nil && slices.ContainsFunc(s.members(), objects) {
		return err
	}
	if !m.presence.entered() && len(s.members())-len(s.deleted) >= MaxMembers {
		return fmt.Errorf("the group is at its limit of %d members", MaxMembers)
	}
	return s.unreadable
}

// Obstacle says why this process is in no view.
func (m *Machine) Obstacle() error {
	own := m.holder.current
	switch {
	case m.storeProblem() != nil:
		return fmt.Errorf("the store does not work: %w", m.storeProblem())
	case !m.Listed(m.now):
		return errors.New("the store has not answered")
	case m.Refusal() != nil:
		return m.Refusal()
	case m.settingsConflict() != nil:
		return fmt.Errorf("waiting to see whether the members with other settings are alive: %w", m.settingsConflict())
	case own == nil && !m.reached(m.rejoinAt) && m.cuts.resignedOver != "":
		return fmt.Errorf("this member resigned because it could not reach %q", m.cuts.resignedOver)
	case own != nil && m.snapshot.addrInUse(own.member):
		return fmt.Errorf("waiting for the lease of an earlier member at %q to run out", m.config.Addr)
	case m.config.Client && m.baseLevelMembers() != nil:
		return fmt.Errorf("a client cannot join until members %q have been upgraded", m.baseLevelMembers())
	case m.applicant.silentMembers() != nil:
		return fmt.Errorf("members %q do not answer", m.applicant.silentMembers())
	default:
		return errors.New("waiting to be admitted")
	}
}

// storeProblem returns why the store does not work for this process, or nil.
func (m *Machine) storeProblem() error { return cmp.Or(m.store.err, m.holder.writeErr) }

func (m *Machine) baseLevelMembers() (addrs []string) {
	for _, member := range m.snapshot.members() {
		if member.Level() == BaseLevel {
			addrs = append(addrs, member.Addr)
		}
	}
	return addrs
}

// logOtherLease says so if a member of the view has another Lease, or all voters have a shorter one. That is normal while
// the Lease is being changed, and a mistake at any other time. Only the first call does anything.
func (m *Machine) logOtherLease() {
	if m.comparedLeases {
		return
	}
	m.comparedLeases = true
	own := m.config.Settings.Lease
	for _, member := range m.snapshot.members() {
		if o := m.snapshot.records[member.Key]; o != nil && o.lease != own {
			m.config.Logger.Warn("this member's lease differs from another's", zap.Stringer("lease", own),
				zap.String("member", member.Addr), zap.Stringer("other", o.lease))
			return
		}
	}
	if m.lease.Duration() < own {
		m.config.Logger.Warn("this member's lease differs from the voters', so it uses theirs", zap.Stringer("lease", own),
			zap.Stringer("other", m.lease.Duration()))
	}
}
