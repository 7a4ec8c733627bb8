//go:build linux

package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// These are the bounds of the Isolation promise, in leases, and what counts as not noticing a failure at all.
const (
	maxWait       = 0.3
	maxMedianWait = 0.2
	unnoticedWait = 0.02
)

// startIsolated starts five members and a victim under Centralized, with one spare. All have the default priority.
func startIsolated(t testing.TB, store string, network func(testing.TB, int) chaos.Network) *chaos.Group {
	return start(t, chaos.Config{
		Members: newcomer + 1, Spares: 1, Store: store, Network: network(t, newcomer+1), Priority: equalPriority, Processors: 1,
	})
}

const newcomer = 6 // the spare of startIsolated

func holdOneNameEach(g *chaos.Group, members []int) {
	for _, member := range members {
		hold.On(g, member, nameSet{Prefix: newName(), Count: 1})
	}
}

func reportWaits(f *figures, runs []waits, bound float64) {
	f.atMost(min(bound, maxMedianWait), "median-leases", inLeases(median(mapped(runs, func(w waits) time.Duration { return w.Longest }))))
	f.atMost(bound, "worst-leases", inLeases(worst(runs).Longest))
	f.report("late-ms", milliseconds(worst(runs).Late))
}

// A fault strikes one member for good.
type fault struct {
	name    string
	strike  func(g *chaos.Group, victim int)
	network func(testing.TB, int) chaos.Network

	// keepsLease says that the victim still reaches the store, so that its names need not come free.
	keepsLease bool
}

var (
	killed  = fault{name: "killed", strike: (*chaos.Group).Kill, network: chaos.Loopback}
	stopped = fault{name: "stopped", strike: (*chaos.Group).Pause, network: chaos.Loopback}
	cutOff  = fault{name: "cut", network: chaos.Proxy, strike: func(g *chaos.Group, victim int) {
		cutOffFromStore.On(g, victim, none{})
		cutLinks(g, victim)
	}}
	cutFromMembers = fault{name: "cut-from-members", strike: cutLinks, network: chaos.Proxy, keepsLease: true}
)

func cutLinks(g *chaos.Group, victim int) {
	for _, other := range without(g.Running(), victim) {
		g.Cut(victim, other)
		g.Cut(other, victim)
	}
}

// BenchmarkIsolation strikes a member in each role, and measures the longest wait of five others for names that it does
// not use, until after its eviction. Its own name must stay taken for as long as its lease may last.
func BenchmarkIsolation(b *testing.B) {
	eachStore(b, func(b *testing.B, store string) {
		faults := []fault{killed, stopped, cutOff}
		if store != embedded {
			faults = append(faults, cutFromMembers)
		}
		for _, role := range possibleRoles(store) {
			for _, fault := range faults {
				b.Run(fmt.Sprintf("%v/%s", role, fault.name), func(b *testing.B) {
					f, bound := newFigures(b), maxWait
					if role == noRole {
						bound = unnoticedWait
					}
					reportWaits(f, play(b, *runs, func(t testing.TB) waits { return isolate(t, store, role, fault) }), bound)
				})
			}
		}
	})
}

func isolate(t testing.TB, store string, role roles, fault fault) waits {
	const name = "the victim's"
	g := startIsolated(t, store, fault.network)
	victim := arrange(t, g, role)
	others := without(g.Running(), victim)
	holdOneNameEach(g, others)
	own := g.Keep(victim, name)
	g.Do(others[0], chaos.Task{Names: []string{name}})

	seen := probeDuring(g, others, func() {
		time.Sleep(leases(0.05))
		leaseLasts := chaos.Now() + readUsage.On(g, victim, none{}).LeaseLeft
		fault.strike(g, victim)
		if fault.keepsLease {
			time.Sleep(leases(3))
			return
		}
		next := g.AwaitHold("the victim's name", func(h chaos.Hold) bool { return h.Member == others[0] })
		assert.Greater(t, next.Granted, leaseLasts, "the victim's name was granted while its lease lasted")
		assert.Greater(t, next.Token, own.Token)
		time.Sleep(leases(0.3))
	})
	requireNoLoss(t, g, others)
	return seen
}

