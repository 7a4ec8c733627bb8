package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/names"
)

// A workload is the callers of every process. Each asks, holds, releases, thinks and asks again.
type workload struct {
	names       []string
	callers     int
	hold, think time.Duration // at most, except for a long hold

	// The chance that a request has each option or mishap.
	shared, also, try, maxWait, minHold, cancel, longHold, forgetful float64
	semaphore, maxHold, note                                         float64
	slots                                                            []int // the sizes that requests give the semaphore

	// The chance that each process, now and then, watches a name or revokes a hold.
	watch, revoke float64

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
	if !p.isWitness() && l.watch+l.revoke > 0 {
		l.inquireAgain(p)
	}
}

// semaphoreName is the name of the workload's one semaphore.
const semaphoreName = "s"

func (l *workload) inquireAgain(p *process) {
	w := p.world
	p.after(w.upTo(2*l.think), func() {
		if l.stopped || p.closing {
			return
		}
		name := pick(w.rand, l.names...)
		if w.chance(l.semaphore) {
			name = names.Slot(semaphoreName, w.rand.IntN(slices.Max(l.slots)))
		}
		if w.chance(l.watch) {
			p.after(w.upTo(pick(w.rand, 6*(w.latency+w.jitter), l.hold, 2*w.Lease)), p.watch(name).end)
		}
		if granted := w.judge.ledger(name).granted; len(granted) > 0 && w.chance(l.revoke) {
			// The hold is usually the latest one, and otherwise long over.
			q := p.revoke(name, pick(w.rand, granted[len(granted)-1], granted[len(granted)-1], pick(w.rand, granted...)).token)
			q.onHeard = q.end
			p.after(w.upTo(2*w.Lease), q.end)
		}
		l.inquireAgain(p)
	})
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
	if w.chance(l.maxHold) {
		o.MaxHold = 1 + w.upTo(2*l.hold)
	}
	if w.chance(l.note) {
		o.Note = strconv.Itoa(w.requests)
	}
	return o
}

func (l *workload) call(p *process) {
	w := p.world
	name, options := pick(w.rand, l.names...), l.options(w)
	if w.chance(l.semaphore) {
		name, options.Slots, options.Shared, options.Also = semaphoreName, pick(w.rand, l.slots...), false, nil
	}
	r := p.acquire(name, options)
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
		case !r.held() && r.state != engine.Revoked:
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
