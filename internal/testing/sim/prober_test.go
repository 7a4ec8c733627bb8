package sim

import (
	"fmt"
	"strconv"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// holdMany has the holders take so many names between them. Each name is the prefix and a number.
func (g *group) holdMany(count int, prefix string, holders ...*process) []*request {
	g.t.Helper()
	holds, target := make([]*request, count), g.judge.grants+count
	for i := range holds {
		holds[i] = holders[i%len(holders)].lock(prefix + strconv.Itoa(i))
	}
	g.await(20, func() bool { return g.judge.grants >= target })
	g.run(g.Lease / 10)
	return holds
}

// A prober has members lock names that nobody else uses, one after another, and notes the longest wait.
type prober struct {
	group   *group
	options []engine.Options // taken in turn
	current map[*process]*request
	longest time.Duration
}

func (g *group) probe(members []*process, options ...engine.Options) *prober {
	b := &prober{group: g, options: options, current: map[*process]*request{}}
	for _, p := range members {
		b.next(p, 0)
	}
	return b
}

func (b *prober) next(p *process, round int) {
	if p.closing {
		return
	}
	g := b.group
	r := p.acquire(fmt.Sprint("free ", p.addr, " ", round), b.options[round%len(b.options)])
	b.current[p] = r
	r.onAnswer = func() {
		if !r.held() && !p.closing {
			g.failf("%v, which nobody else uses, is %s", r, stateNames[r.state])
		}
		b.longest = max(b.longest, r.answeredAt-r.askedAt)
		r.release()
		p.after(g.Lease/100, func() { b.next(p, round+1) })
	}
}

// longestWait returns the longest wait so far in leases. Requests that still wait count too.
func (b *prober) longestWait() float64 {
	longest := b.longest
	for p, r := range b.current {
		if r.waiting() && !p.dead {
			longest = max(longest, b.group.now-r.askedAt)
		}
	}
	return float64(longest) / float64(b.group.Lease)
}
