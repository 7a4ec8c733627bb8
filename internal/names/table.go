// Package names holds what every layer knows about lock names: their limit, and a table keyed by them.
package names

import (
	"hash/maphash"
	"maps"
)

// MaxBytes is the length of the longest lock name.
const MaxBytes = 1024

const (
	// A Go map never shrinks, so one that has mostly emptied is copied into a smaller one. A map that never had more
	// than smallMap entries is not worth that.
	smallMap = 128

	// Copying a huge map would keep the node's mutex for long. So a table that grows beyond splitAbove entries is
	// split into shardCount maps, which shrink one at a time.
	splitAbove = 1 << 14
	shardCount = 256
)

// A Table maps names to values. Unlike a map it gives memory back as it empties, and it cannot be ranged over, so
// map order never decides an output. The zero value is ready.
type Table[T any] struct {
	size   int
	whole  shard[T]              // has the entries while shards is nil
	shards *[shardCount]shard[T] // has them from the split until the table is empty
	seed   maphash.Seed          // picks a name's shard, which no caller can see
}

type shard[T any] struct {
	entries map[string]T
	peak    int // the most entries since the map was made
}

// Len returns the number of names.
func (t *Table[T]) Len() int { return t.size }

// Get returns the value of name.
func (t *Table[T]) Get(name string) (T, bool) {
	v, ok := t.shardOf(name).entries[name]
	return v, ok
}

// Has reports whether name has a value. For an empty table that costs next to nothing.
func (t *Table[T]) Has(name string) (ok bool) {
	if t.size > 0 {
		_, ok = t.Get(name)
	}
	return ok
}

// GetBytes is Get for a name that is still part of a packet. It does not allocate.
func (t *Table[T]) GetBytes(name []byte) (T, bool) {
	s := &t.whole
	if t.shards != nil {
		s = &t.shards[maphash.Bytes(t.seed, name)%shardCount]
	}
	v, ok := s.entries[string(name)]
	return v, ok
}

// Set gives name a value.
func (t *Table[T]) Set(name string, v T) {
	t.size += t.shardOf(name).set(name, v)
	if t.shards == nil && t.size > splitAbove {
		t.shards, t.seed = new([shardCount]shard[T]), maphash.MakeSeed()
		for name, v := range t.whole.entries {
			t.shardOf(name).set(name, v)
		}
		t.whole = shard[T]{}
	}
}

// Delete forgets name.
func (t *Table[T]) Delete(name string) {
	if t.size -= t.shardOf(name).delete(name); t.size == 0 {
		t.shards = nil
	}
}

func (t *Table[T]) shardOf(name string) *shard[T] {
	if t.shards == nil {
		return &t.whole
	}
	return &t.shards[maphash.String(t.seed, name)%shardCount]
}

func (s *shard[T]) set(name string, v T) (added int) {
	if s.entries == nil {
		s.entries = make(map[string]T)
	}
	before := len(s.entries)
	s.entries[name] = v
	s.peak = max(s.peak, len(s.entries))
	return len(s.entries) - before
}

func (s *shard[T]) delete(name string) (removed int) {
	before := len(s.entries)
	delete(s.entries, name)
	if s.peak > smallMap && len(s.entries) < s.peak/8 {
		smaller := make(map[string]T, len(s.entries))
		maps.Copy(smaller, s.entries)
		s.entries, s.peak = smaller, len(smaller)
	}
	return before - len(s.entries)
}
