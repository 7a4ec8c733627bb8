package engine

import (
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/names"
)

// A semaphore is one ordinary lock for each slot, and a request for whichever comes first. So it works with every source.
//
// A request for a slot stands in no lock's queue. It waits in a pool, which sends out scouts: requests of the engine's
// own, at most one for each slot. When a scout reaches the front and could be granted, the pool's first waiter takes its
// place. A pool starts with one scout for each waiter, and sends more only as their probes find slots in use. So a large
// semaphore with room in it costs a few messages, while the waiters for a full one stand in line at every slot.
//
// All of this member's waiters for a semaphore share a pool. A try has one of its own, because it may fail only on what
// was found after it began.
type pool struct {
	key     poolKey
	isTry   bool
	waiters list.List[*Request]
	waiting int

	scouts   list.List[*Request]
	scouted  map[int]bool // by slot; a try's pool keeps those that were found busy
	hopeful  int          // scouts that are neither known to be blocked nor overdue
	blocked  int          // slots that were found in use
	nextSlot int

	toWiden list.Element[*pool]
}

type poolKey struct {
	name string
	size int
}

// slotState is the part of a Request that a semaphore's requests and scouts need.
type slotState struct {
	key      poolKey
	slot     int
	pool     *pool // nil unless the request waits
	inPool   list.Element[*Request]
	isScout  bool
	progress scoutProgress
}

type scoutProgress uint8

const (
	hopeful scoutProgress = iota
	overdue               // no answer has come, perhaps because the slot's holder is dead
	blocked               // the slot is in use
)

type semaphores struct {
	shared  map[poolKey]*pool
	toWiden list.List[*pool]
	random  uint64

	// The slot that was last released here is likely to be free, and may even be cached. It is kept by the hash of the
	// semaphore's name, and a collision costs only a worse guess.
	lastReleased [64]int
}

// Slot returns the slot that a semaphore's request was granted, and zero for any other request.
func (r *Request) Slot() int {
	if r.options == nil || r.options.slot == nil {
		return 0
	}
	return r.options.slot.slot
}

// pooled reports whether the request waits for any slot of a semaphore.
func (r *Request) pooled() bool { return r.inPool() && !r.options.slot.isScout }

func (r *Request) isScout() bool { return r.inPool() && r.options.slot.isScout }

func (r *Request) inPool() bool {
	return r.options != nil && r.options.slot != nil && r.options.slot.pool != nil
}

func (s *semaphores) hint(name string) *int {
	return &s.lastReleased[hashName(name)%uint32(len(s.lastReleased))]
}

func (e *Engine) joinPool(r *Request, isTry bool) {
	s, state := &e.semaphores, r.options.slot
	p := s.shared[state.key]
	if p == nil || isTry {
		p = &pool{key: state.key, isTry: isTry, scouted: map[int]bool{}, nextSlot: *s.hint(state.key.name) % state.key.size}
		if p.toWiden.Value = p; !isTry {
			s.shared[p.key] = p
		}
	}
	state.pool, state.inPool.Value = p, r
	p.waiters.PushBack(&state.inPool)
	p.waiting++
	s.widenLater(p)
}

// leavePool takes a waiter out of its pool. The last one takes the scouts with it.
func (e *Engine) leavePool(r *Request) {
	s, p := &e.semaphores, r.options.slot.pool
	r.options.slot.pool = nil
	p.waiters.Remove(&r.options.slot.inPool)
	if p.waiting--; p.waiting > 0 {
		s.widenLater(p)
		return
	}
	for !p.scouts.Empty() {
		e.recall(p.scouts.Front().Value)
	}
	if p.toWiden.Listed() {
		s.toWiden.Remove(&p.toWiden)
	}
	if !p.isTry {
		delete(s.shared, p.key)
	}
}

func (s *semaphores) widenLater(p *pool) {
	if !p.toWiden.Listed() {
		s.toWiden.PushBack(&p.toWiden)
	}
}

