package engine

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/handover"
)

type quietHost struct{}

func (quietHost) Answered(*Request)        {}
func (quietHost) Lost(*Request, error)     {}
func (quietHost) Revoked(*Request, string) {}
func (quietHost) Heard(*Inquiry)           {}

// Settling a lock spends a visit by itself, so with the smallest budget none is left for the requests that are parked there.
func TestParkedRequestsStartHoweverSmallTheBudget(t *testing.T) {
	e := New(Config{Limits: grant.Limits{VisitsPerEvent: 1}}, quietHost{})
	finishPasses := func() {
		for events := 0; e.Deadline() == 0; events++ {
			require.Less(t, events, 1000, "the engine makes no progress")
			e.Tick(0)
		}
	}
	enterView := func(epoch uint64) {
		e.Attach(0, handover.New(0, handover.Config{
			Environment: e.Environment(), Algorithm: catalog.Centralized, Epoch: epoch, Members: []election.Peer{{Addr: "a"}},
		}))
		finishPasses()
	}
	acquire := func(name string, options Options) *Request {
		r := new(Request)
		e.Acquire(0, r, name, options)
		finishPasses()
		return r
	}

	enterView(1)
	lost := acquire("z", Options{})
	e.Lapse(0, errors.New("the test ended the lease"))
	enterView(2)
	require.Equal(t, Lost, lost.State())
	var waiters []*Request
	for _, name := range []string{"a", "b", "c"} {
		r := acquire(name, Options{Shared: true, Also: []string{"z"}})
		require.True(t, r.parked())
		waiters = append(waiters, r)
	}

	e.Release(0, lost)
	finishPasses()
	for _, r := range waiters {
		require.Equal(t, Held, r.State())
	}
}
