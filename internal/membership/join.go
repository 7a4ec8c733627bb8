package membership

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A newcomer knocks at every member, and once all have just answered it tells the view's first member, who admits it.
// So a process that is firewalled stays out, and no join starts a hand-over that a dead member would hold up.
type joining struct {
	welcomedAt map[string]time.Duration // by key
	unanswered map[string]int           // knocks in a row, by key
	nextKnock  time.Duration

	candidates []candidate // at the first member: newcomers that have reached everybody in the view
}

type candidate struct {
	key     string
	readyAt time.Duration
}

// freshness is how long an answer counts as just given.
func (m *Machine) freshness() time.Duration { return m.lease / 4 }

// conflict returns an error if the view's settings are not this process's, and still bind.
func (m *Machine) conflict() error {
	if m.view == nil || m.absent == len(m.view.Members) {
		return nil
	}
	return m.config.Settings.mismatch(m.view.Settings)
}

// Refusal returns an error if this process cannot join, however long it waits.
func (m *Machine) Refusal() error {
	if m.config.Witness {
		return nil
	}
	alive := func(p Member) bool { return m.sightings[p.Key] != nil && m.sightings[p.Key].renewals > 0 }
	if err := m.conflict(); err != nil && slices.ContainsFunc(m.view.Members, alive) {
		return err
	}
	if m.entered == nil && m.view != nil && len(m.view.Members)-m.absent >= MaxMembers {
		return fmt.Errorf("the group is at its limit of %d members", MaxMembers)
	}
	return m.unreadable
}

// Obstacle says why this process is in no view.
func (m *Machine) Obstacle() error {
	switch {
	case m.storeProblem() != nil:
		return fmt.Errorf("the store does not work: %w", m.storeProblem())
	case !m.Listed(m.now):
		return errors.New("the store has not answered")
	case m.Refusal() != nil:
		return m.Refusal()
	case m.conflict() != nil:
		return fmt.Errorf("waiting to see whether the members with other settings are alive: %w", m.conflict())
	case m.own == nil && m.now.Mono < m.rejoinAt && m.resignedOver != "":
		return fmt.Errorf("this member resigned because it could not reach %q", m.resignedOver)
	case m.own != nil && m.hasTwin(m.own.member):
		return fmt.Errorf("waiting for the lease of an earlier member at %q to run out", m.config.Addr)
	case m.silentMembers() != nil:
		return fmt.Errorf("members %q do not answer", m.silentMembers())
	default:
		return errors.New("waiting to be admitted")
	}
}

// silentMembers returns the addresses of those who have let a whole round of knocks pass.
func (m *Machine) silentMembers() (addrs []string) {
	if m.view != nil {
		for _, member := range m.view.Members {
			if m.unanswered[member.Key] > 1 {
				addrs = append(addrs, member.Addr)
			}
		}
	}
	return addrs
}

// hasTwin reports whether another record has a member's address. Then the member is not admitted, so a process that
// keeps restarting stays out until it has stayed up for a lease.
func (m *Machine) hasTwin(member Member) bool {
	return slices.ContainsFunc(m.keys, func(key string) bool {
		return key != member.Key && strings.EqualFold(m.sightings[key].member.Addr, member.Addr)
	})
}

func (m *Machine) maybeKnock() {
	if !m.leased() || m.entered != nil || m.view == nil || len(m.view.Members) == 0 || m.absent > 0 ||
		m.conflict() != nil || m.hasTwin(m.own.member) {
		m.unanswered = nil
		return
	}
	if !m.due(m.nextKnock) {
		return
	}
	m.nextKnock = m.now.Mono + m.lease/20
	m.due(m.nextKnock)

	// Both are made anew, to be without those who have left the view.
	unanswered, welcomedAt := map[string]int{}, map[string]time.Duration{}
	for _, member := range m.view.Members {
		if at, ok := m.welcomedAt[member.Key]; ok && m.now.Mono-at < m.freshness() {
			welcomedAt[member.Key] = at
		} else {
			unanswered[member.Key] = m.unanswered[member.Key] + 1
			m.send(member.Addr, message{kind: kindKnock})
		}
	}
	m.unanswered, m.welcomedAt = unanswered, welcomedAt
	m.maybeSendReady()
}

func (m *Machine) handleKnock(from string) {
	if m.entered != nil {
		m.send(from, message{kind: kindWelcome, epoch: m.entered.Epoch, key: m.own.member.Key})
	}
}

func (m *Machine) handleWelcome(key string) {
	if _, asked := m.unanswered[key]; asked {
		delete(m.unanswered, key)
		m.welcomedAt[key] = m.now.Mono
		m.maybeSendReady()
	}
}

func (m *Machine) maybeSendReady() {
	if len(m.unanswered) == 0 && m.own != nil && m.view != nil && len(m.view.Members) > 0 {
		m.send(m.view.Members[0].Addr, message{kind: kindReady, epoch: m.view.Epoch, key: m.own.member.Key})
	}
}

func (m *Machine) handleReady(from string, ready message) {
	switch at := slices.IndexFunc(m.candidates, func(c candidate) bool { return c.key == ready.key }); {
	case m.entered == nil || m.self != 0:
	case ready.epoch != m.entered.Epoch:
		m.send(from, message{kind: kindViewWritten, epoch: m.entered.Epoch})
	case at >= 0:
		m.candidates[at].readyAt = m.now.Mono
	case len(m.candidates) < MaxMembers:
		m.candidates = append(m.candidates, candidate{key: ready.key, readyAt: m.now.Mono})
		m.wanted = m.wanted || m.sightings[ready.key] == nil
	}
}

// admissible returns the newcomers to add to the view. Waiting for the hand-over lets every view grant something.
func (m *Machine) admissible() (admitted []Member) {
	m.candidates = slices.DeleteFunc(m.candidates, func(c candidate) bool { return m.now.Mono-c.readyAt >= m.freshness() })
	if len(m.candidates) == 0 || !m.host.HandOverComplete() || !m.due(m.nextViewAt) {
		return nil
	}
	for _, c := range m.candidates {
		s := m.sightings[c.key]
		if s != nil && s.member.Key == c.key && m.position(c.key) < 0 && !m.hasTwin(s.member) &&
			len(m.view.Members)+len(admitted) < MaxMembers {
			admitted = append(admitted, s.member)
		}
	}
	return admitted
}
