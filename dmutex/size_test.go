package dmutex_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/dmutex/statuspage"
	"github.com/godmutex/go-dmutex/internal/backdoor"
	"github.com/godmutex/go-dmutex/internal/member"
)

// severalEvents is more names than any one event deals with.
const severalEvents = 5000

func holdMany(t *testing.T, node *dmutex.Node) []*dmutex.Hold {
	holds := make([]*dmutex.Hold, severalEvents)
	for i := range holds {
		holds[i] = acquire(t, node, strconv.Itoa(i))
	}
	return holds
}

func TestOnLostHearsOnceOfEachOfManyHoldsThoughTheyAreReleasedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		heard := map[string]int{}
		node := local(t, 1, dmutex.Config{Logger: zap.NewNop(), OnLost: func(name string, _ error) {
			mu.Lock()
			defer mu.Unlock()
			heard[name]++
		}})[0]
		holds := holdMany(t, node)
		dmutextest.Expire(node)
		s, _ := node.Status(t.Context()) // the node may or may not have joined again
		require.Len(t, s.Locks, severalEvents)
		for _, lock := range s.Locks {
			require.Empty(t, lock.Holders)
			require.Len(t, lock.Lost, 1)
		}
		for _, hold := range holds[:severalEvents/2] {
			require.Equal(t, dmutex.ErrLost, hold.Release())
		}
		time.Sleep(time.Second)

		mu.Lock()
		defer mu.Unlock()
		require.Equal(t, severalEvents, len(heard))
		for name, times := range heard {
			require.Equal(t, 1, times, name)
		}
		require.EqualValues(t, severalEvents, node.Stats().Lost)
	})
}

func TestAShutdownWithoutTimeStillAnswersManyWaitersAndReportsManyLosses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var unfinished sync.WaitGroup
		node := local(t, 1, dmutex.Config{Logger: zap.NewNop(), OnLost: func(string, error) { unfinished.Done() }})[0]
		holds := holdMany(t, node)
		unfinished.Add(len(holds))
		for range severalEvents {
			unfinished.Go(func() {
				if err := node.Mutex("0").LockContext(t.Context()); err != dmutex.ErrClosed { //nolint:errorlint // exactly
					t.Errorf("a waiter got %v", err)
				}
			})
		}
		synctest.Wait()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorContains(t, node.Shutdown(ended), `shut down with 5000 holds, among them those of ["0" "1" "10" `)
		require.Equal(t, dmutex.ErrLost, holds[severalEvents-1].Err())
		unfinished.Wait()
	})
}

func TestStatusListsEveryHoldThatLastsWhileOthersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := local(t, 1, dmutex.Config{Logger: zap.NewNop()})[0]
		holds := holdMany(t, node)
		var churn sync.WaitGroup
		defer churn.Wait()
		churn.Go(func() {
			for i := 1; i < severalEvents; i += 2 {
				letGo(holds[i])
				cycle(node, "passing")
			}
		})
		listed := map[string]int{}
		for _, lock := range statusOf(t, node).Locks {
			listed[lock.Name] += len(lock.Holders)
		}
		for i := 0; i < severalEvents; i += 2 {
			require.Equal(t, 1, listed[strconv.Itoa(i)], i)
		}
	})
}

// BenchmarkPasses reports, for each operation that concerns all the held names, how long it takes and the longest that it
// keeps the holder's mutex.
func BenchmarkPasses(b *testing.B) {
	for _, size := range []int{200_000, 2_000_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			names, holds := make([]string, size), make([]*dmutex.Hold, size)
			for i := range names {
				names[i] = fmt.Sprintf("held-%011d", i)
			}
			for b.Loop() {
				benchmarkPasses(b, names, holds)
			}
		})
	}
}

func benchmarkPasses(b *testing.B, names []string, holds []*dmutex.Hold) {
	var unreported sync.WaitGroup
	nodes := local(b, 2, dmutex.Config{Logger: zap.NewNop(), OnLost: func(string, error) { unreported.Done() }})
	defer closeAll(nodes)
	other, holder := nodes[0], nodes[1]
	measure := func(name string, pass func()) {
		backdoor.Driver(holder).LongestEvent()
		began := time.Now()
		pass()
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		b.ReportMetric(backdoor.Driver(holder).LongestEvent().Seconds()*1000, name+"-mutex-ms")
	}

	unreported.Add(2 * len(names))
	holdAll(b, holder, names, holds)
	measure("status", func() {
		s, err := other.Status(b.Context())
		require.NoError(b, err)
		require.Equal(b, len(names), len(s.Locks))
	})
	measure("page", func() {
		page := httptest.NewRecorder()
		statuspage.Handler(holder).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/?q="+names[len(names)-1], nil))
		require.Contains(b, page.Body.String(), "<bdi>"+names[len(names)-1])
	})
	require.Zero(b, holder.Stats().Lapses)
	measure("lapse", func() {
		dmutextest.Expire(holder)
		for holder.Stats().Lost < uint64(len(names)) {
			time.Sleep(time.Millisecond)
		}
	})

	for _, hold := range holds {
		letGo(hold)
	}
	holdAll(b, holder, names, holds)
	measure("shutdown", func() {
		ctx, cancel := context.WithTimeout(b.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorContains(b, holder.Shutdown(ctx), "still held")
		require.Equal(b, dmutex.ErrLost, holds[0].Err())
		unreported.Wait()
		for busy := true; busy; time.Sleep(time.Millisecond) {
			backdoor.Driver(holder).Inspect(func(m *member.Member, _ member.Time) { busy = m.Deadline() != member.Never })
		}
	})
}
