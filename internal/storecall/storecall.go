// Package storecall turns the two methods of a store into values, so that passive code can use one.
package storecall

import (
	"context"
	"errors"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// A Call is a List if Key is empty, and otherwise a Swap. It gets exactly one Result.
type Call struct {
	ID      uint64 // unique for the caller
	Key     string
	Old     int64
	Value   []byte        // nil deletes
	Timeout time.Duration // after which the Result is an error; the embedded store may double it on a starved process

	// Renewal marks a Swap of a record that only the caller writes. A store may then ignore Old as long as the record
	// exists, so that several such calls can succeed in one round trip. The embedded store does.
	Renewal bool
}

// IsList reports whether c is a List.
func (c Call) IsList() bool { return c.Key == "" }

// A Result is the outcome of the Call with the same ID. Its receiver may keep it, and does not change it.
type Result struct {
	ID      uint64
	Records []store.Record // of a List, in any order
	Version int64          // of a Swap
	Err     error

	// LeaseCap is the longest lease that this result may be trusted for, or zero if the store sets no limit. An embedded
	// store that is founded anew waits only so long for the leases of the one before it.
	LeaseCap time.Duration
}

// ErrReplaced says that the store has been founded anew: everything read before is void, and no Call made before this
// Result takes effect in the new store.
var ErrReplaced = errors.New("the embedded store was founded anew")

// Run makes the call on s. The caller bounds ctx by c.Timeout.
func (c Call) Run(ctx context.Context, s store.Store, group string) Result {
	result := Result{ID: c.ID}
	if c.IsList() {
		result.Records, result.Err = s.List(ctx, group)
	} else {
		result.Version, result.Err = s.Swap(ctx, group, c.Key, c.Old, c.Value)
	}
	return result
}
