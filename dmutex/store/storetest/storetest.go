// Package storetest checks that a [store.Store] keeps its contract.
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) store.Store { return newStore(t) })
//	}
//
// It cannot crash or partition the system behind the store, so passing says nothing of durability or failover.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

const checkTimeout = time.Minute

type check struct {
	name string
	run  func(group) error
}

var checks = []check{
	{"a record is created, rewritten and deleted", checkLifeCycle},
	{"a swap at another version changes nothing", checkConflicts},
	{"an empty value is not a deletion", checkEmptyValue},
	{"a large value comes back whole", checkLargeValue},
	{"a large group is listed whole", checkLargeGroup},
	{"values are not shared with the caller", checkAliasing},
	{"any string names a separate group", checkGroupNames},
	{"any string names a separate key", checkKeys},
	{"a call with an ended context fails", checkEndedContext},
	{"an interrupted swap is no conflict", checkInterruptedSwaps},
	{"one of several racing swaps wins", checkRacingSwaps},
	{"a listing shows every completed write", checkFreshListings},
	{"a listing shows one instant", checkAtomicListings},
}

// Run checks a store, in subtests of t. It calls newStore for each of them. The stores may share their data, as long
// as nothing else uses it meanwhile; some records are left behind.
func Run(t *testing.T, newStore func(t *testing.T) store.Store) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			if err := c.on(t.Context(), newStore(t)); err != nil {
				t.Error(err)
			}
		})
	}
}

func (c check) on(ctx context.Context, s store.Store) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return c.run(group{ctx, s, "storetest-" + rand.Text()})
}

// A group is the part of a store on which one check works. Its methods fail if the store does anything unexpected.
type group struct {
	ctx   context.Context
	store store.Store
	name  string
}

func (g group) swap(key string, old int64, value []byte) (int64, error) {
	version, err := g.store.Swap(g.ctx, g.name, key, old, value)
	if err == nil && value != nil && (version <= 0 || version == old) {
		err = fmt.Errorf("it returned version %d, want a new positive one", version)
	}
	if err != nil {
		return 0, fmt.Errorf("Swap(%q, %q, %d, %s): %w", g.name, key, old, show(value), err)
	}
	return version, nil
}

// write takes r to a new value, or deletes it, and keeps r up to date.
func (g group) write(r *store.Record, value []byte) (err error) {
	r.Value = bytes.Clone(value)
	r.Version, err = g.swap(r.Key, r.Version, value)
	return err
}

func (g group) wantConflict(key string, old int64, value []byte) error {
	_, err := g.store.Swap(g.ctx, g.name, key, old, value)
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return fmt.Errorf("Swap(%q, %q, %d, %s) gave %s, want ErrConflict", g.name, key, old, show(value), outcome(err))
}

func (g group) list() (map[string]store.Record, error) {
	records, err := g.store.List(g.ctx, g.name)
	if err != nil {
		return nil, fmt.Errorf("List(%q): %w", g.name, err)
	}
	byKey := make(map[string]store.Record, len(records))
	for _, r := range records {
		if _, repeated := byKey[r.Key]; repeated {
			return nil, fmt.Errorf("List(%q) has key %q twice", g.name, r.Key)
		}
		byKey[r.Key] = r
	}
	return byKey, nil
}

// want checks that the group has exactly these records.
func (g group) want(records ...store.Record) error {
	listed, err := g.wantAmong(records...)
	if err == nil && len(listed) != len(records) {
		return fmt.Errorf("List(%q) has %d records, want %d", g.name, len(listed), len(records))
	}
	return err
}

// wantAmong checks that the group has these records, and returns all that it has.
func (g group) wantAmong(records ...store.Record) (map[string]store.Record, error) {
	listed, err := g.list()
	if err != nil {
		return nil, err
	}
	for _, want := range records {
		got, ok := listed[want.Key]
		if !ok {
			return nil, fmt.Errorf("List(%q) lacks key %q", g.name, want.Key)
		}
		if got.Version != want.Version || !bytes.Equal(got.Value, want.Value) {
			return nil, fmt.Errorf("List(%q) has key %q at version %d with %s, want version %d with %s",
				g.name, want.Key, got.Version, show(got.Value), want.Version, show(want.Value))
		}
	}
	return listed, nil
}

// together runs f(0) … f(n-1) at once.
func together(n int, f func(i int) error) error {
	errs := make([]error, n)
	start := make(chan struct{})
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() {
			<-start
			errs[i] = f(i)
		})
	}
	close(start)
	running.Wait()
	return errors.Join(errs...)
}

func show(value []byte) string {
	if value == nil {
		return "nil"
	}
	return fmt.Sprintf("%.40q (%d bytes)", value, len(value))
}

func outcome(err error) string {
	if err == nil {
		return "no error"
	}
	return fmt.Sprintf("the error %q", err)
}
