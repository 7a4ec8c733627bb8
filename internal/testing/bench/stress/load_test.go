//go:build linux

package stress

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// BenchmarkChurn starts a short-lived member every 300 ms for six leases, while 100,000 names are held. Each joins, locks
// one name and leaves.
func BenchmarkChurn(b *testing.B) {
	const interval = 300 * time.Millisecond
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		visitors := int(leases(6) / interval)
		f := newFigures(b)
		g := start(b, chaos.Config{Members: voters + visitors, Spares: visitors, Algorithm: algorithm, Priority: equalPriority})
		residents := g.Running()
		hold.On(g, holder, nameSet{Prefix: "name-", Count: scaled(100_000)})

		var visits []func() time.Duration
		var longestVisit time.Duration
		seen := probeDuring(g, residents, func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for i := range visitors {
				<-ticker.C
				g.Launch(voters + i)
				visits = append(visits, lockOnceAndLeave.Begin(g, voters+i, none{}))
			}
			for _, wait := range visits {
				longestVisit = max(longestVisit, wait())
			}
		})
		requireNoLoss(b, g, residents)
		f.atMost(2, "longest-wait-leases", inLeases(seen.Longest))
		f.atMost(2, "visitor-wait-leases", inLeases(longestVisit))
		f.report("views", float64(readUsage.On(g, holder, none{}).Views))
		f.report("late-ms", milliseconds(seen.Late))
	})
}

// lockOnceAndLeave returns how long it waited for a free name.
var lockOnceAndLeave = chaos.NewCall(func(node *dmutex.Node, _ none) (time.Duration, error) {
	asked := time.Now()
	err := lockAndUnlock(node, newName())
	return time.Since(asked), errors.Join(err, node.Close())
})

// BenchmarkSlowLinks holds 10,000 names over links of 4 Mbit/s and 50 ms each way, while a member joins and then the
// first one leaves. What is necessary is what the same scene sends on plain loopback, where no reply is late.
func BenchmarkSlowLinks(b *testing.B) {
	type sent struct {
		elapsed time.Duration
		bytes   float64 // beyond what the group sends when it is idle
	}
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		scene := func(speed chaos.Speed) map[string]sent {
			return play(b, 1, func(t testing.TB) map[string]sent {
				g := startWithSpare(t, algorithm, chaos.SlowProxy(t, spare+1, speed))
				hold.On(g, holder, nameSet{Prefix: "name-", Count: scaled(10_000), Bytes: 64})
				count := func(event func()) sent {
					before, began := g.Traffic(), time.Now()
					event()
					s := sent{elapsed: time.Since(began)}
					time.Sleep(leases(1)) // resends may still be queued
					during, window := g.Traffic()-before, time.Since(began)
					time.Sleep(leases(1))
					idle := g.Traffic() - before - during
					s.bytes = float64(during) - float64(idle)*inLeases(window)
					requireNoLoss(t, g, g.Running())
					return s
				}
				time.Sleep(leases(1))
				return map[string]sent{"join": count(func() { join(g, spare) }), "handover": count(func() { leave(g, first) })}
			})[0]
		}
		f := newFigures(b)
		fast, slow := scene(chaos.Speed{}), scene(chaos.Speed{BitsPerSecond: 4_000_000, Delay: 50 * time.Millisecond})
		for _, event := range []string{"join", "handover"} {
			necessaryKiB := fast[event].bytes / 1024
			f.report(event+"-s", slow[event].elapsed.Seconds())
			f.report(event+"-necessary-KiB", necessaryKiB)
			f.atMost(2*necessaryKiB, event+"-KiB", slow[event].bytes/1024)
		}
	})
}

