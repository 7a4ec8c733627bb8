// Package names holds what every layer knows about lock names: their limit, and a table keyed by them.
package names

import "maps"

// MaxBytes is the length of the longest lock name.
const MaxBytes = 1024

// smallTable is the size below which a table is not worth rebuilding.
const smallTable = 128

// A Table maps names to values. Unlike a map it gives memory back as it empties, and it cannot be ranged over, so
// map order never decides an output. The zero value is ready.
type Table[T any] struct {
	entries map[string]T
	peak    int // the most entries since the map was made
}

// Len returns the number of names.
func (t *Table[T]) Len() int { return len(t.entries) }

// Get returns the value of name.
func (t *Table[T]) Get(name string) (T, bool) {
	v, ok := t.entries[name]
	return v, ok
}

// GetBytes is Get for a name that is still part of a packet. It does not allocate.
func (t *Table[T]) GetBytes(name []byte) (T, bool) {
	v, ok := t.entries[string(name)]
	return v, ok
}

// Set gives name a value.
func (t *Table[T]) Set(name string, v T) {
	if t.entries == nil {
		t.entries = make(map[string]T)
	}
	t.entries[name] = v
	t.peak = max(t.peak, len(t.entries))
}

// Delete forgets name.
func (t *Table[T]) Delete(name string) {
	delete(t.entries, name)
	if t.peak > smallTable && len(t.entries) < t.peak/8 {
		smaller := make(map[string]T, len(t.entries))
		maps.Copy(smaller, t.entries)
		t.entries, t.peak = smaller, len(smaller)
	}
}
