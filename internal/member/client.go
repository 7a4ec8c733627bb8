package member

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/relay"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
)

// ProvisionalLease stands in for the Lease of a client until it has learnt the group's. No lease is ever held for it.
const ProvisionalLease = 5 * time.Second

// A clientHost is a Member as its relay.Client sees it.
type clientHost struct{ relaySender }

func (h clientHost) Redial(addr string)           { h.m.host.Redial(addr) }
func (h clientHost) Done(result storecall.Result) { h.m.queueResult(result) }
func (h clientHost) AskRelease(addr string)       { h.m.sendRoll(addr, false, addr) }

// followRelays acts on what a client has heard from its relays. Its membership starts with the first welcome.
func (m *Member) followRelays() {
	if m.awaitsWelcome && m.client.GroupLease() != 0 && m.phase == running {
		m.awaitsWelcome = false
		if m.takesGroupLease {
			m.adoptLease(m.client.GroupLease())
		}
		m.membership.Tick(m.now)
	}
	view, epoch := m.membership.View(), m.client.TermEpoch()
	if view != nil && epoch > view.Epoch && m.phase < retiring {
		m.membership.Hint(m.now, epoch)
	}
}

func (m *Member) adoptLease(lease time.Duration) {
	m.config.Settings.Lease = lease
	m.membership.AdoptLease(lease)
	m.client.SetLease(lease)
	m.engine.SetScoutPatience(timing.Lease(lease).ScoutPatience())
}

// followCoordinator tells a client's relay.Client where its lock packets go from now on.
func (m *Member) followCoordinator() {
	if m.client != nil {
		m.client.SetCoordinator(m.now.Mono, m.locks.coordinator())
	}
}

// noteRelease takes the answer to clientHost.AskRelease. A process of level 2 answers the greeting as well.
func (m *Member) noteRelease(via, from string, other *identity) {
	switch {
	case other.level >= 2:
	case other.group != m.config.Group:
		m.client.OfOtherGroup(via, from, other.group)
	default:
		m.client.TooOld(via, from)
	}
}

// Lease returns the member's Lease. That of a client may be ProvisionalLease while AwaitsWelcome.
func (m *Member) Lease() time.Duration { return m.config.Settings.Lease }

// AwaitsWelcome reports whether this is a client that no member has welcomed yet.
func (m *Member) AwaitsWelcome() bool { return m.awaitsWelcome }

// Verdicts is relay.Client.Verdicts, for a client.
func (m *Member) Verdicts() []relay.Verdict { return m.client.Verdicts() }

// Relays returns the addresses of a client's relays, and none for any other member.
func (m *Member) Relays() []string {
	if m.client == nil {
		return nil
	}
	return m.client.Relays()
}

// GroupSize returns the number of members in the newest view that the member has read. A client's View lacks the other
// clients, and this counts them.
func (m *Member) GroupSize() int {
	switch view := m.View(); {
	case view == nil:
		return 0
	case m.client != nil:
		return m.client.Members()
	default:
		return len(view.Members)
	}
}
