package member

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/raftstore"
	"github.com/godmutex/go-dmutex/internal/relay"
)

// Counters are those of all the member's parts.
type Counters struct {
	Engine     engine.Counters
	Membership membership.Counters
	Raft       raftstore.Counters
	Relay      relay.Counters
}

// Counters returns the counters so far.
func (m *Member) Counters() Counters {
	counters := Counters{Engine: m.engine.Counters(), Membership: m.membership.Counters()}
	if m.raft != nil {
		counters.Raft = m.raft.Counters()
	}
	if m.client != nil {
		counters.Relay = m.client.Counters()
	} else if m.server != nil {
		counters.Relay = m.server.Counters()
	}
	return counters
}

// Held returns the number of requests that are held, or lost with the lease and not released.
func (m *Member) Held() int { return m.engine.Held() }

// View returns the newest view that the member has read, whether or not it is in it, or nil.
func (m *Member) View() *membership.View { return m.membership.View() }

// Coordinator returns the address of the coordinator of the member's view, or "" if it has none.
func (m *Member) Coordinator() string { return m.locks.coordinator() }

// LeadsRaft reports whether the member is the leader of the embedded store.
func (m *Member) LeadsRaft() bool { return m.raft != nil && m.raft.Leading() }

// LeaseLeft returns for how long the lease is good without another renewal.
func (m *Member) LeaseLeft(now Time) time.Duration { return m.membership.LeaseLeft(now) }

// TrustedUntil returns when the lease ends unless it is renewed. A Host may call it from its methods.
func (m *Member) TrustedUntil() Time { return m.membership.TrustedUntil() }

// Walk is engine.Engine.Walk.
func (m *Member) Walk() *engine.Walk { return m.engine.Walk() }

// Idle reports whether the member remembers nothing about any name.
func (m *Member) Idle() bool {
	return m.engine.Idle() && (m.locks.source == nil || m.locks.source.Idle())
}
