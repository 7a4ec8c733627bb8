// Package probe finds out whether a lock is really in use, which is what a try needs to know and no algorithm tells.
//
// A probe stands at each member that it has reached, until the try that sent it ends. The member answers whenever it
// has something new to tell: a holder, a reader, or a writer that waits (standing.go). Which members a probe must reach
// is the Host's decision: within a view all of them, and within a term the coordinator, who passes it on to those that
// have the name (route.go).
package probe

import (
	"iter"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A Host decides where probes go.
type Host interface {
	// Targets yields the members that a probe must reach from here, each once. Its origin is skipped.
	Targets(name string, mode algorithm.Mode) iter.Seq[int]

	// Forwards reports whether probes from a member are to be passed on, rather than answered.
	Forwards(from int) bool

	// IsMember reports whether a member that a probe has reached is still in the group.
	IsMember(member int) bool
}

// An origin names a probe by the member that it came from and that member's number for it.
type origin struct {
	member int
	id     uint64
}

// Probes is one member's part in all probes. Members have the numbers that the link knows them by.
type Probes struct {
	env    grant.Environment
	host   Host
	link   *link.Link
	self   int
	writer *wire.Writer

	standingAt names.Table[*atName]
	standing   map[origin]*standing
	changed    list.List[*atName] // whose probes have yet to hear of a change

	routes     map[origin]*route
	bySerial   map[uint64]*route
	byName     names.Table[*routesOfName]
	byMember   map[int]*list.List[*route]
	lastSerial uint64
	rerouted   list.List[*routesOfName] // whose targets have changed
	heldBack   list.Walkable[*route]    // that have yet to reach a member whose link was congested
	retrying   *list.Walk[*route]
	blockers   []int // the congested members that heldBack waits for
	departed   []int // members whose routes have yet to be ended
}

// New returns the part of the member with the number self.
func New(env grant.Environment, host Host, l *link.Link, self int) *Probes {
	return &Probes{
		env: env, host: host, link: l, self: self, writer: wire.NewWriter(),
		standing: map[origin]*standing{},
		routes:   map[origin]*route{}, bySerial: map[uint64]*route{}, byMember: map[int]*list.List[*route]{},
	}
}

// StartProbe implements grant.Source. A probe that this member alone can answer costs no message.
func (p *Probes) StartProbe(id uint64, name string, mode algorithm.Mode) {
	if told := p.stand(origin{member: ownEngine, id: id}, name, mode); told != grant.FoundBusy {
		p.startRoute(origin{member: p.self, id: id}, name, mode)
	}
}

// EndProbe implements grant.Source.
func (p *Probes) EndProbe(id uint64) {
	p.dismiss(origin{member: ownEngine, id: id})
	p.endRoute(origin{member: p.self, id: id})
}

// Step does some of the work that many probes at once have left, and reports whether there was any.
func (p *Probes) Step() bool {
	if len(p.standing) == 0 && len(p.routes) == 0 && len(p.departed) == 0 {
		return false
	}
	return p.answerChanged() || p.endDeparted() || p.spreadRerouted() || p.retryHeldBack()
}

// Idle reports whether no probe is known here.
func (p *Probes) Idle() bool { return len(p.standing) == 0 && len(p.routes) == 0 }

// Receive handles a message of one of this package's topics, whose fields r is about to read.
func (p *Probes) Receive(from int, topic wire.Topic, r *wire.Reader, intern func([]byte) string) error {
	m := message{topic: topic}
	if m.decode(r, intern); r.Err() != nil {
		return r.Err()
	}
	sender := origin{member: from, id: m.id}
	switch {
	case topic == wire.TopicFinding:
		p.passBack(m.id, m.finding)
	case topic == wire.TopicProbe && p.host.Forwards(from):
		p.startRoute(sender, m.name, m.mode)
	case topic == wire.TopicProbe:
		p.stand(sender, m.name, m.mode)
	case p.host.Forwards(from):
		p.endRoute(sender)
	default:
		p.dismiss(sender)
	}
	return nil
}

func (p *Probes) send(to int, m message) {
	p.env.Budget.Spend()
	p.writer.Reset()
	m.encode(p.writer)
	p.link.Send(to, p.writer.Record())
}
