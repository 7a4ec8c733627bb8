package lockscript

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/handover"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/term"
	"github.com/godmutex/go-dmutex/internal/timing"
)

const lease = timing.Lease(5 * time.Second)

// A group plays the parts of membership and of the network.
type group struct {
	t          *testing.T
	transcript strings.Builder
	quiet      bool
	now        time.Duration
	algorithm  catalog.Algorithm

	members   []*member
	requests  []request
	inquiries []inquiry
	inFlight  []flight

	epoch          uint64
	term, previous term.Previous // each as the next term would know it
}

type request struct {
	*engine.Request
	member *member
}

type inquiry struct {
	*engine.Inquiry
	member *member
}

type flight struct {
	from, to *member
	packet   grant.Packet
}

type source interface {
	grant.Source
	ID() uint64
	Link() *link.Link
	Deadline() time.Duration
	Tick(now time.Duration)
	Idle() bool
}

type member struct {
	group   *group
	name    string
	engine  *engine.Engine
	source  source
	term    *term.Term // the source, if it is one
	receive func(from *member, packet grant.Packet) error
	shown   map[stream]uint64 // how much of each stream to this member is in the transcript

	cut        bool
	missedView func() // the latest, which it reads when it is healed
}

type stream struct {
	from     *member
	sourceID uint64
}

func (g *group) member(name string) *member {
	if at := slices.IndexFunc(g.members, func(m *member) bool { return m.name == name }); at >= 0 {
		return g.members[at]
	}
	m := &member{group: g, name: name, shown: map[stream]uint64{}}
	m.engine, g.members = engine.New(engine.Config{Addr: name, ScoutPatience: 100 * time.Millisecond}, m), append(g.members, m)
	return m
}

// A member's incarnation is its letter.
func (m *member) incarnation() uint64 { return uint64(m.name[0]) }

func (m *member) environment() grant.Environment {
	env := m.engine.Environment()
	env.Lease = lease
	return env
}

func (m *member) transmit(to *member, packet grant.Packet) {
	if !m.cut && !to.cut {
		packet.Link.Messages = bytes.Clone(packet.Link.Messages)
		m.group.inFlight = append(m.group.inFlight, flight{from: m, to: to, packet: packet})
	}
}

func (m *member) heal() {
	if m.cut = false; m.missedView != nil {
		m.missedView()
		m.missedView = nil
	}
}

func (m *member) lapse() {
	m.source, m.term = nil, nil
	m.engine.Lapse(m.group.now, errors.New("the script ended the lease"))
}

func (g *group) enterView(names []string) {
	g.epoch++
	peers := make([]election.Peer, len(names))
	for i, name := range names {
		peers[i] = election.Peer{Addr: name, Priority: i}
	}
	for i, name := range names {
		m := g.member(name)
		run := handover.New(g.now, handover.Config{
			Environment: m.environment(), Algorithm: g.algorithm, Epoch: g.epoch, ViewID: g.epoch, Members: peers, Self: i,
			Watches:  true,
			Transmit: func(to int, packet grant.Packet) { m.transmit(g.member(names[to]), packet) },
		})
		m.source, m.term = run, nil
		m.receive = func(from *member, p grant.Packet) error { return run.Receive(g.now, slices.Index(names, from.name), p) }
		m.engine.Attach(g.now, run)
	}
}

func (g *group) enterTerm(names []string) {
	g.previous, g.term = g.term, term.Previous{ID: g.epoch + 1, Coordinator: g.member(names[len(names)-1]).incarnation()}
	g.changeMembers(names)
}

func (g *group) changeMembers(names []string) {
	g.epoch++
	view, current, previous := term.View{Epoch: g.epoch}, g.term, g.previous
	for _, name := range names {
		view.Members = append(view.Members, g.member(name).incarnation())
	}
	for _, name := range names {
		m := g.member(name)
		if m.missedView = func() { m.enterTermView(view, current, previous) }; !m.cut {
			m.heal()
		}
	}
}

