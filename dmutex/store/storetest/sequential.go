package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// Each check joins its steps with cmp.Or, which runs them all in order and reports the first failure. A step that
// reads a record comes in a later statement than the one that writes it.

func checkLifeCycle(g group) error {
	r, other := store.Record{Key: "member"}, store.Record{Key: "member-2"}
	if err := cmp.Or(g.want(), g.write(&other, []byte("other"))); err != nil {
		return err
	}
	var versions []int64
	for _, value := range []string{"a", "a", "b", "a", "b", "b"} {
		if err := g.write(&r, []byte(value)); err != nil {
			return err
		}
		if slices.Contains(versions, r.Version) {
			return fmt.Errorf("a key returned to version %d, after %v", r.Version, versions)
		}
		versions = append(versions, r.Version)
		if err := g.want(r, other); err != nil {
			return err
		}
	}
	return cmp.Or(g.write(&r, nil), g.want(other))
}

func checkConflicts(g group) error {
	r, value := store.Record{Key: "view"}, []byte("intruder")
	if err := g.write(&r, []byte("first")); err != nil {
		return err
	}
	stale := r.Version
	if err := g.write(&r, []byte("second")); err != nil {
		return err
	}
	current := r.Version
	// The last few catch a system whose own versions have 32 bits, or in which -1 matches any.
	for _, old := range []int64{stale, current + 1, current ^ 1<<32, current | math.MaxUint32, math.MaxInt64, -1} {
		if old == current {
			continue
		}
		if err := cmp.Or(g.wantConflict(r.Key, old, value), g.wantConflict(r.Key, old, nil), g.want(r)); err != nil {
			return err
		}
	}
	err := cmp.Or(
		g.wantConflict(r.Key, 0, value), g.wantConflict(r.Key, 0, r.Value), g.wantConflict(r.Key, 0, nil),
		g.wantConflict("absent", current, value), g.wantConflict("absent", current, nil),
		g.want(r))
	if err != nil {
		return err
	}
	// A member that has been struck off must not renew.
	return cmp.Or(g.write(&r, nil), g.wantConflict("view", current, value), g.wantConflict("view", current, nil), g.want())
}

// writeEach takes one record through some values.
func (g group) writeEach(values ...[]byte) error {
	r := store.Record{Key: "view"}
	for _, value := range values {
		if err := g.write(&r, value); err != nil {
			return err
		}
		if err := g.want(r); err != nil {
			return err
		}
	}
	return nil
}

func checkEmptyValue(g group) error { return g.writeEach([]byte{}, []byte("full"), []byte{}) }

func checkLargeValue(g group) error {
	value := make([]byte, 256<<10)
	for i := range value {
		value[i] = byte(i + i>>8)
	}
	return g.writeEach(value, value[1:])
}

func checkLargeGroup(g group) error {
	const writers = 8
	records := make([]store.Record, 1025) // the largest group, and its view
	err := together(writers, func(writer int) (err error) {
		for i := writer; i < len(records) && err == nil; i += writers {
			records[i].Key = fmt.Sprint("member-", i)
			err = g.write(&records[i], fmt.Appendf(nil, "%60d", i))
		}
		return err
	})
	if err != nil {
		return err
	}
	return g.want(records...)
}

func checkAliasing(g group) error {
	r := store.Record{Key: "view"}
	for _, text := range []string{"created", "changed"} {
		value := []byte(text)
		if err := g.write(&r, value); err != nil {
			return err
		}
		clear(value)
		listed, err := g.wantAmong(r)
		if err != nil {
			return fmt.Errorf("after the caller reused the value that it gave to Swap: %w", err)
		}
		clear(listed[r.Key].Value)
		if err := g.want(r); err != nil {
			return fmt.Errorf("after the caller changed a value that it got from List: %w", err)
		}
	}
	return nil
}

// awkwardNames mean something in paths, patterns, SQL or escapes, or differ only in a way that some systems ignore.
var awkwardNames = []string{
	"a", "A", "ab", "a ", " a", "a/", "a/b", "a//b", "/a", "/", ".", "..", "../a", "a%2Fb", "%2E", "%", "_", "*", "a+b",
	"a b", "a\x00", "a\x00b", "\xff", "\xfe", "a\n", `\`, `\x61`, `'`, `"`, `'; DELETE FROM t; --`, "$1", "zookeeper",
	"\u00e9", "e\u0301", "锁", "🔒",
	strings.Repeat("\xff", 255), strings.Repeat("n", 255), strings.Repeat("n", 254) + "m",
}

func checkGroupNames(g group) error {
	// With these keys, group "a" and key "b/k" meet group "a/b" and key "k" in a store that only joins them.
	keys := []string{"k", "b/k", "bk"}
	records := make([][]store.Record, len(awkwardNames))
	for i, name := range awkwardNames {
		g.name, records[i] = name, make([]store.Record, len(keys))
		for j, key := range keys {
			records[i][j].Key = key
			if err := g.write(&records[i][j], []byte(name)); err != nil {
				return err
			}
		}
	}
	for i, name := range awkwardNames {
		g.name = name
		if err := g.want(records[i]...); err != nil {
			return err
		}
		for _, r := range records[i] { // these groups' names are not random, so leave them empty for the next run
			if err := g.write(&r, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkKeys(g group) error {
	records := make([]store.Record, len(awkwardNames))
	for i, key := range awkwardNames {
		records[i].Key = key
		if err := g.write(&records[i], []byte(key)); err != nil {
			return err
		}
	}
	for i := range records {
		if err := g.want(records[i:]...); err != nil {
			return err
		}
		if err := g.write(&records[i], nil); err != nil {
			return err
		}
	}
	return g.want()
}

func checkEndedContext(g group) error {
	cancelled, cancel := context.WithCancel(g.ctx)
	cancel()
	expired, cancel := context.WithDeadline(g.ctx, time.Unix(0, 0))
	defer cancel()
	for i, ctx := range []context.Context{cancelled, expired} {
		if _, err := g.store.List(ctx, g.name); !errors.Is(err, ctx.Err()) {
			return fmt.Errorf("List gave %s, want %w", outcome(err), ctx.Err())
		}
		_, err := g.store.Swap(ctx, g.name, fmt.Sprint("member-", i), 0, []byte("late"))
		if !errors.Is(err, ctx.Err()) || errors.Is(err, store.ErrConflict) {
			return fmt.Errorf("Swap gave %s, want %w", outcome(err), ctx.Err())
		}
	}
	_, err := g.list()
	return err
}
