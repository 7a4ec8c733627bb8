package storetest

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A wrapper is a store with either method replaced. Its writes take a millisecond of simulated time.
type wrapper struct {
	inner store.Store
	list  func(ctx context.Context, group string) ([]store.Record, error)
	swap  func(ctx context.Context, w write) (int64, error)
}

type write struct {
	group, key string
	old        int64
	value      []byte
}

func newWrapper(change func(*wrapper)) *wrapper {
	s := &wrapper{inner: store.NewMemory()}
	s.list, s.swap = s.inner.List, s.apply
	change(s)
	return s
}

func (s *wrapper) List(ctx context.Context, group string) ([]store.Record, error) {
	return s.list(ctx, group)
}

func (s *wrapper) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	time.Sleep(time.Millisecond)
	return s.swap(ctx, write{group, key, old, value})
}

func (s *wrapper) apply(ctx context.Context, w write) (int64, error) {
	return s.inner.Swap(ctx, w.group, w.key, w.old, w.value)
}

func (s *wrapper) all(group string) []store.Record {
	records, _ := s.inner.List(context.Background(), group) // fails only with its context
	return records
}

func (s *wrapper) current(group, key string) store.Record {
	for _, r := range s.all(group) {
		if r.Key == key {
			return r
		}
	}
	return store.Record{}
}

// force writes whatever the version.
func (s *wrapper) force(ctx context.Context, w write) (int64, error) {
	for {
		w.old = s.current(w.group, w.key).Version
		if version, err := s.apply(ctx, w); !errors.Is(err, store.ErrConflict) {
			return version, err
		}
	}
}

func forcingIf(condition func(*wrapper, write) bool) func(*wrapper) {
	return func(s *wrapper) {
		s.swap = func(ctx context.Context, w write) (int64, error) {
			if condition(s, w) {
				return s.force(ctx, w)
			}
			return s.apply(ctx, w)
		}
	}
}

func rewriting(change func(*write)) func(*wrapper) {
	return func(s *wrapper) {
		s.swap = func(ctx context.Context, w write) (int64, error) {
			change(&w)
			return s.apply(ctx, w)
		}
	}
}

func renamingGroups(rename func(string) string) func(*wrapper) {
	return func(s *wrapper) {
		rewriting(func(w *write) { w.group = rename(w.group) })(s)
		s.list = func(ctx context.Context, group string) ([]store.Record, error) {
			return s.inner.List(ctx, rename(group))
		}
	}
}

// readingTwice makes a listing out of two that are some writes apart.
func readingTwice(merge func(early, late []store.Record) []store.Record) func(*wrapper) {
	return func(s *wrapper) {
		s.list = func(ctx context.Context, group string) ([]store.Record, error) {
			early := s.all(group)
			time.Sleep(4500 * time.Microsecond)
			late, err := s.inner.List(ctx, group)
			return merge(early, late), err
		}
	}
}

// withValuesOf returns the keys of one listing, with the values of another where it has them.
func withValuesOf(keys, values []store.Record) []store.Record {
	for _, r := range values {
		if i := slices.IndexFunc(keys, func(k store.Record) bool { return k.Key == r.Key }); i >= 0 {
			keys[i] = r
		}
	}
	return keys
}