func (m *member) enterTermView(view term.View, current, previous term.Previous) {
	g := m.group
	if m.term != nil && m.term.ID() == current.ID {
		m.term.Update(g.now, view)
		m.engine.Settle(g.now)
		return
	}
	m.term = term.New(g.now, term.Config{
		Environment: m.environment(), ID: current.ID, Self: m.incarnation(), Coordinator: current.Coordinator, Previous: previous,
		Transmit: func(to uint64, packet grant.Packet) { m.transmit(g.member(string(rune(to))), packet) },
	}, view, m.term)
	m.source = m.term
	m.receive = func(_ *member, p grant.Packet) error { return m.term.Receive(g.now, p) }
	m.engine.Attach(g.now, m.term)
}

func (g *group) appoint(deputy *member) {
	coordinator := g.member(string(rune(g.term.Coordinator)))
	g.term.Deputy = 0
	coordinator.term.AppointDeputy(deputy.incarnation())
	coordinator.engine.Settle(g.now)
	if g.settle(); coordinator.term.DeputyInformed() {
		g.term.Deputy = deputy.incarnation()
		g.logf("the view names %s as deputy", deputy.name)
	}
}

// settle delivers packets until there are none.
func (g *group) settle() {
	for {
		for _, m := range g.members {
			m.runTimers()
		}
		if len(g.inFlight) == 0 {
			return
		}
		f := g.inFlight[0]
		if g.inFlight = g.inFlight[1:]; f.to.source != nil && f.to.source.ID() == f.packet.SourceID {
			g.logPacket(f)
			require.NoError(g.t, f.to.receive(f.from, f.packet))
			f.to.engine.Settle(g.now)
		}
	}
}

func (m *member) runTimers() {
	now := m.group.now
	if m.source != nil && m.source.Deadline() <= now {
		m.source.Tick(now)
		m.engine.Settle(now)
	}
	for m.engine.Deadline() <= now {
		m.engine.Tick(now)
	}
	if m.source != nil {
		m.source.Link().Flush(now)
	}
}

func (g *group) wait(d time.Duration) {
	for end := g.now + d; g.now < end; g.settle() {
		g.now += time.Millisecond
	}
}

func (g *group) logf(format string, args ...any) {
	fmt.Fprintf(&g.transcript, indent+format+"\n", args...)
}

// Answered implements engine.Host. Of a token it shows the epoch, as the Lamport time changes with every packet.
func (m *member) Answered(r *engine.Request) {
	answer := map[engine.State]string{
		engine.Held: fmt.Sprintf("held, with a token of epoch %d", r.Token()>>26),
		engine.Busy: "busy", engine.NoLease: "refused for want of a lease", engine.Closed: "refused, as the member is closing",
	}[r.State()]
	if r.State() == engine.Held {
		if _, _, isSlot := names.ParseSlot(r.Names()[0]); isSlot {
			answer += fmt.Sprintf(", in slot %d", r.Slot())
		}
	}
	m.group.logf("%s: request %d is %s", m.name, r.Owner, answer)
}

// Lost implements engine.Host.
func (m *member) Lost(r *engine.Request, _ error) {
	m.group.logf("%s: request %d is lost", m.name, r.Owner)
}

// Revoked implements engine.Host.
func (m *member) Revoked(r *engine.Request, by string) {
	m.group.logf("%s: request %d is revoked by %s", m.name, r.Owner, cmp.Or(by, "its MaxHold"))
}

// Heard implements engine.Host.
func (m *member) Heard(q *engine.Inquiry) {
	var holders []string
	for _, h := range q.Holders() {
		holders = append(holders, h.Addr)
	}
	answer := map[engine.InquiryState]string{
		engine.Answered: fmt.Sprintf("hears of holders %v", holders), engine.InquiryNoLease: "has no lease", engine.InquiryClosed: "is closed",
	}[q.State()]
	if q.Revoked() {
		answer += ", and the hold is over"
	}
	m.group.logf("%s: inquiry %d %s", m.name, q.Owner, answer)
}
