package algorithm_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/tokenring"
)

// A cost is what one lock and unlock of a free name took.
type cost struct{ messagesToGrant, messages, hopsToGrant int }

func measureAlone(t *testing.T, s subject, members int, who member, mode algorithm.Mode) (c cost) {
	g := newGroup(t, s, members)
	g.request(who, lock, mode)
	c.hopsToGrant = g.hopsUntil(func() bool { return g.holds(who) })
	c.messagesToGrant = g.sent
	g.release(who, lock)
	g.settle()
	c.messages = g.sent
	return c
}

// measureHandOff counts the hops from one writer's exit to the entry of another that was waiting.
func measureHandOff(t *testing.T, s subject, members int, holder, waiter member) int {
	g := newGroup(t, s, members)
	for _, who := range []member{holder, waiter} {
		g.request(who, lock, exclusive)
		g.settle()
	}
	g.release(holder, lock)
	return g.hopsUntil(func() bool { return g.holds(waiter) })
}

func TestAFreeLockCostsWhatTheTextbookSays(t *testing.T) {
	for n, k := range map[int]int{7: 3, 13: 4} {
		for _, mode := range []algorithm.Mode{exclusive, shared} {
			for who := range member(n) {
				measure := func(s subject) cost { return measureAlone(t, s, n, who, mode) }
				require.Equal(t, 2*(n-1), measure(ricartAgrawala).messages)
				require.Equal(t, 3*(k-1), measure(maekawaVoting).messages)

				if who == 0 {
					require.Zero(t, measure(centralized))
				} else {
					require.Equal(t, 3, measure(centralized).messages)
				}

				if ring := measure(tokenRing); who == tokenring.Home(lock, n) {
					require.Zero(t, ring)
				} else {
					require.Equal(t, n, ring.messagesToGrant)
					require.LessOrEqual(t, ring.messages-ring.messagesToGrant, n-1)
				}
			}
		}
	}
}

func TestDocumentedCostsAreThoseMeasured(t *testing.T) {
	var table strings.Builder
	for _, s := range subjects {
		for _, members := range []int{7, 13} {
			var messages, clientDelays, handOffs []int
			for who := range member(members) {
				c := measureAlone(t, s, members, who, exclusive)
				messages, clientDelays = append(messages, c.messages), append(clientDelays, c.hopsToGrant)
				for waiter := range member(members) {
					if waiter != who {
						handOffs = append(handOffs, measureHandOff(t, s, members, who, waiter))
					}
				}
			}
			fmt.Fprintf(&table, "| `%s` | %d | %s | %s | %s |\n", s.name, members, span(messages), span(clientDelays), span(handOffs))
		}
	}
	requireDocumented(t, table.String())
}

// span puts values into words: "3", "0 or 3", "1 to 6", "0, or 8 to 13".
func span(values []int) string {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	switch {
	case len(values) == 1:
		return fmt.Sprint(values[0])
	case len(values) == 2:
		return fmt.Sprintf("%d or %d", values[0], values[1])
	case values[0]+1 < values[1]:
		return fmt.Sprintf("%d, or %s", values[0], span(values[1:]))
	}
	return fmt.Sprintf("%d to %d", values[0], values[len(values)-1])
}

func requireDocumented(t *testing.T, rows string) {
	page, err := os.ReadFile("../../docs/algorithms.md")
	require.NoError(t, err)
	require.True(t, strings.Contains(string(page), rows), "docs/algorithms.md should have:\n%s", rows)
}
