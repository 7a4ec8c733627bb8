package engine

import "time"

// Most calls in a busy program lock a cached name that nobody else cares about, and unlock it again. These two shortcuts
// do exactly what Acquire and Release would do then, and save the time that it takes to find out that nothing follows.

// AcquireCached is Acquire if the request is plain and a cached grant serves it. Otherwise it does nothing, and returns
// false.
func (e *Engine) AcquireCached(now time.Duration, r *Request, name string, options *Options) bool {
	if e.cache.size == 0 || !options.plain() {
		return false
	}
	l, ok := e.locks.Get(name)
	if !ok || !l.cached || l.grant.mode != options.mode() || !e.isQuiet(l) || e.source.Clock().RunsLow() {
		return false
	}
	e.now = now
	e.cache.remove(l)
	r.since, r.mode, r.listed.Value, r.first.Value = now, l.grant.mode, r, queueEntry{request: r, lock: l}
	e.requests.PushBack(&r.listed)
	l.holders.PushBack(&r.first)
	e.beginHold(r)
	return true
}

// ReleaseToCache is Release if the request is a plain hold, and its grant goes straight into the cache. Otherwise it does
// nothing, and returns false.
func (e *Engine) ReleaseToCache(now time.Duration, r *Request) bool {
	if r.state != Held || r.options != nil || e.cache.disabled || e.cache.size >= e.cache.capacity {
		return false
	}
	l := r.first.Value.lock
	if !l.holders.IsOnly(&r.first) || !e.isQuiet(l) {
		return false
	}
	e.now = now
	e.countRelease(r)
	e.requests.Remove(&r.listed)
	l.holders.Remove(&r.first)
	r.state, r.first.Value.lock = Released, nil
	e.addToCache(l)
	return true
}

// isQuiet reports whether a lock has a grant of the present source, and nobody waits for it, probes it or watches it.
func (e *Engine) isQuiet(l *lock) bool {
	return l.generation == e.generation && l.grant.granted && !l.grant.wanted && l.waiters.Empty() && !l.stalled &&
		!e.closing && e.source.Open() && !e.source.IsObserved(l.name)
}
