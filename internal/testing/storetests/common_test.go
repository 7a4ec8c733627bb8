package storetests

import (
	"context"
	"crypto/rand"
	"io"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/storetest"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// patience bounds waits that end much sooner unless something is broken.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// sumOf adds up the numbers that a pattern captures.
func sumOf(t *testing.T, pattern string, from io.Reader) (sum int) {
	text, err := io.ReadAll(from)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		n, err := strconv.Atoi(string(match[1]))
		require.NoError(t, err)
		sum += n
	}
	return sum
}

// A lease is a record that is renewed the way a member renews its own.
type lease struct {
	store   store.Store
	group   string
	version int64
}

func newLease(t *testing.T, s store.Store) *lease {
	t.Helper()
	l := &lease{store: s, group: rand.Text()}
	l.renew(t)
	return l
}

func (l *lease) try(ctx context.Context) error {
	version, err := l.store.Swap(ctx, l.group, "member", l.version, []byte("lease"))
	if err == nil {
		l.version = version
	}
	return err
}

func (l *lease) renew(t *testing.T) {
	t.Helper()
	require.NoError(t, l.try(within(t, patience)))
}

// recover tries until the store works again. An attempt whose outcome was unknown may have changed the version.
func (l *lease) recover(t *testing.T) {
	t.Helper()
	start := time.Now()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		records, err := l.store.List(ctx, l.group)
		require.NoError(c, err)
		require.Len(c, records, 1)
		l.version = records[0].Version
		require.NoError(c, l.try(ctx))
	}, patience, 20*time.Millisecond)
	t.Logf("the store worked again after %v", time.Since(start).Round(time.Millisecond))
}

// survive checks that the last acknowledged write is still there after a fault during which nothing was written.
func (l *lease) survive(t *testing.T, fault func()) {
	t.Helper()
	untouched := newLease(t, l.store)
	fault()
	l.recover(t)
	untouched.recoverUnchanged(t)
}

// recoverUnchanged waits until the store lists again, and checks that the record is as l last wrote it.
func (l *lease) recoverUnchanged(t *testing.T) {
	t.Helper()
	var records []store.Record
	require.Eventually(t, func() bool {
		var err error
		records, err = l.store.List(within(t, time.Second), l.group)
		return err == nil
	}, patience, 20*time.Millisecond)
	require.Equal(t, []store.Record{{Key: "member", Version: l.version, Value: []byte("lease")}}, records)
}

// A singleServer is a store on one server, with what it takes to test it.
type singleServer struct {
	cluster     *servers.Cluster
	open        func(t *testing.T) store.Store
	deleteGroup func(t *testing.T, group string) // as the docs tell an operator to
}

func (s singleServer) run(t *testing.T) {
	t.Run("keeps the contract", func(t *testing.T) { storetest.Run(t, s.open) })
	t.Run("no version from before an operator's deletion matches after it", s.testDeletion)
	t.Run("after an operator's deletion a holder is told, and locking resumes", s.testDeletionUnderAHolder)
	t.Run("calls to a frozen server end with their contexts", s.testFrozenServer)
	t.Run("a killed server is named, and keeps what it acknowledged", s.testKilledServer)
}

func (s singleServer) testDeletion(t *testing.T) {
	l := newLease(t, s.open(t))
	for range 3 {
		before := l.version
		s.deleteGroup(t, l.group)
		records, err := l.store.List(t.Context(), l.group)
		require.NoError(t, err)
		require.Empty(t, records)
		require.ErrorIs(t, l.try(t.Context()), store.ErrConflict)

		l.version = 0
		l.renew(t)
		for _, value := range [][]byte{[]byte("late"), nil} {
			_, err = l.store.Swap(t.Context(), l.group, "member", before, value)
			require.ErrorIs(t, err, store.ErrConflict)
		}
		l.recoverUnchanged(t)
	}
}

func (s singleServer) testFrozenServer(t *testing.T) {
	l := newLease(t, s.open(t))
	s.cluster.Pause(0)
	failures := make(chan error, 200) // more than any store runs at once
	for range cap(failures) / 2 {
		ctx := within(t, 200*time.Millisecond)
		go func() {
			_, err := l.store.List(ctx, l.group)
			failures <- err
		}()
		go func() {
			_, err := l.store.Swap(ctx, l.group, "member", l.version, []byte("lease"))
			failures <- err
		}()
	}
	for range cap(failures) {
		select {
		case err := <-failures:
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		case <-time.After(patience):
			require.FailNow(t, "a call outlived its context")
		}
	}
	s.cluster.Resume(0)
	l.recover(t)
}

func (s singleServer) testKilledServer(t *testing.T) {
	l := newLease(t, s.open(t))
	l.survive(t, func() {
		s.cluster.Kill(0)
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			err := l.try(within(t, 300*time.Millisecond))
			require.ErrorContains(c, err, s.cluster.Addrs()[0])
			assert.NotErrorIs(c, err, store.ErrConflict)
			assert.Regexp(c, "unreachable|connection refused", err.Error())
		}, patience, 20*time.Millisecond)
		assert.Regexp(t, "unreachable|connection refused", joinError(t, l.store).Error())
		require.NoError(t, s.cluster.Restart(t.Context()))
	})
}

// testCluster checks a store on three servers. open connects to the given ones.
func testCluster(t *testing.T, cluster *servers.Cluster, open func(t *testing.T, addrs ...string) store.Store) {
	addrs := cluster.Addrs()
	leader := func(t *testing.T) int {
		i, err := cluster.Leader(t.Context())
		require.NoError(t, err)
		return i
	}

	t.Run("keeps the contract", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store { return open(t, addrs...) })
	})

	t.Run("a follower that has fallen behind lists the latest write", func(t *testing.T) {
		first := leader(t)
		follower := (first + 1) % len(addrs)
		l, reader := newLease(t, open(t, addrs[first])), open(t, addrs[follower])
		for range 10 {
			cluster.Pause(follower)
			// The pause is kept short, as a ZooKeeper leader drops a follower that is silent for three seconds.
			for writes, start := 0, time.Now(); writes < 20 && time.Since(start) < 300*time.Millisecond; writes++ {
				l.renew(t)
			}
			time.AfterFunc(10*time.Millisecond, func() { cluster.Resume(follower) }) // with the request waiting
			records, err := reader.List(within(t, patience), l.group)
			require.NoError(t, err)
			require.Equal(t, []store.Record{{Key: "member", Version: l.version, Value: []byte("lease")}}, records)
		}
	})

	t.Run("works on without its leader", func(t *testing.T) {
		l := newLease(t, open(t, addrs...))
		for range 2 {
			l.survive(t, func() { cluster.Kill(leader(t)) })
			require.NoError(t, cluster.Restart(t.Context()))
		}
	})

	t.Run("a leader without a majority lists nothing", func(t *testing.T) {
		last := leader(t)
		l := newLease(t, open(t, addrs[last]))
		others := []int{(last + 1) % len(addrs), (last + 2) % len(addrs)}
		for _, i := range others {
			cluster.Pause(i)
		}
		_, err := l.store.List(within(t, 300*time.Millisecond), l.group)
		assert.Error(t, err)
		for _, i := range others {
			cluster.Resume(i)
		}
		l.recover(t)
	})
}
