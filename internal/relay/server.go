package relay

import (
	"maps"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// maxKnownClients bounds each table of clients. It leaves room for those that are joining, or have gone in silence.
const maxKnownClients = 4 * membership.MaxMembers

// ServerConfig describes a member or a witness. A witness relays nothing, but it may have packets for a client.
type ServerConfig struct {
	Group string
	Addr  string
	Lease timing.Lease
}

// A ServerHost takes a Server's output and answers its questions. It never calls back into the server from these methods.
type ServerHost interface {
	Sender

	// Call makes a call on the store, and later hands its outcome to Server.Result.
	Call(storecall.Call)

	// Refusal says why this process should not be chosen as a relay now.
	Refusal() Refusal

	// Relays reports whether this is the kind of process that relays, even if it is not ready to.
	Relays() bool

	// IsVoter reports whether an address is a voter's.
	IsVoter(address.Address) bool
}

// A Server is a member's end. It is not safe for concurrent use.
type Server struct {
	config ServerConfig
	self   address.Address
	host   ServerHost
	out    outbox
	reader *wire.Reader
	now    time.Duration

	view        *membership.View     // the newest that the member has read, or nil
	coordinator address.Address      // of that view; empty if it has none
	inView      map[address.Key]bool // its clients
	servers     int                  // the number of its other members

	guests  map[address.Key]*guest // the clients that this member relays for
	routes  map[address.Key]*route // to the clients that have sent it packets
	sweepAt time.Duration

	proxy    proxy
	counters Counters
}

// A guest is a client that has a connection to this member.
type guest struct {
	addr    address.Address
	process string
	heardAt time.Duration
	seen    callWindow
}

// NewServer returns a server that knows no view.
func NewServer(config ServerConfig, host ServerHost) *Server {
	return &Server{
		config: config, self: address.New(config.Addr), host: host, out: outbox{host, wire.NewWriter()}, reader: wire.NewReader(nil),
		guests: map[address.Key]*guest{}, routes: map[address.Key]*route{}, sweepAt: never, proxy: newProxy(),
	}
}

// Guests returns the number of clients that this member relays for.
func (s *Server) Guests() int { return len(s.guests) }

// Deadline returns when Tick is next needed.
func (s *Server) Deadline() time.Duration {
	return min(s.sweepAt, s.proxy.writeAt, s.proxy.listAt, s.proxy.refreshAt)
}

// Tick does what has fallen due. It reports whether a client has left, so that the member should list the store.
func (s *Server) Tick(now time.Duration) (clientLeft bool) {
	s.now = now
	if now >= s.sweepAt {
		s.sweep()
	}
	s.maybeWrite()
	s.maybeList()
	if clientLeft = now >= s.proxy.refreshAt; clientLeft {
		s.proxy.refreshAt = never
	}
	return clientLeft
}

// SetView takes the newest view that the member has read, or nil. It costs nothing if that has not changed.
func (s *Server) SetView(now time.Duration, view *membership.View) {
	if view != s.view {
		s.now = now
		s.changeView(view)
	}
}

func (s *Server) changeView(view *membership.View) {
	formerTerm := s.termEpoch()
	s.view, s.coordinator, s.inView, s.servers = view, address.Address{}, nil, 0
	if view == nil {
		return
	}
	for _, member := range view.Members {
		if member.IsClient() {
			if s.inView == nil {
				s.inView = make(map[address.Key]bool, len(view.Members))
			}
			s.inView[address.New(member.Addr).Key()] = true
		} else if s.NoteMember(member.Addr); view.Term != nil && member.Key == view.Term.Coordinator {
			s.coordinator = address.New(member.Addr)
		}
	}
	s.servers = len(view.Members) - len(s.inView)
	if view.Term == nil || s.termEpoch() == formerTerm {
		return
	}
	// The hand-over waits for every client's report, and the new coordinator does not know the way to them yet.
	for _, key := range slices.Sorted(maps.Keys(s.guests)) {
		s.welcome(s.guests[key].addr.String(), greeting{process: s.guests[key].process}, Refusal{})
	}
}

func (s *Server) termEpoch() uint64 {
	if s.view == nil || s.view.Term == nil {
		return 0
	}
	return s.view.Term.Epoch
}

func (s *Server) coordinates() bool { return s.coordinator.Equal(s.self) }

// IsFromClient reports whether a packet that a member has received came straight from a client. It resets r.
func IsFromClient(r *wire.Reader, packet []byte) bool {
	if channel := wire.PeekChannel(packet); channel != wire.Envelopes {
		return channel == wire.Relay
	}
	r.Reset(packet)
	r.Reset(wire.DecodePacket(r).Body)
	return leg(r.Uint()) == clientToRelay
}

// Receive handles a message of the Relay channel.
func (s *Server) Receive(now time.Duration, from string, message []byte, sameGroup bool) error {
	s.now = now
	r := s.reader
	r.Reset(message)
	switch kind(r.Uint()) {
	case kindGreeting:
		if g := decodeGreeting(r); r.Err() == nil {
			s.handleGreeting(from, g, sameGroup)
		}
	case kindCall:
		if c := decodeCall(r); r.Err() == nil && sameGroup {
			return s.handleCall(from, &c)
		}
	}
	return r.Err()
}

func (s *Server) handleGreeting(from string, g greeting, sameGroup bool) {
	refusal := Refusal{Reason: OtherGroup, Detail: s.config.Group}
	if sameGroup {
		refusal = s.host.Refusal()
	}
	if refusal.Reason == 0 && s.admit(from, g.process) == nil {
		refusal = Refusal{Reason: NotReady, Detail: errTooManyGuests.Error()}
	}
	s.welcome(from, g, refusal)
}

func (s *Server) welcome(to string, g greeting, refusal Refusal) {
	s.out.send(to, &welcome{
		greeting: g, refusal: refusal, lease: s.config.Lease.Duration(), termEpoch: s.termEpoch(), coordinates: s.coordinates(),
	})
}

// admit notes that a client has been heard, and returns nil if there is no room for it.
func (s *Server) admit(from, process string) *guest {
	addr := address.New(from)
	g := s.guests[addr.Key()]
	if g == nil && len(s.guests) >= maxKnownClients {
		return nil
	}
	if g == nil || g.process != process {
		g = &guest{addr: addr, process: process}
		s.guests[addr.Key()] = g
		s.scheduleSweep()
	}
	g.heardAt = s.now
	return g
}

// Reset says that the connection to an address has ended.
func (s *Server) Reset(addr string) { delete(s.guests, address.New(addr).Key()) }

func (s *Server) scheduleSweep() { s.sweepAt = min(s.sweepAt, s.now+s.config.Lease.RouteMemory()) }

// sweep forgets the clients that have gone without a word.
func (s *Server) sweep() {
	lease := s.config.Lease
	maps.DeleteFunc(s.guests, func(_ address.Key, g *guest) bool { return s.now-g.heardAt >= lease.RelayMemory() })
	maps.DeleteFunc(s.routes, func(key address.Key, r *route) bool {
		return s.now-r.heardAt >= lease.RouteMemory() && (!s.coordinates() || !s.inView[key])
	})
	if s.sweepAt = never; len(s.guests)+len(s.routes) > 0 {
		s.scheduleSweep()
	}
}
