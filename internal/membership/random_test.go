package membership

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// The world checks every write. This test adds that a group recovers from whatever has happened to it.
func TestRandomFaultsKeepTheRulesAndTheGroupRecovers(t *testing.T) {
	for seed := range testflag.Size[uint64](40, 2000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, TermsLevel)
			w.random = rand.New(rand.NewPCG(seed, 0))
			w.group(addresses(2 + w.random.IntN(4))...)
			var transcript strings.Builder
			w.log = func(line string) { transcript.WriteString(line + "\n") }
			defer func() {
				if t.Failed() {
					t.Log("\n" + transcript.String())
				}
			}()

			w.jitter = w.upTo(testLease / 10)
			for range 30 {
				w.randomFault()
				w.run(w.upTo(testLease / 2))
			}
			w.jitter = 0
			w.command("heal", nil)
			for _, p := range w.processes {
				p.dead = p.dead || p.config.Level == BaseLevel
			}
			w.start("last")
			w.await(12*testLease, w.recovered)
			w.run(3 * testLease)
			require.True(t, w.recovered())
		})
	}
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit) + 1))
}

func (w *world) randomFault() {
	victim := func() *process {
		if office := w.office(); office != nil && w.random.IntN(2) == 0 {
			return w.at(strings.TrimRight(office[w.random.IntN(len(office))], "'"))
		}
		return w.processes[w.random.IntN(len(w.processes))]
	}
	p, q := victim(), victim()
	do := func(words ...string) {
		w.logf("> %v", words)
		w.command(words[0], words[1:])
	}
	switch addr := p.config.Addr; w.random.IntN(14) {
	case 0:
		do("crash", addr)
	case 1:
		do("leave", addr)
	case 2:
		do("pause", addr, fmt.Sprint(w.random.IntN(1200)))
	case 3:
		do("cut", addr, q.config.Addr)
	case 4:
		do("mute", addr, q.config.Addr)
	case 5:
		do("store-down", addr)
	case 6:
		do("lose-replies", addr)
	case 7:
		do("reset", addr, q.config.Addr)
	case 8:
		do([]string{"need-view", "need-term"}[w.random.IntN(2)], addr)
	case 9:
		w.logf("> the next write of a view by %s lands late", addr)
		p.landLate = func(c storecall.Call) bool { return c.Key == viewKey }
	case 10, 11:
		options := []string{"priority=0", "priority=0", "priority=1", "level=1", "client", "lease=2000"}
		do("start", fmt.Sprint("n", len(w.processes)), options[w.random.IntN(len(options))])
	default:
		do("heal")
	}
}

// recovered reports whether exactly the live processes are in the view, and both offices are filled if they can be.
func (w *world) recovered() bool {
	live, eligible := 0, 0
	for _, p := range w.processes {
		if p.dead {
			continue
		}
		// A client is told only of new terms.
		if p.view == nil || !p.open || p.view.Term == nil || w.view().Term == nil || p.view.Term.ID != w.view().Term.ID ||
			!p.config.Client && p.view.ID != w.view().ID {
			return false
		}
		if live++; !p.config.Client {
			eligible++
		}
	}
	return len(w.members()) == live && len(w.office()) == min(eligible, 2)
}