// BenchmarkTriesBesideADeadMember has a member try 100,000 names that another holds, from the moment that a third is
// killed, and measures its plain locks meanwhile. Only Centralized can grant those without the dead member.
func BenchmarkTriesBesideADeadMember(b *testing.B) {
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		f, g := newFigures(b), startWithSpare(b, algorithm, nil)
		join(g, spare)
		names := nameSet{Prefix: "name-", Count: scaled(100_000)}
		hold.On(g, holder, names)

		g.Kill(spare)
		locksDone := lockRepeatedly.Begin(g, onlooker, leases(1.5))
		c := measure(b, g, g.Running(), "tries", func() { tryAll.On(g, onlooker, names) })
		longest := inLeases(locksDone())
		requireNoLoss(b, g, g.Running())
		f.report("tries-s", c.elapsed.Seconds())
		if algorithm == dmutex.Centralized {
			f.atMost(0.1, "longest-lock-leases", longest)
		} else {
			f.atMost(2, "longest-lock-leases", longest)
		}
	})
}

// tryAll tries names that are all held elsewhere.
var tryAll = chaos.NewCall(func(node *dmutex.Node, names nameSet) (none, error) {
	return none{}, inParallel(names.Count, func(i int) error {
		_, err := node.Acquire(context.Background(), names.name(i), dmutex.MaxWait(0))
		if err == nil {
			return errors.New("a try was granted a name that another member holds")
		}
		if errors.Is(err, dmutex.ErrBusy) {
			return nil
		}
		return err
	})
})

// lockRepeatedly locks one free name after another for a time, and returns the longest wait.
var lockRepeatedly = chaos.NewCall(func(node *dmutex.Node, d time.Duration) (longest time.Duration, err error) {
	for began := time.Now(); err == nil && time.Since(began) < d; time.Sleep(probeInterval) {
		asked := time.Now()
		err = lockAndUnlock(node, newName())
		longest = max(longest, time.Since(asked))
	}
	return longest, err
})

// BenchmarkBusyVoters runs CPU-bound goroutines on the one processor of every voter for six leases. The voters and one
// idle member each hold a name. Raise -busy to find the load at which holds are lost.
func BenchmarkBusyVoters(b *testing.B) {
	eachAlgorithm(b, func(b *testing.B, algorithm dmutex.Algorithm) {
		f, g := newFigures(b), start(b, chaos.Config{Members: voters + 1, Algorithm: algorithm, Processors: 1})
		for _, member := range g.Running() {
			hold.On(g, member, nameSet{Prefix: newName(), Count: 1})
		}
		time.Sleep(rand.N(leases(0.2))) // so that the load may begin at any time between two renewals
		idleDone := watchLease.Begin(g, spare, watch{For: leases(6)})
		watched := append(watchLease.OnEach(g, without(g.Running(), spare), watch{For: leases(6), Busy: *busy}), idleDone())

		least := leases(1)
		for member, w := range watched {
			if least = min(least, w.LeastLeft); w.Error != "" {
				b.Logf("member %d: %s", member, w.Error)
			}
		}
		f.report("least-left-leases", inLeases(least))
		f.atMost(0, "lost-holds", float64(total(readUsage.OnEach(g, g.Running(), none{}), func(u usage) uint64 { return u.Lost })))
	})
}

// spin starts CPU-bound goroutines, and returns the means to end them.
func spin(goroutines int) (stop func()) {
	var stopped atomic.Bool
	for range goroutines {
		go func() {
			for !stopped.Load() { //nolint:revive // using the processor is the point
			}
		}()
	}
	return func() { stopped.Store(true) }
}

type watch struct {
	For  time.Duration
	Busy int // goroutines to run meanwhile
}

type leaseSeen struct {
	LeastLeft time.Duration
	Error     string // of the first try on a node without a lease
}

var watchLease = chaos.NewCall(func(node *dmutex.Node, w watch) (leaseSeen, error) {
	defer spin(w.Busy)()
	seen := leaseSeen{LeastLeft: node.Stats().LeaseLeft}
	for began := time.Now(); time.Since(began) < w.For; time.Sleep(probeInterval) {
		seen.LeastLeft = min(seen.LeastLeft, node.Stats().LeaseLeft)
		if seen.Error == "" && node.Err() != nil {
			if err := lockAndUnlock(node, newName(), dmutex.MaxWait(0)); err != nil {
				seen.Error = err.Error()
			}
		}
	}
	return seen, nil
})
