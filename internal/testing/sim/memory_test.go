package sim

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestAnIdleGroupsMemoryIsFlat(t *testing.T) {
	length := testflag.Size(time.Duration(testflag.Brief(4, 60))*time.Minute, 24*time.Hour)
	script(t, setup{size: 4, voters: 3, level: costlyLevel(), Settings: member.Settings{Lease: 15 * time.Second}}, func(g *group) {
		g.hold(g.at(0), "a").release()
		g.run(g.leases(15)) // until the store's log and its memory of outcomes are full
		before := liveHeap()
		g.run(length)
		g.Less(liveHeap()-before, int64(64<<10))
		g.hold(g.at(1), "a")
	})
}

func TestRequestsThatTimeOutInALoopWhilePeersAreDeadTakeBoundedMemory(t *testing.T) {
	script(t, outside(3), func(g *group) {
		p, name := g.besides(g.coordinator()), strings.Repeat("n", 1000)
		for _, peer := range g.lockers() {
			if peer != p {
				peer.crash()
			}
		}
		timeOut := func(requests int) {
			for i := range requests { // unbounded, each would queue two kilobytes
				r := p.acquire(name, engine.Options{Limited: i%2 == 0})
				g.run(time.Microsecond)
				r.release()
			}
		}
		timeOut(2000) // until the link's queues are full
		before := liveHeap()
		timeOut(testflag.Brief(2000, 20_000))
		g.Less(liveHeap()-before, int64(1<<20), "more than the repeats that may be in flight")
		g.await(2, p.lock(name).held)
	})
}

func TestAHundredThousandRequestsThatStartAtOnceAllProgress(t *testing.T) {
	count := testflag.Size(testflag.Brief(1000, 25_000), 100_000)
	script(t, setup{size: 3, level: costlyLevel()}, func(g *group) {
		p := g.besides(g.coordinator())
		g.coordinator().crash()
		for i := range count {
			r := p.lock("a lock with a fairly long name, number " + strconv.Itoa(i))
			r.onAnswer = r.release
		}
		g.await(2, func() bool { return g.judge.grants == count })
		g.awaitRest(0)
	})
}
