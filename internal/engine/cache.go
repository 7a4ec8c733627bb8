package engine

import "time"

// Grants leave the cache in batches, so that their releases share packets.
const (
	minIdle = 500 * time.Millisecond
	maxIdle = 750 * time.Millisecond

	maxCached    = 4096
	evictedBatch = 64
)

// The cache is the grants that this member keeps though nobody here holds or awaits them, longest idle first.
// Locking one again costs no message.
type cache struct {
	locks list[*lock]
	size  int
}

func (c *cache) remove(l *lock) {
	c.locks.remove(&l.listed)
	c.size--
	l.cached = false
}

func (c *cache) deadline() time.Duration {
	if c.locks.empty() {
		return never
	}
	return c.locks.front.value.since + maxIdle
}

func (e *Engine) keep(l *lock) {
	if e.cache.size == maxCached {
		for range evictedBatch {
			e.evictOldest()
		}
	}
	e.cache.locks.pushBack(&l.listed)
	e.cache.size++
	l.cached, l.since = true, e.now
}

func (e *Engine) expireCache() {
	if e.cache.deadline() > e.now {
		return
	}
	for !e.cache.locks.empty() && e.now-e.cache.locks.front.value.since >= minIdle {
		e.evictOldest()
	}
}

func (e *Engine) evictOldest() {
	l := e.cache.locks.front.value
	e.giveBack(l)
	e.touch(l)
}
