package algorithm

import "github.com/godmutex/go-dmutex/internal/names"

// Lists gives every name a list, and spends memory only on those that are not empty. The zero value is ready.
//
// The list that emptied last lends its array to the next, so that locking and unlocking in turn allocates nothing.
// Hence the one rule: Put a list that you have changed before you Get another.
type Lists[L ~[]E, E any] struct {
	table names.Table[L]
	spare L // empty, and no name's list shares its array
}

// Empty reports whether every name's list is empty.
func (l *Lists[L, E]) Empty() bool { return l.table.Len() == 0 }

// Get returns the list of name.
func (l *Lists[L, E]) Get(name string) L {
	if list, ok := l.table.Get(name); ok {
		return list
	}
	return l.spare
}

// Put makes list the list of name.
func (l *Lists[L, E]) Put(name string, list L) {
	if len(list) == 0 {
		l.table.Delete(name)
		l.spare = list
		return
	}
	l.table.Set(name, list)
	l.spare = nil
}
