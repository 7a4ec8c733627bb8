package sim

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

const scaleTable = "../../../docs/scale-simulated.csv"

// A cost is what an operation took, with all its packets: acknowledgements and repeats too.
type cost struct {
	time                         time.Duration
	packets, storeCalls, records int
	lockMessages                 uint64
}

// costs are those of one size and algorithm.
type costs struct {
	members                           int
	algorithm                         catalog.Algorithm
	locks, idle, join, leave, failure cost
}

const (
	measuredLocks = 32
	idleLeases    = 2
)

func (g *group) spent() cost {
	c := cost{time: g.now, storeCalls: g.store.lists + g.store.swaps, records: g.store.recordsRead}
	for _, packets := range g.network.sent {
		c.packets += packets
	}
	for _, p := range g.processes {
		c.lockMessages += p.member.Counters().Engine.LockMessages
	}
	return c
}

// measure returns the cost of an operation, which says itself how long its caller waited.
func (g *group) measure(operation func() time.Duration) cost {
	before := g.spent()
	waited := operation()
	after := g.spent()
	return cost{
		time: waited, packets: after.packets - before.packets, lockMessages: after.lockMessages - before.lockMessages,
		storeCalls: after.storeCalls - before.storeCalls, records: after.records - before.records,
	}
}

// timeTo returns how long a condition takes to hold. Then it lets the last packets arrive.
func (g *group) timeTo(condition func() bool) time.Duration {
	start := g.now
	g.await(2, condition)
	waited := g.now - start
	g.run(20 * time.Millisecond)
	return waited
}

func measureCosts(t *testing.T, members int, algorithm catalog.Algorithm) costs {
	c := costs{members: members, algorithm: algorithm}
	s := setup{
		size: members, founders: members, level: membership.TermsLevel, latency: 250 * time.Microsecond,
		Settings: member.Settings{Algorithm: algorithm, NoCache: true},
	}
	play(t, s, 1, func(g *group) {
		g.assemble()
		g.founders = 0
		g.run(g.Lease / 2)
		c.idle = g.measure(func() time.Duration {
			g.run(idleLeases * g.Lease)
			return 0
		})
		c.locks = g.measure(func() (waited time.Duration) {
			for i := range measuredLocks {
				r := g.at(i * 7 % members).lock(strconv.Itoa(i))
				waited += g.timeTo(r.held)
				r.release()
			}
			g.run(time.Duration(2*members) * g.latency)
			return waited
		})

		var joiner *process
		c.join = g.measure(func() time.Duration {
			joiner = g.join()
			return g.timeTo(joiner.member.Joined)
		})

		// Up to about sixteen members have a hold to carry over, and one waits for that of the member that goes.
		for _, p := range g.lockers() {
			if p.index%max(members/16, 1) == 0 || p == joiner {
				g.await(1, p.lock(p.addr).held)
			}
		}
		handOver := func(leaver *process, leave func()) time.Duration {
			waiter, epoch := g.at(0).lock(leaver.addr), leaver.epoch
			g.run(time.Duration(members+4) * g.latency)
			leave()
			return g.timeTo(func() bool { return waiter.held() && waiter.process.epoch > epoch })
		}
		c.leave = g.measure(func() time.Duration {
			return handOver(joiner, func() {
				hold := g.judge.holdsOf(joiner)[0]
				joiner.shutDown(g.Lease)
				hold.release()
			})
		})
		victim := g.machines[max(members/16, 1)].process
		c.failure = g.measure(func() time.Duration { return handOver(victim, victim.crash) })
	})
	return c
}

func (c costs) perMemberAndLease(count int) float64 {
	return float64(count) / float64(c.members*idleLeases)
}

// scaleColumns are read by internal/testing/bench, which charts them.
var scaleColumns = []string{
	"members", "algorithm", "messages_per_lock", "lock_ms",
	"idle_packets_per_member_s", "store_calls_per_member_s", "records_read_per_member_s",
	"join_ms", "join_packets", "join_records_read", "hand_over_ms", "hand_over_packets", "failover_ms", "failover_packets",
}

func (c costs) row() []string {
	row := []string{strconv.Itoa(c.members), c.algorithm.String()}
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	rate := func(count int) float64 { return c.perMemberAndLease(count) / usualLease.Seconds() }
	for _, figure := range []float64{
		float64(c.locks.lockMessages) / measuredLocks, ms(c.locks.time) / measuredLocks,
		rate(c.idle.packets), rate(c.idle.storeCalls), rate(c.idle.records),
		ms(c.join.time), float64(c.join.packets), float64(c.join.records),
		ms(c.leave.time), float64(c.leave.packets), ms(c.failure.time), float64(c.failure.packets),
	} {
		row = append(row, fmt.Sprint(math.Round(figure*100)/100))
	}
	return row
}

func TestCostsGrowNoFasterThanTheyMust(t *testing.T) {
	sizes := testflag.Size([]int{3, 16, 64}[:testflag.Brief(2, 3)], []int{3, 16, 64, 250, 1000})
	table := [][]string{scaleColumns}
	for _, members := range sizes {
		for _, algorithm := range algorithms {
			c := measureCosts(t, members, algorithm)
			table = append(table, c.row())
			checkGrowth(t, c)
		}
	}

	var text bytes.Buffer
	require.NoError(t, csv.NewWriter(&text).WriteAll(table))
	t.Log("\n" + text.String())
	if *testflag.Update && *testflag.Long {
		require.NoError(t, os.WriteFile(scaleTable, text.Bytes(), 0o644))
	}
}

func checkGrowth(t *testing.T, c costs) {
	n := float64(c.members)
	atMost := func(limit, figure float64, what string) {
		assert.LessOrEqual(t, figure, limit, "%s, with %d members under %v", what, c.members, c.algorithm)
	}
	// Every member renews five times in a lease, and three watchers list and send beacons as often.
	idlePackets := 3*5 + 1.0
	if c.algorithm == catalog.Centralized { // the coordinator and the deputy each ping and answer 30 times in a lease
		idlePackets += 4 * 30 / n
	}
	atMost(idlePackets, c.perMemberAndLease(c.idle.packets), "idle packets for each member")
	atMost(5+3*5/n+0.5, c.perMemberAndLease(c.idle.storeCalls), "store calls for each member")
	atMost(3*5*(n+1)/n+1, c.perMemberAndLease(c.idle.records), "records read for each member")

	perLock := map[catalog.Algorithm]float64{
		catalog.Centralized: 3, catalog.TokenRing: 2*n - 1, catalog.RicartAgrawala: 2 * (n - 1), catalog.Maekawa: 4.5 * math.Sqrt(n),
	}
	atMost(perLock[c.algorithm], float64(c.locks.lockMessages)/measuredLocks, "messages for each lock")
	atMost(25, float64(c.join.packets)/n, "packets of a join for each member")
	atMost(25, float64(c.leave.packets)/n, "packets of a hand-over for each member")
	atMost(100, float64(c.failure.packets)/n, "packets of a failover for each member")
}
