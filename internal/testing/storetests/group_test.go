//go:build unix

package storetests

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

const (
	defaultLease = 5 * time.Second
	shortLease   = 2 * time.Second
	loadPause    = 100 * time.Millisecond
)

// Besides what each test asserts, package chaos checks the history of every group for overlaps and falling tokens.
func TestGroupOfProcesses(t *testing.T) {
	eachStore(t, 1, func(t *testing.T, d deployment) {
		t.Run("two deposits end at $21,000", d.testBank)
		t.Run("locking makes no call to the store", d.testNoCalls)
		t.Run("members lapse when their records are deleted, and locking resumes", d.testDeletion)
		t.Run("an outage loses no hold if short, and every hold if long", d.testOutages)
	})
}

func (d deployment) testBank(t *testing.T) {
	chaos.EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
		g := chaos.Start(t, chaos.Config{Members: 2, Store: d.description, Algorithm: algorithm, Lease: defaultLease})
		deposit := func(amount int64, atms ...int) {
			since := chaos.Now()
			for _, atm := range atms {
				g.Do(atm, chaos.Task{Names: []string{"account"}, For: 200 * time.Millisecond, Add: amount})
			}
			for _, atm := range atms {
				g.AwaitHold("a deposit", func(h chaos.Hold) bool { return h.Member == atm && h.Asked > since && h.Released })
			}
		}
		deposit(1000, 0)
		deposit(10_000, 0, 1)
		assert.EqualValues(t, 21_000, g.Value("account"))
	})
}

// Members call the store on a timer, which a long lease slows down to a few calls a second in all.
func (d deployment) testNoCalls(t *testing.T) {
	const members, locksEach = 2, 500
	atFirst := d.calls(t)
	g := chaos.Start(t, chaos.Config{Members: members, Store: d.description, Lease: 2 * time.Minute, NoCache: true})
	before := d.calls(t)
	require.Greater(t, before-atFirst, 2*members, "the server counts the calls of a join")

	for i := range members {
		g.Do(i, chaos.Task{Names: []string{"counter"}, Add: 1, Repeats: locksEach - 1})
	}
	g.AwaitHold("the last lock", func(h chaos.Hold) bool { return h.Released && *h.Read == members*locksEach-1 })
	calls := d.calls(t) - before
	t.Logf("the server took %d calls during %d locks", calls, members*locksEach)
	assert.Less(t, calls, locksEach/5)
}

func (d deployment) testDeletion(t *testing.T) {
	g := chaos.Start(t, chaos.Config{Members: 3, Store: d.description, Lease: shortLease})
	g.Load(loadPause)
	holds := keepOneEach(g)
	d.deleteGroup(t, g.Name)
	awaitLossAndSuccessors(t, g, holds)
}

func (d deployment) testOutages(t *testing.T) {
	g := chaos.Start(t, chaos.Config{Members: 3, Store: d.description, Lease: defaultLease})
	g.Load(loadPause)
	holds := keepOneEach(g)

	// A frozen server answers as soon as it thaws, so the client's outage is as long as the server's.
	d.Pause(0)
	time.Sleep(g.Lease * 45 / 100)
	d.Resume(0)
	time.Sleep(g.Lease / 2) // past the end of any lease from before
	for _, hold := range holds {
		assert.False(t, g.Recheck(hold).Released, "%v", hold)
	}
	assert.False(t, slices.ContainsFunc(g.History(), func(h chaos.Hold) bool { return h.Lost }))

	d.Kill(0)
	time.Sleep(g.Lease)
	for _, hold := range holds {
		assert.True(t, g.Recheck(hold).Lost, "%v", hold)
	}
	require.NoError(t, d.Restart(t.Context()))
	awaitLossAndSuccessors(t, g, holds)
}

func keepOneEach(g *chaos.Group) (holds []chaos.Hold) {
	for i := range g.Members {
		holds = append(holds, g.Keep(i, "kept by "+strconv.Itoa(i)))
	}
	return holds
}

func awaitLossAndSuccessors(t *testing.T, g *chaos.Group, holds []chaos.Hold) {
	for _, hold := range holds {
		g.AwaitHold("a loss", func(h chaos.Hold) bool { return h.Member == hold.Member && h.Asked == hold.Asked && h.Lost })
		assert.Greater(t, g.Keep((hold.Member+1)%g.Members, hold.Names[0]).Token, hold.Token)
	}
	g.AwaitProgress()
}

func TestGroupOf64StartsAtOnceAndIsReplacedUnderLoad(t *testing.T) {
	if !*testflag.Long {
		t.Skip("needs -long")
	}
	const members, batch = 64, 8
	eachStore(t, 1, func(t *testing.T, d deployment) {
		start := chaos.Now()
		g := chaos.Start(t, chaos.Config{Members: members, Store: d.description, Lease: defaultLease})
		joining := g.AwaitJoined() - start
		assert.LessOrEqual(t, joining, 3*g.Lease)

		g.Load(2 * time.Second)
		g.AwaitProgress()
		start = chaos.Now()
		for first := 0; first < members; first += batch {
			for i := first; i < first+batch; i += 2 {
				g.Close(i)
			}
			for i := first + 1; i < first+batch; i += 2 {
				g.Kill(i)
			}
			g.Restart()
			g.AwaitJoined()
		}
		replacing := chaos.Now() - start
		g.AwaitProgress()
		t.Logf("all joined in %v, and were replaced in %v; %d holds",
			joining.Round(time.Millisecond), replacing.Round(time.Millisecond), len(g.History()))
	})
}
