//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
)

// What a member may gain without leaking: Raft's log and the buffers fill up, and each peer may have two connections and
// a dial under way.
const (
	heapSlack             = 1 << 20
	goroutineSlackPerPeer = 6
)

// A fault strikes a victim, and lasts until Heal.
type fault struct {
	ends   bool // the victim's process
	strike func(g *Group, victim int)
}

var faults = []fault{
	{ends: true, strike: (*Group).Kill},
	{ends: true, strike: func(g *Group, victim int) { g.Close(victim) }},
	{ends: true, strike: func(g *Group, victim int) { g.Kill(victim); g.Restart() }},
	{strike: (*Group).Pause},
	{strike: func(g *Group, victim int) { g.partition([]int{victim}, g.others(victim)) }},
	{strike: func(g *Group, victim int) { g.cutAll([]int{victim}, g.others(victim)) }},
	{strike: func(g *Group, victim int) { g.cutAll(g.others(victim), []int{victim}) }},
	{strike: func(g *Group, victim int) { g.partition([]int{victim}, g.others(victim)[:1]) }},
	{strike: func(g *Group, victim int) { g.Cut(victim, g.others(victim)[0]) }},
	{strike: func(g *Group, victim int) {
		others := g.others(victim)
		g.partition([]int{victim, others[0]}, others[1:])
	}},
}

// others returns all members but one, in random order.
func (g *Group) others(member int) []int {
	return slices.DeleteFunc(rand.Perm(len(g.processes)), func(i int) bool { return i == member })
}

func (g *Group) cutAll(senders, receivers []int) {
	for _, from := range senders {
		for _, to := range receivers {
			g.Cut(from, to)
		}
	}
}

func (g *Group) partition(side, rest []int) {
	g.cutAll(side, rest)
	g.cutAll(rest, side)
}

// Torment strikes a loaded group with one or two faults at a time for about d, and logs what came of it. The group must
// make progress once they are healed, and a member that is never restarted must not have grown.
func (g *Group) Torment(d time.Duration) {
	g.AwaitProgress()
	elder := rand.N(len(g.processes))
	before := g.Usage(elder)
	struck := g.strikeFor(d, elder)
	after := g.Usage(elder)
	assert.NoError(g.t, checkGrowth(before, after, (len(g.processes)-1)*goroutineSlackPerPeer+g.PoolGoroutines), "member %d", elder)
	g.t.Logf("%d faults; %s; over %d views, heap %d to %d KiB and goroutines %d to %d",
		struck, g.tally(), after.Stats.Views, before.Heap>>10, after.Heap>>10, before.Goroutines, after.Goroutines)
}

// strikeFor deals out faults for about d, none of which ends the elder's process, and returns how many.
func (g *Group) strikeFor(d time.Duration, elder int) (struck int) {
	var deck []int // so that every fault comes up before any does again
	for end := Now() + d; Now() < end; {
		for range 1 + rand.N(2) {
			if len(deck) == 0 {
				deck = rand.Perm(len(faults))
			}
			f, victim := faults[deck[0]], g.pickVictim()
			if f.ends && victim == elder {
				victim = g.others(elder)[0]
			}
			f.strike(g, victim)
			deck, struck = deck[1:], struck+1
			time.Sleep(rand.N(g.Lease / 2))
		}
		time.Sleep(rand.N(min(3*g.Lease, d)))
		g.Heal()
		if rand.N(3) > 0 { // or else the next fault comes during the recovery
			g.AwaitProgress()
		}
		time.Sleep(rand.N(g.Lease))
	}
	g.AwaitProgress()
	return struck
}

// tally sums up the history.
func (g *Group) tally() string {
	var holds, byClients, slots, lost, refused int
	for _, h := range g.History() {
		if holds++; h.Lost {
			lost++
		}
		if h.Refused != 0 {
			refused++
		}
		if h.Member >= g.Members {
			byClients++
		}
		if h.isSlot() {
			slots++
		}
	}
	return fmt.Sprintf("%d holds, %d by clients, %d of slots, %d lost, %d fenced off", holds, byClients, slots, lost, refused)
}

// pickVictim picks a holder of the long name half of the time.
func (g *Group) pickVictim() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if rand.N(2) == 0 {
		return rand.N(len(g.processes))
	}
	return slices.MaxFunc(g.processes, func(a, b *process) int {
		return cmp.Compare(a.lastValid[longName], b.lastValid[longName])
	}).member
}

func checkGrowth(before, after Usage, goroutineSlack int) error {
	switch {
	case after.Heap > before.Heap+heapSlack:
		return fmt.Errorf("the heap grew from %d to %d bytes", before.Heap, after.Heap)
	case after.Goroutines > before.Goroutines+goroutineSlack:
		return fmt.Errorf("the goroutines grew from %d to %d:\n%s", before.Goroutines, after.Goroutines, after.Stacks)
	}
	return nil
}
