package engine

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/clock"
	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
	"github.com/godmutex/go-dmutex/internal/algorithm/ricart"
	"github.com/godmutex/go-dmutex/internal/algorithm/tokenring"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A View is a fixed list of members.
type View struct {
	Epoch   uint64 // above that of every earlier view
	ID      uint64 // random, so that telling views apart does not depend on the wall clock behind Epoch
	Members []election.Peer
	Self    int
}

// A session is this member's time in one view. Nothing in it outlives the view.
type session struct {
	engine *Engine
	view   View
	clock  clock.Lamport

	link        *link.Link
	own, spare  *wire.Writer // messages that this member has sent to itself
	ownReader   *wire.Reader
	intern      func([]byte) string
	received    algorithm.Message
	problem     error        // with the packet being received
	suspected   map[int]bool // members whose present silence the others have been told of
	stalled     list[*lock]
	election    *election.Machine   // nil unless Centralized
	algorithm   algorithm.Algorithm // nil until the election is over
	gathering   *gathering
	reportAsked bool
	reported    bool
	open        bool // the hand-over is complete

	tries     map[uint64]*Request // this member's, by probe
	unspread  list[*Request]
	lastProbe uint64
}

// Enter moves to a view. Holds and waiters carry over; grants, the cache and all traffic of the last view do not.
func (e *Engine) Enter(now time.Duration, view View) {
	e.now = now
	e.counters.Views++
	if e.session != nil && e.session.tokensRunLow() {
		e.counters.Rollovers++
	}
	e.endSession()

	s := &session{
		engine: e, view: view, intern: e.intern,
		own: wire.NewWriter(), spare: wire.NewWriter(), ownReader: wire.NewReader(nil),
		suspected: map[int]bool{}, tries: map[uint64]*Request{},
	}
	s.link = link.New(s, len(view.Members), e.config.Lease/16)
	e.session = s
	s.startAlgorithm()
	if view.Self == gatherer {
		s.gathering = &gathering{reported: make([]bool, len(view.Members)), missing: len(view.Members)}
		s.broadcast(&message{topic: topicAskReport})
	}
	for _, l := range e.locks {
		for p := range l.waiters.all() {
			if p.request.trying() {
				s.startProbe(p.request)
			}
		}
	}
	e.settle()
}

// Lapse ends the lease: every hold is lost. Waiters go on waiting for the next view, unless their time is up.
func (e *Engine) Lapse(now time.Duration, cause error) {
	e.now = now
	e.endSession()
	// Backwards, so that those who start over keep their order.
	requests := e.requests()
	for _, r := range slices.Backward(requests) {
		switch {
		case r.state == Held:
			r.state = Lost
			e.unreleasedLost++
			e.counters.Lost++
			e.host.Lost(r, cause)
		case r.state == Released:
			e.endMinHold(r)
		case r.trying():
			e.refuse(r, NoLease)
		case r.state == Waiting && r.taken() > 0:
			e.startOver(r)
		}
	}
	for _, r := range requests {
		if r.state == Waiting {
			e.reviewBar(r)
		}
	}
	for _, l := range e.locks {
		l.carried = 0
	}
	e.settle()
}

func (e *Engine) endSession() {
	e.session, e.cache = nil, cache{}
	for _, l := range e.locks {
		l.grant, l.claims, l.probes = grant{}, nil, nil
		l.listed, l.cached, l.stalled = element[*lock]{value: l}, false, false
		l.carried, l.onGrant = l.carried+l.onGrant, 0
		for p := range l.holders.all() {
			p.carried = true
		}
		e.touch(l)
	}
}

func (s *session) startAlgorithm() {
	self, members := algorithm.Member(s.view.Self), len(s.view.Members)
	switch s.engine.config.Algorithm {
	case Centralized:
		s.startElection()
	case TokenRing:
		s.algorithm = tokenring.New(s, self, members)
	case RicartAgrawala:
		s.algorithm = ricart.New(s, self, members)
	case Maekawa:
		s.algorithm = maekawa.New(s, self, members)
	}
}

// startElection elects the view's coordinator. Nobody in a view is down, so exactly one member wins.
func (s *session) startElection() {
	peers, self := s.view.Members, s.view.Self
	s.election = election.NewMachine(s.engine.config.Election, peers, self, func(to int, body []byte) {
		s.send(to, &message{topic: topicElection, body: body})
	})
	// One starter is enough, and the likely winner is the cheapest: Bully takes N² messages from the bottom.
	if !slices.ContainsFunc(peers, func(p election.Peer) bool { return p.Outranks(peers[self]) }) {
		s.election.Start()
	}
	s.noteElection()
}

func (s *session) noteElection() {
	if coordinator, ok := s.election.Coordinator(); ok && s.algorithm == nil {
		s.algorithm = central.New(s, algorithm.Member(coordinator))
		s.maybeReport()
	}
}

// Open reports whether this member is in a view whose hand-over is complete.
func (e *Engine) Open() bool { return e.session != nil && e.session.open }

// NeedsNewView reports whether the view is wearing out, though its members may be fine.
func (e *Engine) NeedsNewView() bool {
	return e.session != nil && (e.session.tokensRunLow() || e.session.link.Overflowed())
}

// Silence returns for how long a member of the view has owed this one an acknowledgement.
func (e *Engine) Silence(now time.Duration, member int) time.Duration {
	if e.session == nil {
		return 0
	}
	return e.session.link.Silence(now, member)
}

// Coordinator returns the address of the view's coordinator, or "" if it has none.
func (e *Engine) Coordinator() string {
	if s := e.session; s != nil && s.election != nil {
		if coordinator, ok := s.election.Coordinator(); ok {
			return s.view.Members[coordinator].Addr
		}
	}
	return ""
}