// widenPools sends out one scout that some pool lacks, and reports whether there was anything to do. Each slot that is
// found in use brings further scouts, so their number grows by half with each round trip.
func (e *Engine) widenPools() bool {
	s := &e.semaphores
	if s.toWiden.Empty() || !e.budget.Left() {
		return false
	}
	e.budget.Spend()
	switch p := s.toWiden.Front().Value; {
	case p.isTry && p.blocked == p.key.size:
		e.refuse(p.waiters.Front().Value, Busy)
	case len(p.scouted) < p.key.size && p.hopeful < p.waiting+p.blocked/2:
		e.sendScout(p)
	default:
		s.toWiden.Remove(&p.toWiden)
	}
	return true
}

func (e *Engine) sendScout(p *pool) {
	// After the first guess, start somewhere at random, so that members do not all work through the same slots.
	if len(p.scouted) == 1 {
		e.semaphores.random = e.semaphores.random*6364136223846793005 + 1442695040888963407
		p.nextSlot = int(e.semaphores.random>>33) % p.key.size
	}
	for p.scouted[p.nextSlot] {
		p.nextSlot = (p.nextSlot + 1) % p.key.size
	}
	state := &slotState{key: p.key, slot: p.nextSlot, pool: p, isScout: true}
	scout := &Request{since: e.now, options: &optionState{slot: state, try: try{active: true}}}
	scout.listed.Value, state.inPool.Value = scout, scout
	p.scouts.PushBack(&state.inPool)
	p.scouted[state.slot] = true
	p.hopeful++
	e.requests.PushBack(&scout.listed)
	if e.enqueue(scout, names.Slot(p.key.name, state.slot)); scout.awaited().lost() {
		e.scoutIsBlocked(scout)
		return
	}
	e.tries.needProbe(scout)
	e.timers.set(scout, after(e.now, e.config.ScoutPatience))
}

func (e *Engine) setProgress(scout *Request, progress scoutProgress) {
	state := scout.options.slot
	if state.progress == hopeful {
		state.pool.hopeful--
	}
	if state.progress = progress; progress == blocked {
		state.pool.blocked++
	}
	e.semaphores.widenLater(state.pool)
}

// scoutIsBlocked is called when a scout's slot has been found in use. A try is done with the slot. Otherwise the scout
// stays in line, and needs no probe any more.
func (e *Engine) scoutIsBlocked(scout *Request) {
	e.setProgress(scout, blocked)
	if scout.options.slot.pool.isTry {
		e.removeScout(scout)
		return
	}
	e.timers.stop(scout)
	e.endProbe(scout)
	scout.options.try.active = false
	scout.awaited().countWriter(scout, +1)
}

// recall withdraws a scout, so that its slot may be scouted again.
func (e *Engine) recall(scout *Request) {
	state := scout.options.slot
	switch state.progress {
	case hopeful:
		state.pool.hopeful--
	case blocked:
		state.pool.blocked--
	}
	delete(state.pool.scouted, state.slot)
	e.removeScout(scout)
}

func (e *Engine) removeScout(scout *Request) {
	e.budget.Spend()
	e.timers.stop(scout)
	e.endProbe(scout)
	e.dequeue(scout)
	e.requests.Remove(&scout.listed)
	scout.options.slot.pool.scouts.Remove(&scout.options.slot.inPool)
}

// replaceScout puts a pool's first waiter at the front of a slot's queue, in place of the scout that is there.
func (e *Engine) replaceScout(l *lock, scout *Request) {
	r := scout.options.slot.pool.waiters.Front().Value
	r.options.slot.slot = scout.options.slot.slot
	e.recall(scout)
	e.leavePool(r)
	r.first.Value = queueEntry{request: r, lock: l}
	l.waiters.PushFront(&r.first)
	l.countWriter(r, +1)
}
