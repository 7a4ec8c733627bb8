package relay

import (
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A route is the way to a client, as the last envelope that it sent named it. The coordinator has one for every client
// that has reported to it. Any other member that has none sends by way of the coordinator.
type route struct {
	preferred, spare string
	heardAt          time.Duration

	// These tell which envelope was sent last. One that a slow relay has held up may name relays that the client has
	// since given up, and an idle client would not correct that for a lease.
	process string
	serial  uint64

	// A lock packet through the spare shows that the client doubts the other relay. So for a while the answers go both
	// ways too, or they would be lost in their turn.
	doubtedUntil time.Duration
}

// IsClient reports whether packets for an address should go to Send.
func (s *Server) IsClient(addr string) bool {
	if len(s.inView)+len(s.routes)+len(s.guests) == 0 {
		return false
	}
	key := address.New(addr).Key()
	return s.inView[key] || s.routes[key] != nil || s.guests[key] != nil
}

// NoteMember says that the process at an address is no client. One that had the address before may have left unnoticed.
func (s *Server) NoteMember(addr string) {
	if len(s.routes)+len(s.guests) > 0 {
		key := address.New(addr).Key()
		delete(s.guests, key)
		delete(s.routes, key)
	}
}

// Send sends a packet to a client. The silence is for how long the client has owed an acknowledgement.
func (s *Server) Send(now time.Duration, to string, packet []byte, silence time.Duration) {
	s.now = now
	s.route(&envelope{client: to, member: s.config.Addr, packet: packet, doubted: silence >= s.config.Lease.RelayPatience()})
}

func (s *Server) route(e *envelope) {
	key, channel := address.New(e.client).Key(), wire.PeekChannel(e.packet)
	switch r := s.routes[key]; {
	case s.guests[key] != nil && (r == nil || channel == wire.Status):
		s.sendThrough(s.config.Addr, e)
	case r != nil:
		// An idle client is slow to notice that its preferred relay has failed, and only lock messages make it look.
		// A newcomer has no coordinator to ping, so it does not look at all, and nothing acknowledges what it is sent.
		toNewcomer := channel == wire.Membership && !s.inView[key]
		inDoubt := e.doubted || s.now < r.doubtedUntil
		if s.sendThrough(r.preferred, e); r.spare != "" && (inDoubt || toNewcomer || channel == wire.Status) {
			s.sendThrough(r.spare, e)
		}
	case e.leg != memberToCoordinator && s.coordinator.String() != "" && !s.coordinates():
		e.leg = memberToCoordinator
		s.out.sendEnvelope(s.coordinator.String(), e)
	}
}

func (s *Server) sendThrough(relay string, e *envelope) {
	switch through, client := address.New(relay), address.New(e.client).Key(); {
	case !through.Equal(s.self):
		if s.isPeer(through) {
			e.leg = memberToRelay
			s.out.sendEnvelope(relay, e)
		}
	case s.guests[client] != nil || s.inView[client]:
		e.leg = relayToClient
		s.out.sendEnvelope(e.client, e)
	}
}

// isPeer reports whether an address is that of a voter, or of a member that can be dialled. No envelope makes this member
// dial any other.
func (s *Server) isPeer(addr address.Address) bool {
	return addr.String() != "" && addr.Equal(s.coordinator) || s.host.IsVoter(addr) ||
		s.view != nil && !s.inView[addr.Key()] &&
			slices.ContainsFunc(s.view.Members, func(m membership.Member) bool { return strings.EqualFold(m.Addr, addr.String()) })
}

// Open handles a message of the Envelopes channel.
func (s *Server) Open(now time.Duration, from string, encoded []byte) (Delivery, error) {
	s.now = now
	s.reader.Reset(encoded)
	e := decodeEnvelope(s.reader)
	if err := s.reader.Err(); err != nil {
		return Delivery{}, err
	}
	switch e.leg {
	case clientToRelay:
		return s.handleFromClient(from, &e), nil
	case relayToMember:
		return s.deliver(from, &e), nil
	case memberToCoordinator:
		s.route(&e)
	case memberToRelay:
		if s.guests[address.New(e.client).Key()] != nil {
			s.sendThrough(s.config.Addr, &e)
		}
	}
	return Delivery{}, nil
}

func (s *Server) handleFromClient(from string, e *envelope) Delivery {
	if !s.host.Relays() || s.admit(from, e.process) == nil {
		return Delivery{} // the silence makes the client look for another relay
	}
	e.client = from
	if member := address.New(e.member); member.Equal(s.self) {
		return s.deliver(s.config.Addr, e)
	} else if s.isPeer(member) {
		e.leg = relayToMember
		s.out.sendEnvelope(e.member, e)
	}
	return Delivery{}
}

// deliver takes a client's envelope at the end of its way.
func (s *Server) deliver(relay string, e *envelope) Delivery {
	if !address.New(e.member).Equal(s.self) || e.client == "" {
		return Delivery{}
	}
	key := address.New(e.client).Key()
	r := s.routes[key]
	if r == nil && len(s.routes) < maxKnownClients {
		r = new(route)
		s.routes[key] = r
		s.scheduleSweep()
	}
	if r != nil {
		r.heardAt = s.now
		if e.process != r.process || e.serial >= r.serial {
			r.preferred, r.spare, r.process, r.serial = e.preferred, e.spare, e.process, e.serial
		}
		if wire.PeekChannel(e.packet) == wire.Locks && strings.EqualFold(relay, e.spare) {
			r.doubtedUntil = s.now + s.config.Lease.RelayPatience()
		}
	}
	if e.packet == nil {
		s.sendThrough(relay, &envelope{client: e.client, member: s.config.Addr})
	}
	return Delivery{From: e.client, Packet: e.packet}
}
