package sim

import (
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// A group is a world under a script. The judge watches it too, so a script asserts only what goes beyond Safety,
// Notice and Fencing.
type group struct {
	*world
	*require.Assertions
	t testing.TB
}

func outside(size int) setup          { return setup{size: size} }
func embedded(size, voters int) setup { return setup{size: size, voters: voters} }

// A protocol is an algorithm at a level.
type protocol struct {
	algorithm catalog.Algorithm
	level     int
}

func (p protocol) String() string { return fmt.Sprintf("%v at level %d", p.algorithm, p.level) }

func protocols() (all []protocol) {
	for level := membership.BaseLevel; level <= membership.TermsLevel; level++ {
		for _, algorithm := range algorithms {
			all = append(all, protocol{algorithm, level})
		}
	}
	return all
}

// eachProtocol runs a subtest for every algorithm at every level, or at the setup's level if it has one. With -short the
// test's name picks one of those.
func eachProtocol(t *testing.T, s setup, test func(*testing.T, setup)) {
	chosen := slices.DeleteFunc(protocols(), func(p protocol) bool { return s.level != 0 && p.level != s.level })
	if testing.Short() {
		chosen = chosen[crc32.ChecksumIEEE([]byte(t.Name()))%uint32(len(chosen)):][:1]
	}
	for _, p := range chosen {
		s.Algorithm, s.level = p.algorithm, p.level
		t.Run(p.String(), func(t *testing.T) { test(t, s) })
	}
}

// costlyLevel is the level in the setup of a test that takes long. Such a test runs at both levels only under -long.
func costlyLevel() int { return testflag.Size(membership.TermsLevel, 0) }

// script runs a story under each protocol, in a group that has settled.
func script(t *testing.T, s setup, story func(*group)) {
	sweep(t, s, 1, func(g *group, _ float64) { story(g) })
}

// sweep is script for a story that depends on timing. It runs it several times, with phases spread over [0, 1).
func sweep(t *testing.T, s setup, runs int, story func(g *group, phase float64)) {
	eachProtocol(t, s, func(t *testing.T, s setup) { playPhases(t, s, runs, story) })
}

// termsScript and termsSweep run a story only under the protocol that has terms.
func termsScript(t *testing.T, s setup, story func(*group)) {
	termsSweep(t, s, 1, func(g *group, _ float64) { story(g) })
}

func termsSweep(t *testing.T, s setup, runs int, story func(g *group, phase float64)) {
	s.Algorithm, s.level = catalog.Centralized, membership.TermsLevel
	playPhases(t, s, runs, func(g *group, phase float64) {
		g.run(g.leases(1.5)) // until no member counts as a newcomer
		story(g, phase)
	})
}

func playPhases(t *testing.T, s setup, runs int, story func(g *group, phase float64)) {
	if testing.Short() {
		runs = min(runs, 2)
	}
	for run := range runs {
		play(t, s, uint64(run), func(g *group) {
			g.assemble()
			story(g, float64(run)/float64(runs))
		})
	}
}

const usualLease = 5 * time.Second

// play runs a story in a world where no process has started.
func play(t testing.TB, s setup, seed uint64, story func(*group)) {
	if s.Lease == 0 {
		s.Lease = usualLease
	}
	if s.latency == 0 {
		s.latency, s.jitter = 250*time.Microsecond, 250*time.Microsecond
	}
	defer func() {
		switch v := recover().(type) {
		case nil:
		case violation:
			t.Fatalf("run %d %s", seed, v)
		default:
			panic(v)
		}
	}()
	g := &group{world: newWorld(s, seed, nil), Assertions: require.New(t), t: t}
	if *traceFlag {
		g.trace = os.Stdout
	}
	story(g)
}

func (g *group) assemble() {
	for _, m := range g.machines {
		g.start(m)
	}
	g.settle(3)
}

// settle waits for the group to come together, for at most so many leases.
func (g *group) settle(leases float64) {
	g.t.Helper()
	if !g.poll(g.leases(leases), g.settled) {
		g.t.Fatalf("the group has not settled in %v leases: %s", leases, g.obstacles())
	}
	g.run(4 * g.judge.reach())
}

// await waits for at most so many leases, and returns how many it took.
func (g *group) await(leases float64, condition func() bool) float64 {
	g.t.Helper()
	start := g.now
	if !g.runUntil(g.leases(leases), condition) {
		unfinished := g.judge.unfinished()
		g.t.Fatalf("waited in vain for %v leases until %v; unfinished: %.60v; %s",
			leases, g.now, unfinished[:min(len(unfinished), 12)], g.obstacles())
	}
	return float64(g.now-start) / float64(g.Lease)
}

// promptly is a time, in leases, that is enough for any exchange of messages and shorter than any timeout.
const promptly = 0.02

// at returns the process at a position in the view.
func (g *group) at(position int) *process {
	return g.byAddr[g.lockers()[0].member.View().Members[position].Addr].process
}

// coordinator returns the coordinator, or under the other algorithms the member that gathers the hand-over.
func (g *group) coordinator() *process {
	if addr := g.lockers()[0].member.Coordinator(); addr != "" {
		return g.byAddr[addr].process
	}
	return g.at(0)
}

func (g *group) usesTerms() bool { return g.lockers()[0].member.View().UsesTerms() }

// deputy returns the deputy of the term, or nil.
func (g *group) deputy() *process {
	return g.processWithKey(g.lockers()[0], g.lockers()[0].term().Deputy)
}

// ordinary returns a member that holds no office, and is none of the given ones.
func (g *group) ordinary(besides ...*process) *process {
	return g.running(append(g.officers(), besides...)...)[0]
}

// running returns the members that are neither stopped nor leaving, besides the given ones.
func (g *group) running(besides ...*process) []*process {
	return slices.DeleteFunc(g.lockers(), func(p *process) bool { return p.paused || p.closing || slices.Contains(besides, p) })
}

// besides returns a member that is none of the given ones.
func (g *group) besides(these ...*process) *process {
	return slices.DeleteFunc(g.lockers(), func(p *process) bool { return slices.Contains(these, p) })[0]
}

func (g *group) join(edits ...func(*member.Config)) *process {
	return g.start(g.addMachine(), edits...)
}

// take returns a request that was granted promptly.
func (g *group) take(p *process, name string, options engine.Options) *request {
	g.t.Helper()
	r := p.acquire(name, options)
	g.await(promptly, r.held)
	return r
}

func (g *group) hold(p *process, name string) *request {
	g.t.Helper()
	return g.take(p, name, engine.Options{})
}

// queue returns a request that has to wait, and that is known wherever it needs to be.
func (g *group) queue(p *process, name string, options engine.Options) *request {
	g.t.Helper()
	r := p.acquire(name, options)
	g.run(g.judge.reach())
	g.True(r.waiting(), "%v does not wait", r)
	return r
}

// handOn checks that a hold is still valid and keeps out a waiter, who is served promptly once it is released.
func (g *group) handOn(hold, waiter *request) {
	g.t.Helper()
	g.True(hold.held(), "%v is not held", hold)
	g.True(waiter.waiting(), "%v does not wait", waiter)
	hold.release()
	g.await(promptly, waiter.held)
}

// busy keeps every member contending for one name, and returns the workload for those that start later.
func (g *group) busy() *workload {
	load := &workload{names: []string{"busy"}, callers: 1, hold: g.Lease / 50, think: g.Lease / 50}
	for _, p := range g.live() {
		load.serve(p)
	}
	return load
}

// grantsWithin waits for the next few grants.
func (g *group) grantsWithin(leases float64) {
	g.t.Helper()
	target := g.judge.grants + 5
	g.await(leases, func() bool { return g.judge.grants >= target })
}

func (g *group) resignations() (by []string) {
	for _, p := range g.processes {
		if p.member.Counters().Membership.Resignations > 0 {
			by = append(by, p.addr)
		}
	}
	return by
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

var (
	exclusive = engine.Options{}
	shared    = engine.Options{Shared: true}
	try       = engine.Options{Limited: true}
)
