package raftstore

import (
	"iter"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// model_test.go explores the rules. This file runs the real voters through a founding and a shrink, and strikes them with
// every fault between every two events. Under -long, every second fault follows within three events.

// A mishap strikes one of three voters after a number of events.
type mishap struct {
	after, voter int
	kind         string
}

var mishapKinds = []string{"restarts", "stops", "retires", "is delayed"}

// A groupWatch checks that no group has a leader if an older one has had a quorum since its founding.
type groupWatch struct {
	*world
	groups     []uint64 // oldest first
	led        map[uint64]bool
	overlapped map[uint64]bool
}

func (g *groupWatch) check(*member) {
	var replicas []*replica
	for _, m := range g.members {
		if m.Node != nil && m.voter.replica != nil {
			replicas = append(replicas, m.voter.replica)
		}
	}
	for _, r := range replicas {
		if !slices.Contains(g.groups, r.group) {
			g.groups = append(g.groups, r.group)
		}
		g.led[r.group] = g.led[r.group] || r.leading()
	}
	for _, r := range replicas {
		isLive := func(e rosterEntry) bool {
			return slices.ContainsFunc(replicas, func(other *replica) bool { return other.id == e.id && other.group == r.group })
		}
		if g.led[r.group] && r.state.hasQuorum(isLive) {
			for _, later := range g.groups[slices.Index(g.groups, r.group)+1:] {
				g.overlapped[later] = true
			}
		}
		if g.led[r.group] && g.overlapped[r.group] {
			g.t.Fatal("a group has a leader, though an older one has had a quorum since its founding")
		}
	}
}

// playMishaps begins a scene, strikes it, and then has every voter run. It returns the world, which then has one group.
func playMishaps(t *testing.T, begin func(*world), mishaps ...mishap) *world {
	w := newWorld(t, 1, 3, 0)
	w.afterEvent = (&groupWatch{world: w, led: map[uint64]bool{}, overlapped: map[uint64]bool{}}).check
	begin(w)
	var delayed [3]bool
	held := w.withhold(func(p *packet, _ *message) bool { return delayed[p.from] || delayed[p.to] })
	for _, m := range mishaps {
		events := -1
		w.runUntil(lease/10, func() bool { events++; return events == m.after })
		switch m.kind {
		case "restarts":
			w.start(m.voter)
		case "stops":
			w.stop(m.voter)
		case "retires":
			if w.members[m.voter].Node != nil {
				w.retire(m.voter)
			}
		default:
			delayed[m.voter] = true
		}
	}
	w.run(20 * roundTrip)
	for i, m := range w.members {
		if m.Node == nil || m.voter.stopping {
			w.start(i)
		}
	}
	w.run(10 * roundTrip)
	w.route = nil
	for _, p := range *held {
		w.deliver(p)
	}
	isOneGroup := func() bool {
		return w.allVoting() && w.leader() >= 0 && !slices.ContainsFunc(w.members, func(m *member) bool {
			return m.voter.replica.leader != w.members[w.leader()].voter.id
		})
	}
	require.True(t, w.runUntil(4*lease, isOneGroup), "%+v", mishaps)
	require.Zero(t, w.counters().Panics, "%+v", mishaps)
	return w
}

func TestEveryFaultAtEveryStepOfAFoundingOrAShrinkLeavesOneWorkingGroup(t *testing.T) {
	shrink := func(leaver int) func(*world) {
		return func(w *world) {
			w.startAll()
			w.await(lease, "all to vote", w.allVoting)
			w.stopCleanly(2)
			w.retire(leaver)
		}
	}
	grow := func(w *world) {
		shrink(1)(w)
		w.await(lease, "retirement", w.members[1].Retired)
		w.start(1)
		w.start(2)
	}
	for name, begin := range map[string]func(*world){
		"founding": (*world).startAll, "the leader leaves": shrink(0), "a follower leaves": shrink(1), "growing": grow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			events, runs, foundedAnew := eventsOf(t, begin), 0, uint64(0)
			for first := range everyMishap(events) {
				runs, foundedAnew = runs+1, foundedAnew+playMishaps(t, begin, first).counters().FoundedAnew
				for second := range everyMishap(effort(0, 0, 3)) {
					runs, foundedAnew = runs+1, foundedAnew+playMishaps(t, begin, first, second).counters().FoundedAnew
				}
			}
			t.Logf("%d events, %d runs", events, runs)
			require.Positive(t, foundedAnew, "no fault came at a bad time")
		})
	}
}

// eventsOf returns how many events a scene takes when nothing strikes it.
func eventsOf(t *testing.T, begin func(*world)) (events int) {
	w := newWorld(t, 1, 3, 0)
	begin(w)
	w.runUntil(20*roundTrip, func() bool { events++; return false })
	return events
}

func everyMishap(events int) iter.Seq[mishap] {
	return func(yield func(mishap) bool) {
		for i := 0; i < events*3*len(mishapKinds); i += effort(7, 1, 1) {
			if !yield(mishap{after: i / (3 * len(mishapKinds)), voter: i % 3, kind: mishapKinds[i/3%len(mishapKinds)]}) {
				return
			}
		}
	}
}
