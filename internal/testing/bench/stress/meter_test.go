//go:build linux

package stress

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/backdoor"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// A usage is what a member's process has done so far.
type usage struct {
	dmutex.Stats
	CPU          time.Duration
	PeakBytes    int64         // of resident memory
	RecordsRead  int64         // from an outside store
	LongestEvent time.Duration // for which the node's mutex was kept, since the last reading
}

var readUsage = chaos.NewCall(func(node *dmutex.Node, _ none) (usage, error) {
	var self syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &self)
	return usage{
		Stats: node.Stats(), CPU: time.Duration(self.Utime.Nano() + self.Stime.Nano()), PeakBytes: self.Maxrss << 10,
		RecordsRead: outside.recordsRead.Load(), LongestEvent: backdoor.Driver(node).LongestEvent(),
	}, err
})

func total[N ~int64 | ~uint64](usages []usage, of func(usage) N) (sum N) {
	for _, u := range usages {
		sum += of(u)
	}
	return sum
}

// requireNoLoss ends the benchmark if one of the members has ever lost a hold or its lease.
func requireNoLoss(t testing.TB, g *chaos.Group, members []int) {
	t.Helper()
	for i, u := range readUsage.OnEach(g, members, none{}) {
		require.True(t, u.Lost == 0 && u.Lapses == 0, "member %d lost %d holds, and its lease %d times", members[i], u.Lost, u.Lapses)
	}
}

func without(members []int, unwanted ...int) []int {
	return slices.DeleteFunc(slices.Clone(members), func(member int) bool { return slices.Contains(unwanted, member) })
}

// A cost is what an event cost the members that ran throughout it.
type cost struct {
	elapsed      time.Duration
	cpu          time.Duration // summed
	longestEvent time.Duration
}

func measure(t testing.TB, g *chaos.Group, members []int, name string, event func()) cost {
	t.Helper()
	if *profileDir != "" {
		for _, member := range members {
			file := fmt.Sprintf("%s-%s-member%d.pprof", strings.ReplaceAll(t.Name(), "/", "-"), name, member)
			startProfile.On(g, member, filepath.Join(*profileDir, file))
		}
		defer stopProfile.OnEach(g, members, none{})
	}
	before, began := readUsage.OnEach(g, members, none{}), time.Now()
	event()
	c := cost{elapsed: time.Since(began)}
	for i, after := range readUsage.OnEach(g, members, none{}) {
		c.cpu += after.CPU - before[i].CPU
		c.longestEvent = max(c.longestEvent, after.LongestEvent)
	}
	return c
}

var profile *os.File

var startProfile = chaos.NewCall(func(_ *dmutex.Node, path string) (_ none, err error) {
	if profile, err = os.Create(path); err != nil {
		return none{}, err
	}
	return none{}, pprof.StartCPUProfile(profile)
})

var stopProfile = chaos.NewCall(func(*dmutex.Node, none) (none, error) {
	pprof.StopCPUProfile()
	return none{}, profile.Close()
})
