//go:build linux

package stress

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// BenchmarkJoinBesideManyNames has a member join and leave under Centralized while 1,000,000 names are held. One member
// probes, and another locks one name again and again, which costs a message only if its cache is flushed.
func BenchmarkJoinBesideManyNames(b *testing.B) {
	eachStore(b, func(b *testing.B, store string) {
		f := newFigures(b)
		g := start(b, chaos.Config{Members: spare + 1, Spares: 1, Store: store, Network: chaos.Proxy(b, spare+1)})
		awaitFirstCoordinates(b, g)
		hold.On(g, holder, nameSet{Prefix: "name-", Count: scaled(1_000_000)})
		time.Sleep(leases(1))
		joinAndLeave := func() {
			g.Launch(spare)
			g.AwaitJoined()
			time.Sleep(leases(0.1))
			g.Close(spare)
			time.Sleep(leases(0.1))
		}

		// The probes' own messages would spoil the counts, so they get a scene of their own.
		before := g.Traffic()
		repeated := repeatOneName.Begin(g, onlooker, leases(0.6))
		time.Sleep(leases(0.1))
		joinAndLeave()
		f.atMost(100, "sent-KiB", float64(g.Traffic()-before)/1024)
		f.atMost(0, "cached-messages", float64(repeated()))

		seen := probeDuring(g, g.Running(), joinAndLeave)
		requireNoLoss(b, g, g.Running())
		f.atMost(50, "longest-wait-ms", milliseconds(seen.Longest))
		f.report("late-ms", milliseconds(seen.Late))
	})
}

// repeatOneName locks one name every millisecond for a time, and returns the messages that this took once it was warm.
var repeatOneName = chaos.NewCall(func(node *dmutex.Node, d time.Duration) (messages uint64, err error) {
	const warmUp = 10
	name, began := newName(), time.Now()
	var before uint64
	for i := 0; err == nil && time.Since(began) < d; i++ {
		if i == warmUp {
			before = node.Stats().LockMessages
		}
		err = lockAndUnlock(node, name)
		time.Sleep(time.Millisecond)
	}
	return node.Stats().LockMessages - before, err
})

// BenchmarkCostsByGroupSize counts, under Centralized on etcd, the records that the whole group reads for one join, and
// the bytes that it sends for a try. Each count is what is left after taking away that of an idle time of equal length.
func BenchmarkCostsByGroupSize(b *testing.B) {
	store := startEtcd(b)
	for _, size := range []int{4, 8, 16, 32} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFigures(b)
			g := start(b, chaos.Config{Members: size + 1, Spares: 1, Store: store, Network: chaos.Proxy(b, size+1), Processors: 1})
			awaitFirstCoordinates(b, g)
			time.Sleep(leases(2))
			beyondIdle := func(count func() int64, event func()) float64 {
				before, began := count(), time.Now()
				event()
				time.Sleep(leases(1))
				during, window := count()-before, time.Since(began)
				time.Sleep(window)
				return float64(during - (count() - before - during))
			}

			names := nameSet{Prefix: "name-", Count: 2000}
			hold.On(g, size-1, names)
			f.report("bytes/busy-try", beyondIdle(g.Traffic, func() { tryEach.On(g, size-2, names) })/float64(names.Count))
			names.Prefix = "free-"
			f.report("bytes/free-try", beyondIdle(g.Traffic, func() { tryEach.On(g, size-2, names) })/float64(names.Count))

			records := beyondIdle(func() int64 {
				return total(readUsage.OnEach(g, g.Running(), none{}), func(u usage) int64 { return u.RecordsRead })
			}, func() { join(g, size) })
			requireNoLoss(b, g, g.Running())
			f.report("records/join", records)
			f.report("records/join/member", records/float64(size))
		})
	}
}

// tryEach tries one name after another, so that no two tries share a packet.
var tryEach = chaos.NewCall(func(node *dmutex.Node, names nameSet) (none, error) {
	for i := range names.Count {
		if err := lockAndUnlock(node, names.name(i), dmutex.MaxWait(0)); err != nil && !errors.Is(err, dmutex.ErrBusy) {
			return none{}, err
		}
	}
	return none{}, nil
})

// BenchmarkKilledRandomLocker kills a member that has been locking 100 names a second, at random among 1,000. It counts
// the names that were released in its last second, and for which another member still has to wait out its lease.
func BenchmarkKilledRandomLocker(b *testing.B) {
	eachStore(b, func(b *testing.B, store string) {
		f, g := newFigures(b), startIsolated(b, store, chaos.Loopback)
		victim := arrange(b, g, noRole)
		released := lockAtRandom.On(g, victim, leases(2))
		g.Kill(victim)
		blocked := countBlocked.On(g, g.Running()[0], blockedQuery{Names: released, Over: leases(maxWait)})
		requireNoLoss(b, g, g.Running())
		f.report("released", float64(len(released)))
		f.atMost(float64(len(released))/10, "blocked", float64(blocked))
	})
}

// lockAtRandom returns the names of its last second.
var lockAtRandom = chaos.NewCall(func(node *dmutex.Node, d time.Duration) (last []string, err error) {
	names, ticker := nameSet{Prefix: "customer-", Count: 1000}, time.NewTicker(10*time.Millisecond)
	defer ticker.Stop()
	for began := time.Now(); err == nil && time.Since(began) < d; {
		<-ticker.C
		name := names.name(rand.N(names.Count))
		if err = lockAndUnlock(node, name); d-time.Since(began) < time.Second {
			last = append(last, name)
		}
	}
	return last, err
})

type blockedQuery struct {
	Names []string
	Over  time.Duration
}

// countBlocked locks all the names at once, and returns how many took too long.
var countBlocked = chaos.NewCall(func(node *dmutex.Node, q blockedQuery) (int64, error) {
	var blocked atomic.Int64
	var locks errgroup.Group
	for _, name := range q.Names {
		locks.Go(func() error {
			asked := time.Now()
			err := lockAndUnlock(node, name)
			if time.Since(asked) > q.Over {
				blocked.Add(1)
			}
			return err
		})
	}
	err := locks.Wait()
	return blocked.Load(), err
})
