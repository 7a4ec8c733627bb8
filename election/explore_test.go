package election

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// A world is a group with what may still happen to it. Messages arrive in any order, which includes every FIFO one.
type world struct {
	*group
	budget
	trace []string
}

// A budget is how often each kind of event may still happen, at any peer and any moment.
type budget struct{ starts, crashes, returns, losses, repeats int }

func (g *group) key() string {
	var key []byte
	for _, m := range g.machines {
		if m == nil {
			key = append(key, 'x')
			continue
		}
		key = append(key, byte(m.favourite), byte(m.early), byte(m.phase))
		for _, flag := range append([]bool{m.elected}, m.down...) {
			key = append(key, map[bool]byte{true: 1}[flag])
		}
	}
	for _, p := range slices.SortedFunc(slices.Values(g.inFlight), comparePackets) {
		key = append(append(key, byte(p.from), byte(p.to), byte(len(p.msg))), p.msg...)
	}
	return string(key)
}

func comparePackets(p, q packet) int {
	return cmp.Or(p.from-q.from, p.to-q.to, bytes.Compare(p.msg, q.msg))
}

func (w world) clone() world {
	g := &group{algorithm: w.algorithm, peers: w.peers, inFlight: slices.Clone(w.inFlight)}
	for i, m := range w.machines {
		if m != nil {
			copied := *m
			copied.down, copied.transmit = slices.Clone(m.down), g.sender(i)
			m = &copied
		}
		g.machines = append(g.machines, m)
	}
	w.group = g
	return w
}

type explorer struct {
	t      *testing.T
	faulty bool // so that the driver may have to repeat Start
	seen   map[string]bool
	atRest int
}

func (e *explorer) visit(w world) {
	key := w.key() + string([]byte{byte(w.starts), byte(w.crashes), byte(w.returns), byte(w.losses), byte(w.repeats)})
	if e.seen[key] {
		return
	}
	e.seen[key] = true
	if len(w.trace) > 100 {
		e.fail(w, "the messages never stop")
	}
	e.checkAlways(w)

	step := func(event string, change func(next *world)) {
		next := w.clone()
		next.trace = append(slices.Clip(w.trace), event)
		change(&next)
		e.visit(next)
	}
	pending := e.deliveries(w, step) + e.notices(w, step)
	e.peerEvents(w, step)
	if pending == 0 && (e.faulty || w.starts == 0) {
		e.atRest++
		e.checkAtRest(w.clone())
	}
}

type stepper func(event string, change func(next *world))

func (e *explorer) deliveries(w world, step stepper) int {
	for i, p := range w.inFlight {
		name := fmt.Sprintf("%d->%d %x", p.from, p.to, p.msg)
		remove := func(next *world) { next.inFlight = slices.Delete(next.inFlight, i, i+1) }
		step("deliver "+name, func(next *world) { remove(next); e.deliver(*next, p) })
		if w.losses > 0 {
			step("lose "+name, func(next *world) { next.losses--; remove(next) })
		}
		if w.repeats > 0 {
			step("repeat "+name, func(next *world) { next.repeats--; e.deliver(*next, p) })
		}
	}
	return len(w.inFlight)
}

// notices has each peer learn of a crash or a return in its own time.
func (e *explorer) notices(w world, step stepper) (count int) {
	for i, m := range w.machines {
		for peer, other := range w.machines {
			if crashed := other == nil; m != nil && m.down[peer] != crashed {
				count++
				step(fmt.Sprint(i, " notices ", peer), func(next *world) { next.machines[i].SetDown(peer, crashed) })
			}
		}
	}
	return count
}

func (e *explorer) peerEvents(w world, step stepper) {
	for i, m := range w.machines {
		if m != nil && w.starts > 0 {
			step(fmt.Sprint("start ", i), func(next *world) { next.starts--; next.machines[i].Start() })
		}
		if m != nil && w.crashes > 0 {
			step(fmt.Sprint("crash ", i), func(next *world) { next.crashes--; next.machines[i] = nil })
		}
		if m == nil && w.returns > 0 {
			step(fmt.Sprint("return ", i), func(next *world) { next.returns--; next.boot(i) })
		}
	}
}

func (e *explorer) deliver(w world, p packet) {
	if err := w.deliver(p); err != nil {
		e.fail(w, err.Error())
	}
}

// best finds the winner by priority alone, without the machine's help.
func (w world) best(isUp func(peer int) bool) int {
	best := nobody
	for i, peer := range w.peers {
		if isUp(i) && (best == nobody || peer.Priority > w.peers[best].Priority) {
			best = i
		}
	}
	return best
}

func (e *explorer) checkAlways(w world) {
	for i, m := range w.machines {
		if m == nil {
			continue
		}
		if got, ok := m.Coordinator(); ok && got != w.best(func(peer int) bool { return !m.down[peer] }) {
			e.fail(w, fmt.Sprintf("%d follows %d, which is not the highest that it knows to be up", i, got))
		}
	}
}

// checkAtRest wants agreement: at once if nothing failed, and otherwise when each peer without a coordinator has
// started once more.
func (e *explorer) checkAtRest(w world) {
	want := w.best(func(peer int) bool { return w.machines[peer] != nil })
	for i, m := range w.machines {
		if m == nil {
			continue
		}
		if _, ok := m.Coordinator(); !ok && e.faulty {
			for m.Start(); len(w.inFlight) > 0; {
				e.deliver(w, w.takeOldest())
			}
		}
		if got, ok := m.Coordinator(); !ok || got != want {
			e.fail(w, fmt.Sprintf("at rest %d follows %d, not %d", i, got, want))
		}
		if !e.faulty && (m.phase != idle || m.early != nobody) {
			e.fail(w, fmt.Sprintf("at rest %d is still electing", i))
		}
	}
}

func (e *explorer) fail(w world, problem string) {
	e.t.Fatalf("%s; the peers are %v, and the events %q", problem, w.peers, w.trace)
}

func TestEveryInterleavingElectsTheHighest(t *testing.T) {
	// Up to rotation, these are all the rings of three.
	rising, falling := numbered(3), []Peer{{"3", 3}, {"2", 2}, {"1", 1}}
	more := testflag.Size(0, 1)
	for _, c := range []struct {
		name   string
		peers  []Peer
		budget budget
	}{
		{"3 peers", rising, budget{starts: 3}},
		{"3 peers in falling order", falling, budget{starts: 3}},
		{"4 peers", numbered(4), budget{starts: 1 + more}},
		{"3 peers and a repeat", rising, budget{starts: 1 + more, repeats: 1}},
		{"3 peers and losses", rising, budget{starts: 2, losses: 2}},
		{"3 peers and two crashes", falling, budget{starts: 1 + more, crashes: 2}},
		{"3 peers, a crash and a return", rising, budget{starts: 1 + more, crashes: 1, returns: 1}},
	} {
		if testing.Short() {
			c.budget.starts = 1
		}
		t.Run(c.name, func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, algorithm Algorithm) {
				e := explorer{t: t, faulty: c.budget.crashes+c.budget.losses > 0, seen: make(map[string]bool)}
				e.visit(world{group: newGroup(algorithm, c.peers), budget: c.budget})
				require.Positive(t, e.atRest)
				t.Logf("%d states", len(e.seen))
			})
		})
	}
}
