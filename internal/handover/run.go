// Package handover runs any of the four algorithms for the length of one view, and carries holds and waiters from one
// such run to the next. It is the recovery from every failure, which is why the algorithms need none.
//
// Each view starts its algorithm from scratch, so the algorithm knows nothing of who held or waited before. The
// hand-over is a second, short-lived queue for each name, ahead of the algorithm's:
//
//  1. The view's first member, the gatherer, asks for reports.
//  2. Each member reports a claim for every name that it holds or awaits (report.go).
//  3. With all reports in, the gatherer publishes the claims, holders first and then waiters by seniority, and opens
//     the view (gatherer.go). Nothing is granted at a member before that has reached it.
//  4. A waiter's claim is granted once no claim ahead of it conflicts. The algorithm's grant is passed on once no
//     claim at all conflicts (claims.go).
//  5. A member ends a claim by telling the gatherer, who tells everybody. That also carries the Lamport time from
//     each holder to the next.
//
// Steps 2 and 3 take a message for each name, so they go in bounded steps, and wait for room on the link.
//
// Package term begins with the same reports, for a run that outlives its view.
package handover

import (
	"iter"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/link"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/probe"
	"github.com/godmutex/go-dmutex/internal/watch"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Config describes one member's place in one view. Members are known by their position in the view.
type Config struct {
	grant.Environment
	Algorithm catalog.Algorithm
	Election  election.Algorithm

	Epoch   uint64 // above that of every earlier view
	ViewID  uint64 // random, so that telling views apart does not depend on the wall clock behind Epoch
	Members []election.Peer
	Self    int
	Watches bool // all the members understand them

	// Transmit sends a packet to a member, or loses it. It does not keep the packet.
	Transmit func(to int, packet grant.Packet)
}

// A Run is one member's part in one view. It is a grant.Source, and is passive.
type Run struct {
	*probe.Probes
	*watch.Watches
	config Config
	now    time.Duration
	clock  grant.Clock
	link   *link.Link

	election  *election.Machine   // nil unless the algorithm has a coordinator
	algorithm algorithm.Algorithm // nil until the election is over

	reportAsked bool
	report      Report
	gatherer    *gatherer // nil at all other members
	open        bool

	claimed  names.Table[*claimedName]
	toReview list.List[*claimedName] // those where this member waits, and may be served once the view is open

	suspected map[int]bool // members whose present silence the others have been told of

	writer   *wire.Writer
	reader   *wire.Reader
	intern   func([]byte) string
	received algorithm.Message
}

// New starts the run of a view.
func New(now time.Duration, config Config) *Run {
	r := &Run{
		config: config, now: now, suspected: map[int]bool{},
		writer: wire.NewWriter(), reader: wire.NewReader(nil), intern: config.Host.Intern,
	}
	r.clock.Advance(config.Epoch)
	r.link = config.NewLink((*linkHost)(r), config.Self)
	r.Probes = probe.New(config.Environment, (*probeHost)(r), r.link, config.Self)
	r.Watches = watch.New(config.Environment, (*probeHost)(r), r.link)
	if config.Algorithm.HasCoordinator() {
		r.startElection()
	} else {
		r.startAlgorithm(0)
	}
	if config.Self == gathererPosition {
		r.gatherer = newGatherer(r)
	}
	return r
}

// startElection elects the view's coordinator. Nobody in a view is down, so exactly one member wins.
func (r *Run) startElection() {
	peers, self := r.config.Members, r.config.Self
	r.election = election.NewMachine(r.config.Election, peers, self, func(to int, body []byte) {
		r.send(to, &message{topic: wire.TopicElection, body: body})
	})
	// One starter is enough, and the likely winner is the cheapest: Bully takes N² messages from the bottom.
	if !slices.ContainsFunc(peers, func(p election.Peer) bool { return p.Outranks(peers[self]) }) {
		r.election.Start()
	}
	r.maybeFinishElection()
}

func (r *Run) maybeFinishElection() {
	if coordinator, ok := r.election.Coordinator(); ok && r.algorithm == nil {
		r.startAlgorithm(coordinator)
	}
}

func (r *Run) startAlgorithm(coordinator int) {
	c := &r.config
	r.algorithm = c.Algorithm.New((*algorithmHost)(r), algorithm.Member(c.Self), algorithm.Member(coordinator), len(c.Members))
}

// Coordinator returns the position of the view's coordinator, if it has one.
func (r *Run) Coordinator() (position int, ok bool) {
	if r.election == nil {
		return 0, false
	}
	return r.election.Coordinator()
}

// Open implements grant.Source.
func (r *Run) Open() bool { return r.open }

// Complete reports whether the view is open. At the gatherer it reports whether it is open at every member, so that no
// newcomer is admitted before each has had the chance to grant something.
func (r *Run) Complete() bool { return r.open && (r.gatherer == nil || r.gatherer.openEverywhere()) }

// HasRoom implements grant.Source.
func (r *Run) HasRoom() bool {
	if !r.open {
		return false
	}
	for _, member := range r.link.Congested() {
		if r.algorithm.Needs(algorithm.Member(member)) {
			return false
		}
	}
	return true
}

// Step implements grant.Source.
func (r *Run) Step() bool {
	return r.link.DeliverOwn() || r.continueReport() || r.gatherer != nil && r.gatherer.continuePublishing() ||
		r.reviewWaiting() || r.Probes.Step() || r.Watches.Step()
}

// StepInBackground implements grant.Source. A run's only passes are those of the hand-over, which everybody waits for.
func (r *Run) StepInBackground() bool { return false }

// CanWatch implements grant.Source.
func (r *Run) CanWatch() bool { return r.config.Watches }

// IsObserved implements grant.Source.
func (r *Run) IsObserved(name string) bool { return r.IsProbed(name) || r.IsWatched(name) }

// UseChanged implements grant.Source.
func (r *Run) UseChanged(name string) {
	r.Probes.UseChanged(name)
	r.Watches.Changed(name)
}

// Clock implements grant.Source.
func (r *Run) Clock() *grant.Clock { return &r.clock }

// Link returns the run's link, whose flushes are the caller's to drive.
func (r *Run) Link() *link.Link { return r.link }

// Deadline returns a time no later than when Tick is next needed.
func (r *Run) Deadline() time.Duration { return r.link.Deadline() }

// Tick does what has fallen due.
func (r *Run) Tick(now time.Duration) {
	r.now = now
	r.link.Tick(now)
}

// Idle reports whether the run remembers nothing about any name.
func (r *Run) Idle() bool {
	return r.claimed.Len() == 0 && r.Probes.Idle() && r.Watches.Idle() && (r.algorithm == nil || r.algorithm.Idle())
}

// A probeHost is a Run as its probes and watches see it. Nobody knows who has a name, so each goes to every member.
type probeHost Run

func (h *probeHost) Targets(string, algorithm.Mode) iter.Seq[int] {
	return func(yield func(int) bool) {
		for member := 0; member < len(h.config.Members) && yield(member); {
			member++
		}
	}
}

func (h *probeHost) Forwards(int) bool  { return false }
func (h *probeHost) IsMember(int) bool  { return true }
func (h *probeHost) KnowsTargets() bool { return true }

// Confirm implements watch.Host. Every member is a target, and one that has entered a later view does not answer.
func (h *probeHost) Confirm() uint64 { return 0 }

// Confirmed implements watch.Host.
func (h *probeHost) Confirmed() uint64 { return 0 }
