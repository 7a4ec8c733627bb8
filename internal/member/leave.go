package member

import (
	"errors"
)

// A phase is how far a member has come in closing.
type phase int

const (
	running      phase = iota
	draining           // renewing, until the last hold is released
	steppingDown       // passing on its part as coordinator or deputy
	leaving            // taking itself out of the store
	retiring           // handing over its part in the embedded store
	stopped
)

var errStopped = errors.New("the node was shut down with the lock still held")

// Drain refuses all waiters and later requests. The holds stay valid, and the lease is renewed.
func (m *Member) Drain(now Time) {
	m.Check(now)
	m.phase = max(m.phase, draining)
	m.engine.Close(now.Mono)
	m.finish()
}

// Leave follows Drain once no hold is left. It takes the member out of the group, so that nobody waits for its lease.
func (m *Member) Leave(now Time) {
	m.Check(now)
	if m.phase == draining {
		if m.phase = steppingDown; m.awaitsWelcome {
			m.phase = stopped
			return
		}
		m.membership.StepDown(now)
		m.finish()
	}
}

// Stopped reports whether the member has nothing more to do, after Leave or Halt.
func (m *Member) Stopped() bool { return m.phase == stopped }

// Halt stops the member where it is. Its holds are lost, and the others wait for its lease as if it had crashed.
func (m *Member) Halt(now Time) {
	m.Drain(now)
	m.membership.Lapse(now, errStopped)
	m.phase = stopped
}

func (m *Member) continueLeaving() {
	deserted := m.raft != nil && m.raft.Deserted()
	if m.phase == steppingDown && (deserted || !m.membership.HoldsOffice()) {
		m.phase, m.giveUpAt = leaving, m.now.Mono+m.membership.Lease().LeaveTimeout()
		m.membership.Leave(m.now, errStopped)
		m.finish()
		return
	}
	if m.phase == leaving && (m.membership.Left() || deserted || m.now.Mono >= m.giveUpAt) {
		m.phase = retiring
		if m.raft != nil {
			m.raft.Retire(m.now.Mono)
		}
	}
	if m.phase >= retiring {
		m.results, m.proxied = nil, nil
		if m.raft == nil || m.raft.Retired() {
			m.phase = stopped
		}
	}
}
