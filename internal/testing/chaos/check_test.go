//go:build unix

package chaos

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/godmutex/go-dmutex/dmutex"
)

// soundHistory returns n holds of one name, in which every writer is followed by two readers that overlap.
// Hold i is granted at 10i+100, and was asked for while earlier ones were still at work.
func soundHistory(n int) []Hold {
	var r register
	history := make([]Hold, n)
	for i := range history {
		h, at := &history[i], Time(10*i+100)
		h.Grant = Grant{Names: []string{"a"}, Shared: i%3 != 0, Token: dmutex.Token(10*i + 100), Asked: at - 25, Granted: at}
		if h.Checked = at + 5; i%3 == 1 {
			h.Checked += 10
		}
		if value, _ := r.read(h); !h.Shared {
			r.write(h, value+1)
		}
	}
	return history
}

func TestLongSoundHistoryPasses(t *testing.T) { assert.NoError(t, checkHistory(soundHistory(30_000))) }

func TestEachViolationIsFoundWhereverItIs(t *testing.T) {
	// h[0] and h[3] are writers, and h[1] and h[2] readers.
	for _, test := range []struct {
		name, want string
		spoil      func(h []Hold)
	}{
		{"a reader beside a writer", "valid at once", func(h []Hold) { h[0].Checked += 10 }},
		{"a writer beside an earlier reader", "valid at once", func(h []Hold) { h[1].Checked += 10 }},
		{"two writers", "valid at once", func(h []Hold) {
			h[0].Checked, h[1].Checked, h[2].Checked = h[3].Checked, 0, 0
		}},
		{"an overlap on a second name", "valid at once", func(h []Hold) {
			h[0].Names, h[0].Checked = []string{"b", "a"}, h[1].Checked
		}},
		{"a repeated token", "does not rise", func(h []Hold) { h[1].Token = h[0].Token }},
		{"a writer's token below a reader's", "does not rise", func(h []Hold) { h[3].Token = h[2].Token - 1 }},
		{"an old token that was never checked", "does not rise", func(h []Hold) {
			h[3].Token, h[3].Checked = h[0].Token-1, 0
		}},
		{"a valid hold that is refused", "refused while valid", func(h []Hold) {
			h[0].Refused = h[0].Checked - 1
		}},
		{"a stale read", "not linearizable", func(h []Hold) { h[2].Read = h[0].Read }},
		{"a lost update", "not linearizable", func(h []Hold) { h[3].Read = h[0].Read }},
	} {
		t.Run(test.name, func(t *testing.T) {
			for _, at := range []int{0, stretch / 3 * 3, stretch/3*3 + 3, stretch / 2 * 3} { // also on each side of a cut
				history := soundHistory(2 * stretch)
				test.spoil(history[at:])
				assert.ErrorContains(t, checkHistory(history), test.want, "at hold %d", at)
			}
		})
	}
}

func TestGrantThatIsStampedAfterAPauseIsNoViolation(t *testing.T) {
	history := soundHistory(9)
	history[1].Granted, history[1].Checked, history[1].Read, history[1].Refused = 1000, 0, nil, 1001
	assert.NoError(t, checkHistory(history))
}

func TestRegisterRefusesOnlyBehindAConflictingToken(t *testing.T) {
	var r register
	hold := func(token dmutex.Token, shared bool) *Hold { return &Hold{Grant: Grant{Token: token, Shared: shared}} }
	assert.True(t, r.write(hold(2, false), 7))
	assert.False(t, r.admit(hold(1, true)))
	assert.True(t, r.admit(hold(4, true)))
	assert.True(t, r.admit(hold(3, true)))

	late := hold(2, false)
	assert.False(t, r.write(late, 8))
	assert.NotZero(t, late.Refused)
	assert.EqualValues(t, 7, r.value)
}

func TestGrowthIsFound(t *testing.T) {
	before := Usage{Heap: 500 << 10, Goroutines: 12}
	assert.NoError(t, checkGrowth(before, Usage{Heap: 600 << 10, Goroutines: 16}, 4))
	assert.ErrorContains(t, checkGrowth(before, Usage{Heap: 2 << 20, Goroutines: 12}, 4), "heap")
	assert.ErrorContains(t, checkGrowth(before, Usage{Heap: 500 << 10, Goroutines: 50}, 4), "goroutines")
}

// A doomedTest collects the failures that it is meant to have.
type doomedTest struct {
	testing.TB
	mu       sync.Mutex
	failures []string
}

func (d *doomedTest) Errorf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failures = append(d.failures, fmt.Sprintf(format, args...))
}

func TestBadHistoryLoggedErrorAndPanicEachFailTheTest(t *testing.T) {
	t.Parallel()
	doomed := new(doomedTest)
	t.Run("doomed", func(t *testing.T) {
		doomed.TB = t
		g := Start(doomed, Config{Members: 1, Voters: 1, Network: Proxy(t, 1), Lease: lease})
		hold := g.Keep(0, "lock")
		g.mu.Lock()
		g.history = append(g.history, &hold) // as if granted twice
		g.mu.Unlock()
		g.log.Error("a replica panicked")
		g.Do(0, Task{}) // which has no name to index
		<-g.processes[0].exited
	})
	for _, want := range []string{"not linearizable", "a replica panicked", "panic: runtime error"} {
		assert.Contains(t, fmt.Sprint(doomed.failures), want)
	}
}
