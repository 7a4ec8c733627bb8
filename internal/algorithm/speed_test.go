package algorithm_test

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A bareGroup is a group that checks nothing and allocates nothing, so that it can measure. It encodes every message.
type bareGroup struct {
	parts            []algorithm.Algorithm
	sending, sent    *wire.Writer
	reader           *wire.Reader
	stamp            uint64
	grants, releases int
}

func newBareGroup(s subject, members int) *bareGroup {
	g := &bareGroup{sending: wire.NewWriter(), sent: wire.NewWriter(), reader: wire.NewReader(nil)}
	for self := range member(members) {
		g.parts = append(g.parts, s.start(bareHost{g, self}, self, members))
	}
	return g
}

func (g *bareGroup) request(who member, name string) {
	g.stamp++
	g.parts[who].Request(name, exclusive, g.stamp)
	g.settle(name)
}

func (g *bareGroup) release(who member, name string) {
	g.releases++
	g.parts[who].Release(name)
	g.settle(name)
}

func (g *bareGroup) settle(name string) {
	var m algorithm.Message
	for len(g.sending.Record()) > 0 {
		g.sending, g.sent = g.sent, g.sending
		g.sending.Reset()
		for g.reader.Reset(g.sent.Record()); g.reader.More(); {
			from, to := member(g.reader.Uint()), g.reader.Uint()
			m.Decode(g.reader, len(g.parts), func([]byte) string { return name })
			g.parts[to].Receive(from, m)
		}
	}
}

type bareHost struct {
	*bareGroup
	self member
}

func (h bareHost) Send(to member, m algorithm.Message) {
	h.sending.Count(int(h.self))
	h.sending.Count(int(to))
	m.Encode(h.sending)
}

func (h bareHost) Granted(string)      { h.grants++ }
func (h bareHost) Wanted(string, bool) {}

func TestLockingAllocatesNothingWithOrWithoutAWaiter(t *testing.T) {
	forEachSubject(t, func(t *testing.T, s subject) {
		g := newBareGroup(s, 13)
		const name = "a name too long for the compiler to convert on the stack"
		require.Zero(t, testing.AllocsPerRun(100, func() {
			g.request(2, name)
			g.request(11, name)
			g.release(2, name)
			g.release(11, name)
		}))
		require.Equal(t, g.releases, g.grants)
	})
}

func numberedNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// BenchmarkLockAndUnlock times the work of all seven members, while the locker holds a number of other names.
func BenchmarkLockAndUnlock(b *testing.B) {
	for _, s := range subjects {
		for _, held := range []int{0, 100, 100_000} {
			b.Run(fmt.Sprintf("%s/held=%d", s.name, held), func(b *testing.B) {
				g := newBareGroup(s, 7)
				for _, name := range numberedNames(held) {
					g.request(1, name)
				}
				b.ReportAllocs()
				for b.Loop() {
					g.request(1, lock)
					g.release(1, lock)
				}
			})
		}
	}
}

// BenchmarkMemoryPerHeldName reports the heap of the holder and of the coordinator, a home or a voter, without the bytes of
// the name. Maekawa's holder is one of its own voters, and pays for both. The two sizes find Go's maps full and sparse.
func BenchmarkMemoryPerHeldName(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, s := range subjects {
		for _, held := range []int{100_000, 125_000} {
			b.Run(fmt.Sprintf("%s/held=%d", s.name, held), func(b *testing.B) {
				names := numberedNames(held)
				var perName [7]float64
				for b.Loop() {
					g := newBareGroup(s, len(perName))
					for _, name := range names {
						g.request(1, name)
					}
					for who := range perName {
						before := heap()
						g.parts[who] = nil
						perName[who] = (before - heap()) / float64(held)
					}
					runtime.KeepAlive(g)
				}
				b.ReportMetric(perName[1], "holder-B/name")
				b.ReportMetric(max(perName[0], perName[2]), "other-B/name") // the coordinator, and a voter
			})
		}
	}
}
