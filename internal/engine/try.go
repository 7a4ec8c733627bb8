package engine

import (
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
)

// A try is an ordinary request plus a probe. It ends when it is granted, or when the probe shows that the lock is
// really in use. A cached grant is not a use, and neither is another try that is still under way, so of several members
// that try a free lock one wins.
type try struct {
	active bool   // MaxWait has run out
	probe  uint64 // the ID of its latest probe
	heard  grant.Finding
	listed list.Element[*Request] // on tries.unprobed or tries.busy, as heard says
}

type tries struct {
	byProbe   map[uint64]*Request // those that have a probe at the present source
	lastProbe uint64
	unprobed  list.List[*Request] // get a probe once the event has shown that they cannot be granted at once
	busy      list.List[*Request] // are to be refused
}

func (r *Request) trying() bool { return r.options != nil && r.options.try.active }

// beginTry is called when a request's MaxWait has run out.
func (e *Engine) beginTry(r *Request) {
	switch {
	case !e.leased || e.passes.lapsing():
		e.refuse(r, NoLease)
	case r.pooled():
		e.leavePool(r)
		e.joinPool(r, true)
		r.options.try.active = true
	case r.parked() || r.awaited().lost():
		e.refuse(r, Busy)
	default:
		r.awaited().countWriter(r, -1)
		e.touch(r.awaited())
		r.options.try.active = true
		e.tries.needProbe(r)
	}
}

// needProbe sees to it that a try has a probe for the name that it awaits.
func (t *tries) needProbe(r *Request) {
	if try := &r.options.try; t.byProbe[try.probe] == nil && !try.listed.Listed() {
		try.heard, try.listed.Value = 0, r
		t.unprobed.PushBack(&try.listed)
	}
}

// startProbes starts the probe of one try, and reports whether there was one to start.
func (e *Engine) startProbes() bool {
	t := &e.tries
	if t.unprobed.Empty() || e.source == nil || !e.budget.Left() {
		return false
	}
	r := t.unprobed.Front().Value
	t.unprobed.Remove(&r.options.try.listed)
	if t.byProbe == nil {
		t.byProbe = map[uint64]*Request{}
	}
	t.lastProbe++
	r.options.try.probe, t.byProbe[t.lastProbe] = t.lastProbe, r
	e.source.StartProbe(t.lastProbe, r.awaited().name, r.mode)
	return true
}

// endProbe is called when a request stops waiting for one of its names.
func (e *Engine) endProbe(r *Request) {
	t, try := &e.tries, &r.options.try
	switch {
	case !try.listed.Listed():
	case try.heard == grant.FoundBusy:
		t.busy.Remove(&try.listed)
	default:
		t.unprobed.Remove(&try.listed)
	}
	if t.byProbe[try.probe] != nil {
		delete(t.byProbe, try.probe)
		e.source.EndProbe(try.probe)
	}
}

// forgetProbes is called when the source is replaced. The hand-over's walk gives each try a new probe.
func (t *tries) forgetProbes() { t.byProbe = nil }

func (t *tries) hear(r *Request, finding grant.Finding) {
	if try := &r.options.try; try.heard != grant.FoundBusy {
		if try.heard |= finding; try.heard == grant.FoundBusy {
			t.busy.PushBack(&try.listed)
		}
	}
}

// refuseBusyTries refuses one try that has found its lock in use, and reports whether there was one.
func (e *Engine) refuseBusyTries() bool {
	if e.tries.busy.Empty() || !e.budget.Left() {
		return false
	}
	if r := e.tries.busy.Front().Value; r.isScout() {
		e.scoutIsBlocked(r)
	} else {
		e.refuse(r, Busy)
	}
	return true
}
