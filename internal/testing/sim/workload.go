package sim

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A workload is the callers of every process. Each asks, holds, releases, thinks and asks again.
type workload struct {
	names       []string
	callers     int
	hold, think time.Duration // at most, except for a long hold

	// The chance that a request has each option or mishap.
	shared, also, try, maxWait, minHold, cancel, longHold, forgetful float64

	stopped bool
}

// serve starts the callers of a process. They do not wait for it to join, because real callers also go on asking while
// their member rejoins after a lapse.
func (l *workload) serve(p *process) {
	for range l.callers {
		if !p.isWitness() {
			l.again(p)
		}
	}
}

func (l *workload) again(p *process) {
	p.after(p.world.upTo(l.think), func() {
		if !l.stopped && !p.closing {
			l.call(p)
		}
	})
}

func (l *workload) options(w *world) engine.Options {
	o := engine.Options{Shared: w.chance(l.shared)}
	for len(o.Also) < 3 && w.chance(l.also) {
		o.Also = append(o.Also, pick(w.rand, l.names...))
	}
	if o.Limited = w.chance(l.try); !o.Limited && w.chance(l.maxWait) {
		o.Limited, o.MaxWait = true, w.upTo(4*l.hold)
	}
	if w.chance(l.minHold) {
		o.MinHold = w.upTo(3 * l.hold)
	}
	return o
}

func (l *workload) call(p *process) {
	w := p.world
	r := p.acquire(pick(w.rand, l.names...), l.options(w))
	over := false
	var end func()
	end = func() {
		switch {
		case over:
		case r.held() && w.now < r.keepUntil && !l.stopped:
			p.after(l.hold, end)
		default:
			over = true
			if !r.lost() || !w.chance(l.forgetful) {
				r.release()
			}
			l.again(p)
		}
	}
	r.onAnswer = func() {
		switch {
		case !r.held():
			end()
		case !l.stopped && w.chance(l.longHold):
			p.after(w.upTo(w.leases(1.5)), end)
		default:
			p.after(w.upTo(l.hold), end)
		}
	}
	if w.chance(l.cancel) {
		p.after(w.upTo(pick(w.rand, 4*(w.latency+w.jitter), 2*l.hold)), end)
	}
}
