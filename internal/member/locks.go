package member

import (
	"bytes"
	"time"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/handover"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/term"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A source is the engine's source of grants, as the member drives it.
type source interface {
	grant.Source
	ID() uint64
	Link() *link.Link
	Deadline() time.Duration
	Tick(now time.Duration)
	Complete() bool
	Idle() bool
}

// locks connects the engine to the group: it makes a source for each view or term, and routes that source's packets.
type locks struct {
	view *membership.View // the one entered; nil without a lease

	// source is run or term, whichever is not nil. All are nil without a view, and in a view that should have a term
	// and has none, because a process of level 1 wrote it.
	source source
	run    *handover.Run
	term   *term.Term

	positions map[address.Key]int // of the other members of a run's view
	addrs     map[uint64]string   // of the members of a term's view, by incarnation

	early      []earlyPacket
	hasEntered bool // a view, since early was last looked at

	writer *wire.Writer
	reader *wire.Reader
}

// Members read a new view at slightly different times. Keeping the first few small packets of those who were quicker
// saves the hand-over a wait for their repeats.
const (
	maxEarlyPackets = 64
	maxEarlyBytes   = 2 << 10
)

type earlyPacket struct {
	from string
	to   uint64
	body []byte
}

func (l *locks) open() bool     { return l.source != nil && l.source.Open() }
func (l *locks) complete() bool { return l.source != nil && l.source.Complete() }

func (l *locks) needsNewView() bool {
	return l.source != nil && (l.source.Clock().RunsLow() || l.run != nil && l.run.Link().Broken())
}

func (l *locks) needsNewTerm() bool   { return l.term != nil && l.term.Broken() }
func (l *locks) deputyInformed() bool { return l.term != nil && l.term.DeputyInformed() }

func (l *locks) deadline() time.Duration {
	if l.source == nil {
		return Never
	}
	return l.source.Deadline()
}

func (l *locks) leaveView() { l.view, l.source, l.run, l.term = nil, nil, nil, nil }

// enter moves to a view. Holds and waiters carry over. Within a term, so does everything else.
func (m *Member) enter(view *membership.View, self int) {
	l, env := &m.locks, m.engine.Environment()
	if env.Lease = m.membership.Lease(); m.client != nil {
		env.Patience = m.client.ResendPatience
	}
	if env.Counters.Views++; l.source != nil && l.source.Clock().RunsLow() {
		env.Counters.Rollovers++
	}
	l.hasEntered = true

	if l.term != nil && view.Term != nil && view.Term.ID == l.term.ID() {
		l.view = view
		l.term.Update(m.now.Mono, l.termView())
		m.engine.Settle(m.now.Mono)
		return
	}
	formerTerm := l.term
	l.leaveView()
	switch l.view = view; {
	case !view.UsesTerms():
		l.run = handover.New(m.now.Mono, m.runConfig(env, self))
		l.source = l.run
	case view.Term != nil:
		l.term = term.New(m.now.Mono, m.termConfig(env, self), l.termView(), formerTerm)
		l.source = l.term
	}
	m.followCoordinator()
	m.engine.Attach(m.now.Mono, l.source)
}

func (m *Member) runConfig(env grant.Environment, self int) handover.Config {
	l, view := &m.locks, m.locks.view
	peers, incarnations := make([]election.Peer, len(view.Members)), make([]uint64, len(view.Members))
	l.positions = make(map[address.Key]int, len(peers))
	for i, member := range view.Members {
		peers[i], incarnations[i] = election.Peer{Addr: member.Addr, Priority: member.Priority}, member.ID()
		if i != self {
			l.positions[address.New(member.Addr).Key()] = i
		}
	}
	return handover.Config{
		Environment: env, Algorithm: m.config.Settings.Algorithm, Election: m.config.Settings.Election,
		Epoch: view.Epoch, ViewID: view.ID, Members: peers, Self: self, Watches: view.Level() >= membership.TermsLevel,
		Transmit: func(to int, packet grant.Packet) { m.sendLocks(peers[to].Addr, incarnations[to], packet) },
	}
}

func (m *Member) termConfig(env grant.Environment, self int) term.Config {
	view := m.locks.view
	previous := view.Term.Previous
	return term.Config{
		Environment: env, ID: view.Term.ID, Self: view.Members[self].ID(), Coordinator: incarnationOf(view.Term.Coordinator),
		Previous: term.Previous{
			ID: previous.ID, Coordinator: incarnationOf(previous.Coordinator), Deputy: incarnationOf(previous.Deputy),
		},
		Transmit: func(to uint64, packet grant.Packet) {
			if addr, ok := m.locks.addrs[to]; ok {
				m.sendLocks(addr, to, packet)
			}
		},
	}
}

// termView describes the entered view to a term, and notes the members' addresses.
func (l *locks) termView() term.View {
	view := term.View{Epoch: l.view.Epoch, Members: make([]uint64, len(l.view.Members))}
	l.addrs = make(map[uint64]string, len(view.Members))
	for i, member := range l.view.Members {
		view.Members[i] = member.ID()
		l.addrs[view.Members[i]] = member.Addr
	}
	return view
}

// incarnationOf returns zero for the empty key, which stands for nobody.
func incarnationOf(key string) uint64 {
	if key == "" {
		return 0
	}
	return wire.Incarnation(key)
}

func (m *Member) sendLocks(addr string, incarnation uint64, packet grant.Packet) {
	m.locks.writer.Reset()
	packet.Encode(m.locks.writer)
	m.sendTo(addr, incarnation, wire.Locks, m.locks.writer.Record())
}

// receiveLocks gives a packet to the source that it belongs to. One that this member cannot place may show that there
// is a newer view.
func (m *Member) receiveLocks(from string, to uint64, body []byte) (err error) {
	l := &m.locks
	l.reader.Reset(body)
	packet := grant.DecodePacket(l.reader)
	if err := l.reader.Err(); err != nil {
		return err
	}
	switch isCurrent := l.source != nil && packet.SourceID == l.source.ID(); {
	case isCurrent && l.term != nil && l.term.Knows(packet.From):
		err = l.term.Receive(m.now.Mono, packet)
	case isCurrent && l.run != nil:
		if position, ok := l.positions[address.New(from).Key()]; ok {
			err = l.run.Receive(m.now.Mono, position, packet)
		}
	default:
		m.keepEarly(earlyPacket{from: from, to: to, body: body}, packet.Epoch)
		return nil
	}
	m.engine.Settle(m.now.Mono)
	return err
}

func (m *Member) keepEarly(p earlyPacket, epoch uint64) {
	if view := m.membership.View(); view != nil && epoch < view.Epoch || m.phase >= leaving {
		return
	}
	if l := &m.locks; len(l.early) < maxEarlyPackets && len(p.body) <= maxEarlyBytes {
		p.body = bytes.Clone(p.body)
		l.early = append(l.early, p)
	}
	m.membership.Hint(m.now, epoch)
}

func (m *Member) replayEarly() {
	early := m.locks.early
	m.locks.early, m.locks.hasEntered = nil, false
	for _, p := range early {
		if m.isRecipient(p.to) {
			m.logRefusal(p.from, m.receiveLocks(p.from, p.to, p.body))
		}
	}
}

// silence returns for how long the member at a position in the view has owed this one an acknowledgement.
func (l *locks) silence(now time.Duration, position int) time.Duration {
	switch {
	case l.run != nil:
		return l.run.Link().Silence(now, position)
	case l.term != nil:
		return l.term.Silence(now, l.view.Members[position].ID())
	}
	return 0
}

// coordinator returns the coordinator's address, or "" if there is none.
func (l *locks) coordinator() string {
	if l.term != nil {
		return l.addrs[incarnationOf(l.view.Term.Coordinator)]
	}
	if l.run != nil {
		if position, ok := l.run.Coordinator(); ok {
			return l.view.Members[position].Addr
		}
	}
	return ""
}