var brokenStores = []struct {
	fault    string
	caughtBy string // the start of a check's name
	change   func(*wrapper)
}{
	{"deletes any version", "a swap at another", forcingIf(func(_ *wrapper, w write) bool { return w.value == nil })},
	{"creates over a record", "a swap at another", forcingIf(func(_ *wrapper, w write) bool { return w.old == 0 })},
	{"takes -1 for any version", "a swap at another", forcingIf(func(_ *wrapper, w write) bool { return w.old == -1 })},
	{"brings a deleted record back", "a swap at another", forcingIf(func(s *wrapper, w write) bool {
		return w.value != nil && s.current(w.group, w.key).Version == 0
	})},
	{"compares 32 bits", "a swap at another", rewriting(func(w *write) { w.old = int64(int32(w.old)) })},
	{"compares, then writes", "one of several", forcingIf(func(s *wrapper, w write) bool {
		defer time.Sleep(time.Millisecond)
		return s.current(w.group, w.key).Version == w.old
	})},
	{"hashes the value for a version", "a record is created", func(s *wrapper) {
		hash := func(value []byte) int64 { return 1 + int64(crc32.ChecksumIEEE(value)) }
		s.swap = func(ctx context.Context, w write) (int64, error) {
			_, err := s.force(ctx, w)
			return hash(w.value), err
		}
		s.list = func(_ context.Context, group string) ([]store.Record, error) {
			records := s.all(group)
			for i, r := range records {
				records[i].Version = hash(r.Value)
			}
			return records, nil
		}
	}},
	{"deletes on an empty value", "an empty value", rewriting(func(w *write) { w.value = append([]byte(nil), w.value...) })},
	{"cuts values at 64 KiB", "a large value", rewriting(func(w *write) { w.value = w.value[:min(len(w.value), 1<<16)] })},
	{"keeps values as text", "a large value", rewriting(func(w *write) { w.value = bytes.ToValidUTF8(w.value, nil) })},
	{"lists one page", "a large group", func(s *wrapper) {
		s.list = func(_ context.Context, group string) ([]store.Record, error) {
			records := s.all(group)
			return records[:min(len(records), 1000)], nil
		}
	}},
	{"keeps the caller's value", "values are not shared", sharingValues(func(value []byte) []byte { return value })},
	{"hands out its own value", "values are not shared", sharingValues(bytes.Clone)},
	{"folds the case of groups", "any string names a separate group", renamingGroups(strings.ToLower)},
	{"trims groups", "any string names a separate group", renamingGroups(strings.TrimSpace)},
	{"cuts groups at 63 bytes", "any string names a separate group", renamingGroups(func(g string) string {
		return g[:min(len(g), 63)]
	})},
	{"escapes slashes but not percent signs", "any string names a separate group", renamingGroups(func(g string) string {
		return strings.ReplaceAll(g, "/", "%2F")
	})},
	{"ends keys at NUL", "any string names a separate key", rewriting(func(w *write) {
		w.key, _, _ = strings.Cut(w.key, "\x00")
	})},
	{"ignores the context of List", "a call with an ended", func(s *wrapper) {
		s.list = func(_ context.Context, group string) ([]store.Record, error) { return s.all(group), nil }
	}},
	{"ignores the context of Swap", "a call with an ended", func(s *wrapper) {
		s.swap = func(_ context.Context, w write) (int64, error) { return s.apply(context.Background(), w) }
	}},
	{"resends after a timeout", "an interrupted swap", func(s *wrapper) {
		s.swap = func(ctx context.Context, w write) (int64, error) {
			version, err := s.apply(ctx, w)
			time.Sleep(time.Millisecond)
			if err == nil && ctx.Err() != nil {
				return s.apply(context.Background(), w)
			}
			return version, err
		}
	}},
	{"shares a listing among callers", "a listing shows every", func(s *wrapper) {
		var mu sync.Mutex
		var cached []store.Record
		var expires time.Time
		s.list = func(_ context.Context, group string) ([]store.Record, error) {
			mu.Lock()
			defer mu.Unlock()
			if time.Now().After(expires) {
				cached, expires = s.all(group), time.Now().Add(2*time.Millisecond)
			}
			return cached, nil
		}
	}},
	{"lists in two pages", "a listing shows one", readingTwice(func(early, late []store.Record) []store.Record {
		return append(
			slices.DeleteFunc(early, func(r store.Record) bool { return r.Key >= "m" }),
			slices.DeleteFunc(late, func(r store.Record) bool { return r.Key < "m" })...)
	})},
	{"drops keys that went meanwhile", "a listing shows one", readingTwice(func(early, late []store.Record) []store.Record {
		return slices.DeleteFunc(late, func(r store.Record) bool {
			return !slices.ContainsFunc(early, func(e store.Record) bool { return e.Key == r.Key })
		})
	})},
	{"reads values before keys", "a listing shows one", readingTwice(func(early, late []store.Record) []store.Record {
		return withValuesOf(late, early)
	})},
}

func sharingValues(keep func([]byte) []byte) func(*wrapper) {
	return func(s *wrapper) {
		var kept []byte
		rewriting(func(w *write) { kept = keep(w.value) })(s)
		s.list = func(_ context.Context, group string) ([]store.Record, error) {
			records := s.all(group)
			records[0].Value = kept
			return records, nil
		}
	}
}

func TestBrokenStoresAreCaught(t *testing.T) {
	used := make(map[string]bool)
	for _, broken := range brokenStores {
		i := slices.IndexFunc(checks, func(c check) bool { return strings.HasPrefix(c.name, broken.caughtBy) })
		require.GreaterOrEqual(t, i, 0, "no check is named %q", broken.caughtBy)
		used[checks[i].name] = true
		t.Run(broken.fault, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				err := checks[i].on(t.Context(), newWrapper(broken.change))
				require.Error(t, err)
				assert.Less(t, time.Since(start), checkTimeout, "the check must see the fault, not time out")
				t.Log(err)
			})
		})
	}
	assert.Len(t, used, len(checks), "every check must be shown to fail")
}

func TestAStoreMayListValuesNewerThanItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range checks {
			assert.NoError(t, c.on(t.Context(), newWrapper(readingTwice(withValuesOf))), c.name)
		}
	})
}

func TestRunsMayShareAStore(t *testing.T) {
	shared := store.NewMemory()
	for range 2 {
		Run(t, func(*testing.T) store.Store { return shared })
	}
}
