package membership

import (
	"fmt"
	"slices"
	"time"
)

// Two members that reach the store but not each other would block for good, so one of them resigns. A member names in
// its record the peers that have long been silent to it. Of the two ends of such a cut, the one with more cuts
// resigns, or else the later joiner.
type cuts struct {
	suspicions   []suspicion // the cuts that end at this member
	backOff      time.Duration
	resignedOver string
}

type suspicion struct {
	peer     int
	since    time.Duration
	renewals int  // the peer's, at that time
	resign   bool // this end has to go
}

// A cut must stand this long in the records, so that the other cuts of both ends have shown as well.
func (m *Machine) cutDelay() time.Duration { return m.lease * 6 / 10 }

// unreachable returns the peers that have been silent for longer than a paused member keeps its lease.
func (m *Machine) unreachable() (peers []int) {
	if m.entered != nil {
		for peer := range m.entered.Members {
			if m.host.Silence(peer) >= m.trust() {
				peers = append(peers, peer)
			}
		}
	}
	if peers != nil && m.suspicions == nil {
		m.wanted = true // a member reads its own accusations as everybody else does
	}
	return peers
}

// listedCuts returns, for each member of the view, the other ends of its cuts. A member that has stopped renewing has
// none: it is dead, not cut off.
func (m *Machine) listedCuts() map[int][]int {
	members := m.entered.Members
	renewing := func(position int) bool {
		s := m.sightings[members[position].Key]
		return s != nil && m.now.Mono-s.since < m.lease/2
	}
	var ends map[int][]int
	for from, member := range members {
		s := m.sightings[member.Key]
		if s == nil || s.viewID != m.entered.ID || !renewing(from) {
			continue
		}
		for _, to := range s.unreachable {
			if to < len(members) && to != from && renewing(to) && !slices.Contains(ends[from], to) {
				if ends == nil {
					ends = map[int][]int{}
				}
				ends[from], ends[to] = append(ends[from], to), append(ends[to], from)
			}
		}
	}
	return ends
}

// reviewCuts reads the cuts in the latest listing.
func (m *Machine) reviewCuts() {
	if m.entered == nil || m.entered != m.view {
		return
	}
	ends := m.listedCuts()
	var standing []suspicion
	for _, peer := range ends[m.self] {
		renewals := m.sightings[m.view.Members[peer].Key].renewals
		s := suspicion{peer: peer, since: m.now.Mono, renewals: renewals}
		if at := slices.IndexFunc(m.suspicions, func(s suspicion) bool { return s.peer == peer }); at >= 0 {
			s = m.suspicions[at]
		}
		// One write may land after its sender has crashed. A second shows that the sender heard about the first.
		alive := renewals >= s.renewals+2
		worse := len(ends[m.self]) > len(ends[peer]) || len(ends[m.self]) == len(ends[peer]) && m.self > peer
		s.resign = alive && worse && m.now.Mono-s.since >= m.cutDelay()
		standing = append(standing, s)
	}
	m.suspicions = standing

	if m.isWatcher() && ends != nil {
		for position, member := range m.view.Members {
			if position >= watchers && ends[position] != nil {
				m.send(member.Addr, message{kind: kindAccused, epoch: m.view.Epoch})
			}
		}
	}
}

func (m *Machine) resignIfCutOff() {
	at := slices.IndexFunc(m.suspicions, func(s suspicion) bool { return s.resign })
	if at < 0 {
		return
	}
	// A link that passes knocks and nothing else would have this member come and go for ever, stalling the others.
	if m.now.Mono-m.enteredAt > 10*m.lease {
		m.backOff = 0
	}
	m.backOff = min(max(2*m.backOff, m.lease), 8*m.lease)
	m.rejoinAt, m.resignedOver = m.now.Mono+m.backOff, m.entered.Members[m.suspicions[at].peer].Addr
	m.counters.Resignations++
	m.Lapse(m.now, fmt.Errorf("resigned: this member and %q cannot reach each other", m.resignedOver))
	m.deadline = never
}