// BenchmarkDeposedCoordinatorReturns stops the coordinator for just under half a lease. It must have been replaced
// meanwhile, and still have its hold.
func BenchmarkDeposedCoordinatorReturns(b *testing.B) {
	eachStore(b, func(b *testing.B, store string) {
		reportWaits(newFigures(b), play(b, *runs, func(t testing.TB) waits {
			g := startIsolated(t, store, chaos.Loopback)
			victim := arrange(t, g, coordinator)
			others := without(g.Running(), victim)
			holdOneNameEach(g, g.Running())
			seen := probeDuring(g, others, func() {
				g.Pause(victim)
				time.Sleep(leases(0.45))
				wasDeposed := hasCoordinator(g, others)
				g.Resume(victim)
				assert.True(t, wasDeposed, "the stopped coordinator was not replaced")
				time.Sleep(leases(1.5))
			})
			requireNoLoss(t, g, g.Running())
			return seen
		}), maxWait)
	})
}

func hasCoordinator(g *chaos.Group, members []int) bool {
	return cast(readRoles.OnEach(g, members, none{})).holderOf(coordinator) >= 0
}

// BenchmarkChangeWhileOneIsDead kills a member, and within the next half lease has another join or leave.
func BenchmarkChangeWhileOneIsDead(b *testing.B) {
	eachStore(b, func(b *testing.B, store string) {
		for _, dead := range []roles{noRole, coordinator} {
			for _, change := range []string{"join", "leave", "coordinator-leaves"} {
				b.Run(fmt.Sprintf("%v/%s", dead, change), func(b *testing.B) {
					f := newFigures(b)
					results := play(b, *runs, func(t testing.TB) changeResult { return changeWhileDead(t, store, dead, change) })
					reportWaits(f, mapped(results, func(r changeResult) waits { return r.waits }), maxWait)
					f.atMost(maxWait, "worst-change-leases", inLeases(slices.Max(mapped(results, func(r changeResult) time.Duration { return r.took }))))
				})
			}
		}
	})
}

type changeResult struct {
	waits
	took time.Duration // the call of Join or Close, with the start or the end of its process
}

func changeWhileDead(t testing.TB, store string, dead roles, change string) (result changeResult) {
	g := startIsolated(t, store, chaos.Loopback)
	victim := arrange(t, g, dead)
	others := without(g.Running(), victim)
	startProbe.OnEach(g, others, none{})
	g.Kill(victim)
	time.Sleep(leases(0.05) + rand.N(leases(0.4)))

	var seen []waits
	if change == "join" {
		began := chaos.Now()
		g.Launch(newcomer)
		result.took = g.AwaitJoined() - began
	} else {
		leaver := pickLeaver(t, g, change == "coordinator-leaves")
		others = without(others, leaver)

		seen = append(seen, stopProbe.On(g, leaver, none{}))
		began := time.Now()
		g.Close(leaver)
		result.took = time.Since(began)
	}
	time.Sleep(leases(1.5))
	result.waits = worst(append(seen, stopProbe.OnEach(g, others, none{})...))
	requireNoLoss(t, g, others)
	return result
}

// pickLeaver waits for a running member that is the coordinator, or else picks the last one that has no role.
func pickLeaver(t testing.TB, g *chaos.Group, isCoordinator bool) int {
	for began := time.Now(); ; time.Sleep(leases(0.01)) {
		running := g.Running()
		for i, r := range slices.Backward(readRoles.OnEach(g, running, none{})) {
			if isCoordinator && r&coordinator != 0 || !isCoordinator && r == noRole {
				return running[i]
			}
		}
		require.Less(t, time.Since(began), leases(3), "no member has the role")
	}
}

