package dmutex_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

// oneWay is how long each packet takes in a distant group, and roundTrip is the unit of the tests that use one.
const (
	oneWay    = 500 * time.Microsecond
	roundTrip = 2 * oneWay
)

// delayed delivers each packet oneWay later.
type delayed struct{ transport.Transport }

// lockPackets counts what all distant groups send about locks. Unlike Stats.LockMessages, it includes probes, watches
// and acknowledgements.
var lockPackets atomic.Int64

func (d delayed) Send(to string, packet []byte) {
	if wire.PeekChannel(packet) == wire.Locks {
		lockPackets.Add(1)
	}
	packet = slices.Clone(packet)
	time.AfterFunc(oneWay, func() { d.Transport.Send(to, packet) })
}

// distant starts n members whose packets take time, and lets them settle. Each has "at " and its address as its Info.
// The first three are voters, unless cfg has a store.
func distant(t *testing.T, n int, cfg dmutex.Config) (*group, []*dmutex.Node) {
	t.Helper()
	if cfg.Store == nil {
		cfg.Voters = addresses(min(n, 3))
	}
	g := newGroup(t, cfg)
	g.wrap = func(t transport.Transport) transport.Transport { return delayed{t} }
	nodes := make([]*dmutex.Node, n)
	var joins sync.WaitGroup
	for i, addr := range addresses(n) {
		joins.Go(func() {
			var err error
			nodes[i], err = g.tryJoin(addr, func(cfg *dmutex.Config) { cfg.Info = "at " + addr })
			assert.NoError(t, err)
		})
	}
	joins.Wait()
	require.NotContains(t, nodes, (*dmutex.Node)(nil))
	time.Sleep(2 * lease)
	return g, nodes
}

func withStore(cfg dmutex.Config) dmutex.Config {
	cfg.Store = store.NewMemory()
	return cfg
}

func takeSlot(t *testing.T, node *dmutex.Node, name string, size int, opts ...dmutex.Option) *dmutex.Hold {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*lease)
	defer cancel()
	hold, err := node.Semaphore(name, size).Acquire(ctx, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { letGo(hold) })
	return hold
}

// shareSlots has callers take turns at a semaphore for a period, and checks their slots and tokens. It returns the share
// of the time for which the slots were in use, and each caller's number of turns.
func shareSlots(t testing.TB, nodes []*dmutex.Node, size, callers int, work, period time.Duration) (busy float64, turns []int) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), period)
	defer cancel()
	taken, tokens := make([]atomic.Bool, size), make([]atomic.Int64, size)
	turns = make([]int, callers)
	var worked atomic.Int64
	var all sync.WaitGroup
	for i := range callers {
		turn := func(_ context.Context, hold *dmutex.Hold) error { //nolint:unparam // Do takes this signature
			assert.False(t, taken[hold.Slot()].Swap(true), "two holds have one slot")
			assert.Less(t, tokens[hold.Slot()].Swap(int64(hold.Token())), int64(hold.Token()))
			entered := time.Now()
			time.Sleep(work/2 + rand.N(work))
			worked.Add(int64(time.Since(entered)))
			turns[i]++
			taken[hold.Slot()].Store(false)
			return nil
		}
		all.Go(func() {
			var err error
			for err == nil {
				err = nodes[i%len(nodes)].Semaphore("api", size).Do(ctx, turn)
			}
			assert.Equal(t, context.DeadlineExceeded, err)
		})
	}
	all.Wait()
	return float64(worked.Load()) / float64(size) / float64(time.Since(began)), turns
}

func TestASemaphoreStaysBusyAndFairAndWithinItsSize(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := distant(t, 3, withStore(cfg))
		busy, turns := shareSlots(t, nodes, 4, 24, 50*roundTrip, 10*time.Second)
		t.Logf("%.1f%% busy, %d to %d turns each", 100*busy, slices.Min(turns), slices.Max(turns))
		require.Greater(t, busy, 0.9)
		require.Less(t, float64(slices.Max(turns))/float64(slices.Min(turns)), 1.25)
		time.Sleep(lease) // for the caches to empty
		requireIdle(t, nodes)
	})
}

func TestOfEightTriesOnThreeFreeSlotsExactlyThreeWin(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := distant(t, 4, withStore(cfg))
		for round := range 20 {
			holds := make([]*dmutex.Hold, 8)
			var tries sync.WaitGroup
			for i := range holds {
				tries.Go(func() {
					var err error
					if holds[i], err = nodes[i%(1+round%4)].Semaphore("api", 3).Acquire(t.Context(), dmutex.MaxWait(0)); err != nil {
						assert.Equal(t, dmutex.ErrBusy, err)
					}
				})
			}
			tries.Wait()
			var slots []int
			for _, hold := range holds {
				if hold != nil {
					slots = append(slots, hold.Slot())
					require.NoError(t, hold.Release())
				}
			}
			require.ElementsMatch(t, []int{0, 1, 2}, slots, "round %d", round)
			time.Sleep(10 * roundTrip)
		}
	})
}

