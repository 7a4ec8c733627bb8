//go:build linux

package stress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/dmutex/statuspage"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// The parts in a group of three voters and a spare. The first has the highest priority, and so is the coordinator.
const (
	first = iota
	holder
	onlooker
	spare
)

const maxEventMilliseconds = 50

func startWithSpare(t testing.TB, algorithm dmutex.Algorithm, network chaos.Network) *chaos.Group {
	g := start(t, chaos.Config{Members: spare + 1, Spares: 1, Algorithm: algorithm, Network: network})
	awaitFirstCoordinates(t, g)
	return g
}

// awaitFirstCoordinates waits out the time for which a coordinator of a lower priority may stay in office.
func awaitFirstCoordinates(t testing.TB, g *chaos.Group) {
	settle(g)
	if g.Algorithm != dmutex.Centralized {
		return
	}
	for began := time.Now(); readRoles.On(g, first, none{})&coordinator == 0; time.Sleep(leases(0.02)) {
		require.Less(t, time.Since(began), leases(4), "the member with the highest priority is not the coordinator")
	}
}

// atTwoSizes runs a benchmark at a tenth of its size and then at all of it, to show how its costs grow.
func atTwoSizes(b *testing.B, full int, run func(b *testing.B, size int)) {
	b.Run("tenth", func(b *testing.B) { run(b, scaled(full/10)) })
	b.Run("full", func(b *testing.B) { run(b, scaled(full)) })
}

// BenchmarkManyNames has one member hold 2,000,000 names through every event that passes over them all.
func BenchmarkManyNames(b *testing.B) {
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		atTwoSizes(b, 2_000_000, func(b *testing.B, size int) {
			f, g := newFigures(b), startWithSpare(b, algorithm, nil)
			names, members := nameSet{Prefix: "name-", Count: size}, g.Running()
			step := func(name string, event func()) {
				c := measure(b, g, members, name, event)
				f.report(name+"-s", c.elapsed.Seconds())
				f.report(name+"-cpu-s", c.cpu.Seconds())
				f.atMost(maxEventMilliseconds, name+"-mutex-ms", milliseconds(c.longestEvent))
			}
			harmlessStep := func(name string, event func()) {
				step(name, event)
				requireNoLoss(b, g, g.Running())
			}
			list := func(name string, want int, got listing) {
				f.report(name+"-locks", float64(got.Locks))
				if got.Error != "" {
					b.Logf("%s: %s", name, got.Error)
				} else {
					require.Equal(b, want, got.Locks, "%s left locks out, and gave no error", name)
				}
			}

			harmlessStep("take", func() { hold.On(g, holder, names) })
			harmlessStep("join", func() { join(g, spare) })
			harmlessStep("leave", func() { leave(g, spare) })
			harmlessStep("status", func() { list("status", size, callStatus.On(g, onlooker, none{})) })
			harmlessStep("filter", func() { list("filter", 1, filterPage.On(g, holder, names.name(size-1))) })

			// Under Centralized, only a change of coordinator hands the names over.
			members = without(members, first)
			harmlessStep("handover", func() { leave(g, first) })
			join(g, first)
			awaitFirstCoordinates(b, g)
			settle(g)
			requireNoLoss(b, g, g.Running())

			members = g.Running()
			step("lapse", func() {
				lapse.On(g, holder, none{})
				release.On(g, holder, none{})
				lockName.On(g, onlooker, names.name(size-1))
			})
			settle(g)
			hold.On(g, holder, names)
			step("shutdown", func() {
				shutDownWhileHolding.On(g, holder, none{})
				lockName.On(g, onlooker, names.name(size-1))
			})
			requireNoLoss(b, g, without(members, holder))
		})
	})
}

var lockName = chaos.NewCall(func(node *dmutex.Node, name string) (none, error) { return none{}, lockAndUnlock(node, name) })

// A listing is what Status or the status page returned. Either may give up on a member with too many names, and say so.
type listing struct {
	Locks int
	Error string
}

var callStatus = chaos.NewCall(func(node *dmutex.Node, _ none) (listing, error) {
	status, err := node.Status(context.Background())
	l := listing{Locks: len(status.Locks)}
	if err != nil {
		l.Error = err.Error()
	}
	return l, nil
})

