package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/list"
)

const (
	// A grant leaves the cache when it has been idle for between these two times, so that releases share packets.
	minIdle = 500 * time.Millisecond
	maxIdle = 750 * time.Millisecond

	firstCapacity = 16
	maxCapacity   = 4096

	// Giving a grant back may take a message to each of many members, so a full cache expires over several events.
	expiriesPerEvent = 128
)

// The cache is the grants that this member keeps though nobody here holds or awaits them. Locking one again costs no
// message. But if the member dies, its cached names are blocked for a lease like those that it held.
//
// So unless it is fixed, the cache is only as large as has been paying. It grows by one for each request that a larger
// cache would have served, and shrinks by one for each that none would have, and by a quarter when another member has to
// recall a grant. A member that locks names at random thus keeps only the latest, and one that cycles through a few
// keeps them all.
type cache struct {
	disabled       bool
	fixed          bool             // the capacity stays at its greatest: see Config.FullCache
	locks          list.List[*lock] // longest idle first
	size, capacity int
	evictions      *[maxCapacity]eviction // by the name's hash; nil until the first
}

// An eviction remembers a grant that was given back for want of capacity.
type eviction struct {
	nameHash uint32
	at       time.Duration
}

func newCache(config Config) cache {
	c := cache{disabled: config.NoCache, fixed: config.FullCache, capacity: firstCapacity}
	if c.fixed {
		c.capacity = maxCapacity
	}
	return c
}

func (c *cache) resize(capacity int) {
	if !c.fixed {
		c.capacity = min(max(capacity, 1), maxCapacity)
	}
}

func (c *cache) remove(l *lock) {
	c.locks.Remove(&l.listed)
	c.size--
	l.cached = false
}

func (c *cache) deadline() time.Duration {
	if c.locks.Empty() {
		return never
	}
	return c.locks.Front().Value.idleSince + maxIdle
}

// noteMiss is called when the source has to be asked for a name.
func (c *cache) noteMiss(name string, now time.Duration) {
	if c.evictions != nil {
		hash := hashName(name)
		if last := &c.evictions[hash%maxCapacity]; last.nameHash == hash && now-last.at < minIdle {
			*last = eviction{}
			c.resize(c.capacity + 1)
			return
		}
	}
	c.resize(c.capacity - 1)
}

func (c *cache) noteRecall() { c.resize(c.capacity * 3 / 4) }

func (c *cache) noteEviction(name string, now time.Duration) {
	if c.fixed {
		return
	}
	if c.evictions == nil {
		c.evictions = new([maxCapacity]eviction)
	}
	hash := hashName(name)
	c.evictions[hash%maxCapacity] = eviction{nameHash: hash, at: now}
}

// hashName is 32-bit FNV-1a. Package hash/fnv would copy the name, and hash/maphash would differ from run to run.
func hashName(name string) uint32 {
	hash := uint32(2166136261)
	for i := range len(name) {
		hash = (hash ^ uint32(name[i])) * 16777619
	}
	return hash
}

func (e *Engine) addToCache(l *lock) {
	c := &e.cache
	c.locks.PushBack(&l.listed)
	c.size++
	l.cached, l.idleSince = true, e.now
	for c.size > c.capacity {
		c.noteEviction(c.locks.Front().Value.name, e.now)
		e.evictOldest()
	}
}

func (e *Engine) expireCache() {
	if e.cache.deadline() > e.now {
		return
	}
	for range min(e.cache.size, expiriesPerEvent) {
		if e.now-e.cache.locks.Front().Value.idleSince < minIdle {
			return
		}
		e.evictOldest()
	}
}

// evictOldest gives a grant back whether or not the source has room. The cache's size bounds what that can add.
func (e *Engine) evictOldest() {
	l := e.cache.locks.Front().Value
	e.releaseGrant(l)
	e.touch(l)
}