// BenchmarkCrashLoop starts a process again and again for four leases, and kills it within a fifth of a lease each time.
// It has the highest priority, so it would win any election that it was let into.
func BenchmarkCrashLoop(b *testing.B) {
	const looper = 5
	eachStore(b, func(b *testing.B, store string) {
		for _, address := range []string{"one-address", "new-addresses"} {
			b.Run(address, func(b *testing.B) {
				fixedPorts := looper
				if address == "one-address" {
					fixedPorts++
				}
				reportWaits(newFigures(b), play(b, *runs, func(t testing.TB) waits {
					g := start(t, chaos.Config{
						Members: looper + 1, Spares: 1, Store: store, Network: chaos.Loopback(t, fixedPorts), Processors: 1,
						Priority: func(member int) int { return member / looper },
					})
					healthy := g.Running()
					holdOneNameEach(g, healthy)
					time.Sleep(leases(2))
					seen := probeDuring(g, healthy, func() {
						for began := time.Now(); time.Since(began) < leases(4); {
							g.Launch(looper)
							time.Sleep(rand.N(leases(0.2)))
							g.Kill(looper)
						}
						time.Sleep(leases(1.3))
					})
					requireNoLoss(t, g, healthy)
					return seen
				}), maxWait)
			})
		}
	})
}

// BenchmarkSlowCoordinator slows the coordinator down for four leases. It reports when another member took office, and the
// others' longest wait in the last lease.
func BenchmarkSlowCoordinator(b *testing.B) {
	slowdowns := map[string]func(g *chaos.Group, victim int) (step func()){
		"stuttering": func(g *chaos.Group, victim int) func() {
			return func() {
				g.Pause(victim)
				time.Sleep(300 * time.Millisecond)
				g.Resume(victim)
				time.Sleep(100 * time.Millisecond)
			}
		},
		"busy": func(g *chaos.Group, victim int) func() {
			startSpinning.Begin(g, victim, 100)
			return func() { time.Sleep(100 * time.Millisecond) }
		},
	}
	eachStore(b, func(b *testing.B, store string) {
		for _, name := range []string{"stuttering", "busy"} {
			b.Run(name, func(b *testing.B) {
				f, g := newFigures(b), startIsolated(b, store, chaos.Loopback)
				victim := arrange(b, g, coordinator)
				others := without(g.Running(), victim)
				holdOneNameEach(g, others)
				step, began := slowdowns[name](g, victim), time.Now()
				var inOffice time.Duration // until when the victim was last seen there
				goOnUntil := func(end time.Duration) func() {
					return func() {
						for time.Since(began) < end {
							if step(); !hasCoordinator(g, others) {
								inOffice = time.Since(began)
							}
						}
					}
				}
				early, late := probeDuring(g, others, goOnUntil(leases(3))), probeDuring(g, others, goOnUntil(leases(4)))
				requireNoLoss(b, g, others)
				f.atMost(3, "in-office-leases", inLeases(inOffice))
				f.report("early-wait-leases", inLeases(early.Longest))
				f.atMost(unnoticedWait, "last-wait-leases", inLeases(late.Longest))
				f.report("late-ms", milliseconds(late.Late))
			})
		}
	})
}

var startSpinning = chaos.NewCall(func(_ *dmutex.Node, goroutines int) (none, error) {
	spin(goroutines)
	return none{}, nil
})

// BenchmarkUndiallableMember has a newcomer join while one member takes no new connection.
func BenchmarkUndiallableMember(b *testing.B) {
	eachStore(b, func(b *testing.B, store string) {
		f, g := newFigures(b), startIsolated(b, store, chaos.Proxy)
		victim := arrange(b, g, noRole)
		holdOneNameEach(g, g.Running())
		g.RefuseDials(victim)
		began := chaos.Now()
		g.Launch(newcomer)
		f.atMost(maxWait, "join-leases", inLeases(g.AwaitJoined()-began))
		lockName.On(g, newcomer, newName())
		assert.Equal(b, []string{readAddr.On(g, victim, none{})}, listUnreachable.On(g, newcomer, none{}))
		requireNoLoss(b, g, g.Running())
	})
}

var readAddr = chaos.NewCall(func(node *dmutex.Node, _ none) (string, error) { return node.Addr(), nil })

// listUnreachable returns the members that Status shows as unreachable.
var listUnreachable = chaos.NewCall(func(node *dmutex.Node, _ none) (addrs []string, _ error) {
	status, _ := node.Status(context.Background()) // fails too, unless such a member happens to dial this one
	for _, m := range status.Members {
		if m.Unreachable != "" {
			addrs = append(addrs, m.Addr)
		}
	}
	return addrs, nil
})