var filterPage = chaos.NewCall(func(node *dmutex.Node, filter string) (listing, error) {
	response := httptest.NewRecorder()
	statuspage.Handler(node).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/?format=json&q="+url.QueryEscape(filter), nil))
	var page struct {
		dmutex.Status
		Error string
	}
	err := json.NewDecoder(response.Body).Decode(&page)
	return listing{Locks: len(page.Locks), Error: page.Error}, err
})

// lapse ends the node's lease, and returns when every hold has been told.
var lapse = chaos.NewCall(func(node *dmutex.Node, _ none) (none, error) { return none{}, expire(node) })

func expire(node *dmutex.Node) error {
	dmutextest.Expire(node)
	for _, h := range held {
		<-h.Context().Done()
	}
	return awaitStats(node, func(s dmutex.Stats) bool { return s.Lost >= uint64(len(held)) })
}

// shutDownWhileHolding lets Shutdown run out of time, so that it both ends the holds' contexts and loses the holds.
var shutDownWhileHolding = chaos.NewCall(func(node *dmutex.Node, _ none) (none, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := node.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return none{}, fmt.Errorf("a Shutdown with names held should have run out of time, and returned: %w", err)
	}
	for _, h := range held {
		<-h.Context().Done()
	}
	return none{}, nil
})

// BenchmarkLongNames hands over 280,000 names of 1 KiB, which is more than a link may queue. The first member leaves, so
// there is a hand-over under Centralized too.
func BenchmarkLongNames(b *testing.B) {
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		atTwoSizes(b, 280_000, func(b *testing.B, size int) {
			f, g := newFigures(b), startWithSpare(b, algorithm, nil)
			names, stayers := nameSet{Prefix: "name-", Count: size, Bytes: 1024}, without(g.Running(), first)
			hold.On(g, holder, names)
			before := readUsage.On(g, holder, none{})
			c := measure(b, g, stayers, "leave", func() { leave(g, first) })
			requireNoLoss(b, g, stayers)

			var peak int64
			for _, u := range readUsage.OnEach(g, stayers, none{}) {
				peak = max(peak, u.PeakBytes)
			}
			f.report("leave-s", c.elapsed.Seconds())
			f.report("leave-cpu-s", c.cpu.Seconds())
			f.atMost(maxEventMilliseconds, "mutex-ms", milliseconds(c.longestEvent))
			f.report("views", float64(readUsage.On(g, holder, none{}).Views-before.Views))
			f.report("peak-MiB", float64(peak>>20))
			f.report("peak-bytes/name", float64(peak)/float64(size))
		})
	})
}

// BenchmarkLapseWithAlsoWaiters ends a lease under 20,000 holds, for each of which a request with Also waits on the same
// node. It measures until the lost holds have been released and every waiter has been granted.
func BenchmarkLapseWithAlsoWaiters(b *testing.B) {
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		atTwoSizes(b, 20_000, func(b *testing.B, size int) {
			f, g := newFigures(b), startWithSpare(b, algorithm, nil)
			names := nameSet{Prefix: "second-", Count: size}
			hold.On(g, holder, names)
			waitersDone := waitWithAlso.Begin(g, holder, names)
			awaitWaiters.On(g, holder, size)
			time.Sleep(leases(0.4)) // for the waiters to take their first names
			requireNoLoss(b, g, g.Running())

			c := measure(b, g, g.Running(), "lapse", func() {
				lapse.On(g, holder, none{})
				release.On(g, holder, none{})
				waitersDone()
			})
			requireNoLoss(b, g, without(g.Running(), holder))
			f.report("lapse-s", c.elapsed.Seconds())
			f.report("lapse-cpu-s", c.cpu.Seconds())
			f.report("cpu-µs/waiter", float64(c.cpu.Microseconds())/float64(size))
			f.atMost(maxEventMilliseconds, "mutex-ms", milliseconds(c.longestEvent))
		})
	})
}

// waitWithAlso asks for each name together with a free one that sorts before it, all at once.
var waitWithAlso = chaos.NewCall(func(node *dmutex.Node, names nameSet) (none, error) {
	var waiters errgroup.Group
	for i := range names.Count {
		waiters.Go(func() error { return lockAndUnlock(node, fmt.Sprint("first-", i), dmutex.Also(names.name(i))) })
	}
	return none{}, waiters.Wait()
})

var awaitWaiters = chaos.NewCall(func(node *dmutex.Node, count int) (none, error) {
	return none{}, awaitStats(node, func(s dmutex.Stats) bool { return s.Waiting == count })
})
