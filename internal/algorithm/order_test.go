package algorithm_test

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func randomMode(random *rand.Rand) algorithm.Mode { return algorithm.Mode(random.IntN(2)) }

// TestWaitersEnterInThePromisedOrder queues everybody behind a holder, in an order of arrival, an order of stamps and
// an order round the ring that have nothing to do with each other.
func TestWaitersEnterInThePromisedOrder(t *testing.T) {
	const members = 7
	forEachSubject(t, func(t *testing.T, s subject) {
		for seed := range 50 {
			random, g := seeded(seed), newGroup(t, s, members)
			holder := member(random.IntN(members))
			g.request(holder, lock, exclusive)
			g.settle()

			var want []member
			var stamps [members]uint64
			for _, i := range random.Perm(members) {
				if who := member(i); who != holder {
					g.clocks[who] += random.Uint64N(3)
					g.request(who, lock, exclusive)
					want, stamps[who] = append(want, who), g.clocks[who]
					if !s.stamped {
						g.settle()
					}
				}
			}
			g.settle()

			switch {
			case s.stamped:
				slices.SortFunc(want, func(a, b member) int { return cmp.Or(cmp.Compare(stamps[a], stamps[b]), int(a-b)) })
			case s.name == tokenRing.name:
				distance := func(who member) int { return int(who-holder+members) % members }
				slices.SortFunc(want, func(a, b member) int { return distance(a) - distance(b) })
			}
			for range members {
				g.release(g.holders()[0], lock)
				g.settle()
			}
			require.Equal(t, want, g.entered[1:], "seed %d", seed)
		}
	})
}

// TestNobodyPassesAWaiterTwice has every member ask again as soon as it leaves, so that readers overlap without a gap.
func TestNobodyPassesAWaiterTwice(t *testing.T) {
	const members = 7
	forEachSubject(t, func(t *testing.T, s subject) {
		random, g := seeded(1), newGroup(t, s, members)
		var askedAt [members]int // the length of g.entered when each last asked
		ask := func(who member) {
			g.clocks[who] = slices.Max(g.clocks)
			askedAt[who] = len(g.entered)
			g.request(who, lock, min(algorithm.Mode(random.IntN(4)), shared))
			g.settle()
		}
		for who := range member(members) {
			ask(who)
		}
		for range 500 {
			holders := g.holders()
			leaver := holders[random.IntN(len(holders))]
			g.release(leaver, lock)
			ask(leaver)
			for who := range member(members) {
				if passed := slices.Sorted(slices.Values(g.entered[askedAt[who]:])); !g.holds(who) {
					require.Len(t, slices.Compact(slices.Clone(passed)), len(passed), "%v passed member %d", passed, who)
				}
			}
		}
	})
}

func TestReadersOverlapInGroupsOfEverySize(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, members := range []int{1, 2, 3, 8, 9, 32, 65, 1024} {
			g := newGroup(t, s, members)
			readers := slices.Compact([]member{0, member(members / 2), member(members - 1)})
			for _, reader := range readers {
				g.request(reader, lock, shared)
			}
			g.settle()
			require.Equal(t, readers, g.holders())
			for _, reader := range readers {
				g.release(reader, lock)
			}
			g.settle()
		}
	})
}

func TestAskingAndWithdrawingInALoopLeavesNothingBehind(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		for _, mode := range []algorithm.Mode{exclusive, shared} {
			g := newGroup(t, s, 5)
			g.request(1, lock, mode)
			g.settle()
			stateAfter := func(attempts int) (state []byte) {
				for i := range attempts {
					g.request(3, lock, exclusive)
					for range i % 8 {
						g.hop()
					}
					g.release(3, lock)
				}
				g.settle()
				for _, part := range g.parts {
					state = fingerprint(state, reflect.ValueOf(part))
				}
				return state
			}
			require.Equal(t, stateAfter(1), stateAfter(200))

			g.request(4, lock, shared)
			g.settle()
			require.Equal(t, mode == shared, g.holds(4))
		}
	})
}

// TestRandomRunsKeepTheContract goes where exploration cannot: large groups, long runs and several names at once.
func TestRandomRunsKeepTheContract(t *testing.T) {
	names, seeds := []string{"a", "b", "c"}, testflag.Size(40, 4000)
	if testing.Short() {
		seeds = 6
	}
	forEachSubject(t, func(t *testing.T, s subject) {
		for seed := range seeds {
			random := seeded(seed)
			g := newGroup(t, s, 1+random.IntN(1+seed%40))
			pace := 2 + random.IntN(4*g.members)
			for range 1500 {
				who, name := member(random.IntN(g.members)), names[random.IntN(len(names))]
				switch {
				case random.IntN(200) == 0:
					g.settle()
				case !g.quiet() && random.IntN(pace) > 0:
					p := g.flight[random.IntN(len(g.flight))]
					g.deliver(p.from, p.to)
				case g.client(who, name).phase == idle:
					g.request(who, name, randomMode(random))
				default:
					g.release(who, name)
				}
			}
			g.settle()
			for _, name := range names {
				for who := range member(g.members) {
					if g.client(who, name).phase != idle {
						g.release(who, name)
					}
				}
			}
			g.settle()
			require.NotEmpty(t, g.entered, "seed %d", seed)
		}
	})
}
