package term

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/handover"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/probe"
	"github.com/godmutex/go-dmutex/internal/watch"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// The link and the algorithm know members by small numbers, which mean nothing to any other member. The coordinator
// gives out the numbers from otherNumber upwards. Any other member knows only the coordinator and itself.
const (
	coordinatorNumber = 0
	otherNumber       = 1
)

// Config describes one member's place in one term. Members are known by their incarnations.
type Config struct {
	grant.Environment
	ID                uint64
	Self, Coordinator uint64
	Previous          Previous

	// Transmit sends a packet to a member, or loses it. It does not keep the packet.
	Transmit func(to uint64, packet grant.Packet)
}

// Previous describes the term before, as its last view had it. It is zero if there was none.
type Previous struct{ ID, Coordinator, Deputy uint64 }

// A View is what a term needs to know of one of its views.
type View struct {
	Epoch   uint64
	Members []uint64
}

// A Term is one member's part in one term. It is a grant.Source, and is passive.
type Term struct {
	*probe.Probes
	*watch.Watches
	config Config
	self   int
	now    time.Duration
	clock  grant.Clock
	link   *link.Link

	requester *central.Algorithm // makes this member's requests
	lastStamp uint64             // tells those requests apart
	adopting  bool               // the request being made is a claim, which the report carries instead
	report    handover.Report
	open      bool
	ranLow    bool // the clock did, at the last step

	coordinator *coordinator // nil at all other members
	notes       *notes       // nil unless the coordinator has given this member its names
	standIn     standIn

	writer   *wire.Writer
	reader   *wire.Reader
	intern   func([]byte) string
	received algorithm.Message
}

// New enters a term in the given view. If this member comes straight from another term, that is former, and must not be
// used again.
func New(now time.Duration, config Config, view View, former *Term) *Term {
	t := &Term{
		config: config, self: otherNumber, now: now,
		writer: wire.NewWriter(), reader: wire.NewReader(nil), intern: config.Host.Intern,
	}
	config.Counters.Terms++
	if config.Self == config.Coordinator {
		t.self = coordinatorNumber
	}
	t.clock.Advance(view.Epoch)
	t.link = config.NewLink((*linkHost)(t), t.self)
	t.Probes = probe.New(config.Environment, (*probeHost)(t), t.link, t.self)
	t.Watches = watch.New(config.Environment, (*probeHost)(t), t.link)
	t.requester = central.New((*requesterHost)(t), coordinatorNumber)
	t.standIn.inherit(config, former)
	if t.self == coordinatorNumber {
		t.coordinator = newCoordinator(t, view)
	}
	return t
}

// Update moves to a later view of the same term.
func (t *Term) Update(now time.Duration, view View) {
	t.now = now
	t.clock.Advance(view.Epoch)
	if t.coordinator != nil {
		t.coordinator.update(view)
	}
}

// ID returns what the term's packets have as their SourceID.
func (t *Term) ID() uint64 { return t.config.ID }

// Open implements grant.Source.
func (t *Term) Open() bool { return t.open }

// Complete reports whether the term is open. A newcomer interrupts nobody, so it need not be open at the others too.
func (t *Term) Complete() bool { return t.open }

// HasRoom implements grant.Source.
func (t *Term) HasRoom() bool {
	if t.coordinator != nil {
		return t.open && !t.coordinator.deputy.congested()
	}
	return t.open && len(t.link.Congested()) == 0
}

// Request implements grant.Source.
func (t *Term) Request(name string, mode algorithm.Mode) {
	t.lastStamp++
	t.requester.Request(name, mode, t.lastStamp)
}

// adopt makes a claim one of this member's requests. Its stamp is of no use for seniority under this algorithm, so the
// report carries the request's stamp in its place.
func (t *Term) adopt(c grant.Claim) grant.Claim {
	t.adopting = true
	t.Request(c.Name, c.Mode)
	t.adopting, c.Stamp = false, t.lastStamp
	return c
}

// Extend implements grant.Source. It has nothing to do, because the coordinator knows whether a claim is wanted.
func (t *Term) Extend(string) {}

// Release implements grant.Source.
func (t *Term) Release(name string) { t.requester.Release(name) }

// Step implements grant.Source.
func (t *Term) Step() bool {
	return t.link.DeliverOwn() || t.tellOfLowClock() ||
		!t.report.Done() && t.report.Continue(t.config.Environment, t.link, coordinatorNumber, t.adopt) ||
		t.continueStandingIn() || t.coordinator != nil && t.coordinator.step() || t.Probes.Step() || t.Watches.Step()
}

// StepInBackground implements grant.Source.
func (t *Term) StepInBackground() bool {
	return t.coordinator != nil && t.coordinator.stepInBackground()
}

// tellOfLowClock pings the coordinator when this member's tokens begin to run low, and reports whether it did. The
// packet carries the clock, so the coordinator asks for a new view. A client cannot write one itself, and may have used
// up its tokens on a cached name without sending anything.
func (t *Term) tellOfLowClock() bool {
	ranLow := t.ranLow
	if t.ranLow = t.clock.RunsLow(); !t.ranLow || ranLow {
		return false
	}
	t.send(coordinatorNumber, &message{topic: wire.TopicPing})
	return true
}

// CanWatch implements grant.Source. A term has only members of level 2.
func (t *Term) CanWatch() bool { return true }

// IsObserved implements grant.Source.
func (t *Term) IsObserved(name string) bool { return t.IsProbed(name) || t.IsWatched(name) }

// UseChanged implements grant.Source.
func (t *Term) UseChanged(name string) {
	t.Probes.UseChanged(name)
	t.Watches.Changed(name)
}

// Clock implements grant.Source.
func (t *Term) Clock() *grant.Clock { return &t.clock }

// Link returns the term's link, whose flushes are the caller's to drive.
func (t *Term) Link() *link.Link { return t.link }

// Deadline returns a time no later than when Tick is next needed.
func (t *Term) Deadline() time.Duration {
	if t.coordinator != nil {
		return min(t.link.Deadline(), t.coordinator.chaseAt)
	}
	return t.link.Deadline()
}

// Tick does what has fallen due.
func (t *Term) Tick(now time.Duration) {
	t.now = now
	t.link.Tick(now)
	if t.coordinator != nil && now >= t.coordinator.chaseAt {
		t.coordinator.chaseReports()
	}
}

// Broken reports whether only a new term can mend this one.
func (t *Term) Broken() bool {
	return t.link.Broken() || t.coordinator != nil && t.coordinator.numbersRunLow()
}

// Silence returns for how long a member has owed this one an acknowledgement.
func (t *Term) Silence(now time.Duration, incarnation uint64) time.Duration {
	if number, ok := t.numberOf(incarnation); ok {
		return t.link.Silence(now, number)
	}
	return 0
}

// Idle reports whether this member remembers nothing about any name.
func (t *Term) Idle() bool {
	return t.requester.Idle() && t.Probes.Idle() && t.Watches.Idle() && (t.notes == nil || t.notes.byName.Len() == 0) &&
		(t.coordinator == nil || t.coordinator.ledger.byName.Len() == 0 && t.coordinator.queues.Idle())
}

// A requesterHost is a Term as the algorithm that makes its requests sees it.
type requesterHost Term

func (h *requesterHost) Granted(name string)             { h.config.Host.Granted(name) }
func (h *requesterHost) Wanted(name string, wanted bool) { h.config.Host.Wanted(name, wanted) }

func (h *requesterHost) Send(to algorithm.Member, m algorithm.Message) {
	if !h.adopting {
		(*Term)(h).sendAlgorithm(int(to), &m)
	}
}
