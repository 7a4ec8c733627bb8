// Package store defines where a group keeps its membership: a few small versioned records with compare-and-swap.
//
// Members write their leases and the group's view here, a few times in each lease. No Lock or Unlock touches it.
package store

import (
	"context"
	"errors"
)

// A Record is a key with its current value.
type Record struct {
	Key     string
	Version int64 // positive; never repeats for a key, which callers create only once
	Value   []byte
}

// A Store keeps the records of any number of separate groups. It is safe for concurrent use, and a call returns soon
// after its context ends.
type Store interface {
	// List returns the keys as they stood at one instant during the call, and no value older than that instant.
	List(ctx context.Context, group string) ([]Record, error)

	// Swap writes, linearizably, if the key is at version old. Zero creates; a nil value deletes.
	// ErrConflict means that nothing happened. After any other error the write may still happen.
	Swap(ctx context.Context, group, key string, old int64, value []byte) (version int64, err error)
}

// ErrConflict is returned by Swap when the key is not at the given version.
var ErrConflict = errors.New("store: the record is not at the expected version")
