package engine

import "slices"

// A lost hold keeps this member's requests out until it is released, which may be never. A request for several names
// that would meet one on its way is barred from its first name too, or it would keep other members from those it took.
type bar struct {
	listed element[*Request] // on Engine.barred
	active bool
}

func (r *Request) barred() bool { return r.extra != nil && r.extra.bar.active }

// reviewBar is for a waiting request that has taken none of its names.
func (e *Engine) reviewBar(r *Request) {
	if r.seats() > 1 {
		e.setBarred(r, e.unreleasedLost > 0 && slices.ContainsFunc(r.extra.names[1:], func(name string) bool {
			l, ok := e.byName.Get(name)
			return ok && l.lost()
		}))
	}
}

func (e *Engine) reviewBars() {
	for _, r := range slices.Collect(e.barred.all()) {
		e.reviewBar(*r)
	}
}

func (e *Engine) setBarred(r *Request, barred bool) {
	b := &r.extra.bar
	if barred == b.active {
		return
	}
	if b.active = barred; barred {
		b.listed.value = r
		e.barred.pushBack(&b.listed)
	} else {
		e.barred.remove(&b.listed)
	}
	e.touch(r.awaited())
}