func TestADeadMembersSlotsComeBack(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		g, nodes := distant(t, 3, cfg)
		dead := []*dmutex.Hold{takeSlot(t, nodes[0], "api", 3), takeSlot(t, nodes[0], "api", 3)}
		alive := takeSlot(t, nodes[1], "api", 3)
		g.isolate(nodes[0], nodes)
		began := time.Now()
		first, second := takeSlot(t, nodes[2], "api", 3), takeSlot(t, nodes[1], "api", 3)
		require.Less(t, time.Since(began), 2*lease)
		require.ElementsMatch(t, []int{dead[0].Slot(), dead[1].Slot()}, []int{first.Slot(), second.Slot()})
		require.Equal(t, dmutex.ErrLost, dead[0].Err())
		require.NoError(t, alive.Err())
	})
}

func TestALargeSemaphoreWithRoomCostsAFewMessages(t *testing.T) {
	const holds = 90
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		_, nodes := distant(t, 3, withStore(cfg))
		before := lockPackets.Load()
		for i := range holds {
			takeSlot(t, nodes[i%3], "api", 1000)
		}
		each := float64(lockPackets.Load()-before) / holds
		t.Logf("%.1f packets for each Acquire", each)
		// A request, a probe and the probe's end to each of the two others, and their answers.
		require.Less(t, each, 12.0)
	})
}

func TestMembersWithDifferentSizesShareTheLowerSlots(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 2, cfg)
		takeSlot(t, nodes[0], "api", 2)
		takeSlot(t, nodes[0], "api", 2)
		require.Equal(t, 2, takeSlot(t, nodes[1], "api", 3).Slot())
		_, err := nodes[1].Semaphore("api", 3).Acquire(t.Context(), dmutex.MaxWait(time.Second))
		require.Equal(t, dmutex.ErrBusy, err)

		plain := acquire(t, nodes[1], "api", dmutex.MaxWait(0))
		require.Zero(t, plain.Slot())
		require.NoError(t, plain.Release())
	})
}

func TestASemaphoresDoReportsALossAndTheFunctionsError(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes, failure := local(t, 2, cfg), errors.New("failure")
		err := nodes[0].Semaphore("api", 2).Do(t.Context(), func(ctx context.Context, hold *dmutex.Hold) error {
			require.NoError(t, nodes[1].Revoke(t.Context(), fmt.Sprintf("api[slot %d]", hold.Slot()), hold.Token()))
			require.ErrorIs(t, context.Cause(ctx), dmutex.ErrRevoked)
			return failure
		})
		require.ErrorIs(t, err, failure)
		requireRevoked(t, err)
	})
}

func TestBadInputToTheSemaphoreAndItsOptionsSaysWhatIsWrong(t *testing.T) {
	node, ctx, huge := local(t, 1, dmutex.Config{})[0], t.Context(), strings.Repeat("x", 1025)
	slot := func(name string, size int, opts ...dmutex.Option) error {
		_, err := node.Semaphore(name, size).Acquire(ctx, opts...)
		return err
	}
	_, holdersErr := node.Holders(ctx, "")
	_, infoErr := dmutex.Local(1, dmutex.Config{Info: huge})
	for want, err := range map[string]error{
		"size of 0: use between 1 and 1024":     slot("api", 0),
		"size of -1":                            slot("api", -1),
		"size of 1025":                          slot("api", 1025),
		"the name is empty":                     slot("", 1),
		"has 1014 bytes; use at most 1013":      slot(huge[:1014], 1),
		"with Shared":                           slot("api", 1, dmutex.Shared()),
		"with Also":                             slot("api", 1, dmutex.Also("b")),
		"has 1025 bytes: use at most 1024":      slot("api", 1, dmutex.Note(huge)),
		"MaxHold(-1s) is negative":              slot("api", 1, dmutex.MaxHold(-time.Second)),
		"MaxHold(1s) is shorter than MinHold":   slot("api", 1, dmutex.MaxHold(time.Second), dmutex.MinHold(time.Minute)),
		"function to run under the lock is nil": node.Semaphore("api", 1).Do(ctx, nil),
		"the token is 0":                        node.Revoke(ctx, "a", 0),
		"invalid lock name: the name \"xxx":     node.Revoke(ctx, huge, 1),
		"invalid lock name: the name is empty":  holdersErr,
		"Config.Info has 1025 bytes":            infoErr,
	} {
		assert.ErrorContains(t, err, want)
	}
	hold := takeSlot(t, node, "api", 1)
	for _, name := range []string{"api", "api[any slot]"} {
		assert.ErrorContains(t, node.Revoke(ctx, name, hold.Token()), `name the slot, as in "api[slot 0]"`)
	}
	assert.NotContains(t, node.Revoke(ctx, "api[slot 1]", hold.Token()).Error(), "name the slot")
	takeSlot(t, node, huge[:1013], 1024, dmutex.Note(huge[:1024]))
}
