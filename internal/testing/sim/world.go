package sim

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

const never = time.Duration(math.MaxInt64)

// A setup describes a group and the machines under it.
type setup struct {
	member.Settings
	size      int // machines, besides those of clients
	voters    int // at first, the first machines; zero for an outside store
	witnesses int // the last of the voters
	founders  int

	clients          int // machines, which come last
	access           access
	clientsTakeLease bool // from the group

	level       int // at which new machines run their processes
	topPriority int // each process has a random Priority up to this

	latency    time.Duration // of a packet, and of each leg of a store call
	jitter     time.Duration // added to that, at most
	inOrder    bool          // a process that wakes reads its packets as they came, and not shuffled
	bandwidth  int           // bytes a second on each route; zero for no limit
	flushDelay time.Duration // for how long lock messages may wait to share a packet
	stepDelay  time.Duration // the most time between two steps of a pass
	drift      bool          // clock rates differ
}

// A world is one group, with its network and store. All its times are true ones, which no member can read.
type world struct {
	setup
	now      time.Duration
	agenda   agenda
	rand     *rand.Rand
	trace    io.Writer // nil unless somebody reads it
	machines []*machine
	byAddr   map[string]*machine
	network  network
	store    outsideStore
	judge    judge

	deployment *deployment // of new machines

	processes []*process // all that ever ran
	requests  int
}

// A machine is an address and a wall clock, which outlive the processes that run there.
type machine struct {
	index      int
	addr       string
	wallOffset time.Duration
	level      int      // of the next process to start here
	unplugged  bool     // it does not even refuse connections
	process    *process // the latest; nil before the first
	getsStrays bool     // packets for another machine have been sent here

	witness     bool
	client      bool
	deployment  *deployment // of the next process to start here
	switchedOff bool        // by the operator, so a trial starts no process here
}

func (m *machine) runs() bool { return m.process != nil && !m.process.dead }

// A violation is the panic with which a run ends when a check fails.
type violation string

func newWorld(s setup, seed uint64, trace io.Writer) *world {
	w := &world{setup: s, rand: rand.New(rand.NewPCG(seed, 1)), trace: trace, byAddr: map[string]*machine{}}
	w.network = network{
		world: w, cuts: map[route]bool{}, detours: map[route]*machine{},
		busyUntil: map[route]time.Duration{}, refusedAt: map[route]time.Duration{},
	}
	w.store = outsideStore{world: w, outages: map[*machine]outage{}, blind: map[*machine]bool{}}
	w.judge = judge{world: w, locks: map[string]*ledger{}, calmSince: never, seen: map[string]uint64{}}
	for i := range s.size {
		w.addMachine().witness = i < s.voters && i >= s.voters-s.witnesses
	}
	for range s.clients {
		w.addClient()
	}
	w.deploy(deployment{voters: slices.Clone(w.machines[:s.voters])})
	return w
}

func (w *world) addMachine() *machine {
	m := &machine{index: len(w.machines), addr: fmt.Sprintf("m%04d", len(w.machines)), level: w.level, deployment: w.deployment}
	w.machines, w.byAddr[m.addr] = append(w.machines, m), m
	return m
}

func (w *world) after(d time.Duration, f func()) { w.agenda.add(w.now+d, eventFunc(f)) }

// maxEventsAtOnce is far more than any group does in one instant, unless a member spins.
const maxEventsAtOnce = 5_000_000

// runUntil runs until the condition holds, for at most limit, and reports whether it came to hold.
func (w *world) runUntil(limit time.Duration, condition func() bool) bool {
	end, atOnce := w.now+limit, 0
	for !condition() {
		next, ok := w.agenda.take(end)
		if !ok {
			w.now = end
			return false
		}
		if atOnce++; next.at > w.now {
			w.now, atOnce = next.at, 0
		} else if atOnce > maxEventsAtOnce {
			w.failf("Liveness: time stands still")
		}
		next.event.happen()
	}
	return true
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// poll is runUntil for a condition that is too costly to test after every event.
func (w *world) poll(limit time.Duration, condition func() bool) bool {
	for end := w.now + limit; !condition(); w.run(w.Lease / 50) {
		if w.now >= end {
			return false
		}
	}
	return true
}

func (w *world) leases(n float64) time.Duration { return time.Duration(n * float64(w.Lease)) }

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

// upTo returns a random duration below limit.
func (w *world) upTo(limit time.Duration) time.Duration {
	if limit <= 0 {
		return 0
	}
	return time.Duration(w.rand.Int64N(int64(limit)))
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (w *world) hop() time.Duration { return w.latency + w.upTo(w.jitter) }

// live returns the processes that have neither crashed nor stopped.
func (w *world) live() (live []*process) {
	for _, m := range w.machines {
		if m.runs() {
			live = append(live, m.process)
		}
	}
	return live
}

// lockers returns the live processes that are not witnesses.
func (w *world) lockers() []*process { return slices.DeleteFunc(w.live(), (*process).isWitness) }

// settled reports whether every live process has joined and serves, and the view has just those that lock. If the view
// uses terms, it must also name a deputy. A client need only be in the view's term.
func (w *world) settled() bool {
	lockers, servers := w.lockers(), w.servers()
	for _, p := range w.live() {
		if p.paused || p.closing || !p.member.Joined() || !p.serving() {
			return false
		}
		switch {
		case p.isWitness():
		case p.client:
			if len(servers) == 0 || p.term().ID == 0 || p.term().ID != servers[0].term().ID {
				return false
			}
		case p.epoch != servers[0].epoch || len(p.member.View().Members) != len(lockers):
			return false
		}
	}
	return len(servers) < 2 || !servers[0].member.View().UsesTerms() || servers[0].term().Deputy != ""
}

// heal ends every fault of the network and the store.
func (w *world) heal() {
	w.logf("all is healed")
	w.network.packetFaults = packetFaults{}
	clear(w.network.cuts)
	clear(w.network.detours)
	w.store.callFaults = callFaults{}
	clear(w.store.outages)
	clear(w.store.blind)
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%10.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) {
	w.logf("VIOLATION "+format, args...)
	panic(violation(fmt.Sprintf("at %v: %s", w.now, fmt.Sprintf(format, args...))))
}
