package algorithm_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
	"github.com/godmutex/go-dmutex/internal/algorithm/ricart"
	"github.com/godmutex/go-dmutex/internal/algorithm/tokenring"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// anyNumber of withdrawals is more than there are requests.
const anyNumber = math.MaxUint8

// An effort is the least thorough test run that explores a scenario.
type effort string

const (
	short effort = "`-short`"
	usual effort = "default"
	long  effort = "`-long`"
)

var explorations = []struct {
	subject
	scenario
	effort
}{
	{centralized, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, short},
	{centralized, scenario{[]int{1, 2, 1}, anyNumber, nil, 0}, usual},
	{centralized, scenario{[]int{2, 2, 2}, 0, nil, 0}, usual},
	{centralized, scenario{[]int{1, 2, 2}, anyNumber, nil, 0}, long},

	{tokenRing, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, short},
	{tokenRing, scenario{[]int{2, 1, 1}, anyNumber, nil, 0}, usual},
	{tokenRing, scenario{[]int{1, 2, 1}, anyNumber, nil, 0}, usual},
	{tokenRing, scenario{[]int{1, 1, 2}, anyNumber, nil, 0}, usual},
	{tokenRing, scenario{[]int{2, 2, 2}, anyNumber, nil, 0}, long},

	{ricartAgrawala, scenario{[]int{1, 1, 1}, 0, nil, 0}, short},
	{ricartAgrawala, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, usual},
	{ricartAgrawala, scenario{[]int{2, 1, 0}, anyNumber, nil, 0}, usual},
	{ricartAgrawala, scenario{[]int{2, 1, 1}, 1, nil, 0}, usual},

	{maekawaVoting, scenario{[]int{1, 1, 1}, 0, nil, promptSelf}, short},
	{maekawaVoting, scenario{[]int{1, 1, 1}, 0, nil, 0}, usual},
	{maekawaVoting, scenario{[]int{1, 1, 1}, anyNumber, nil, promptSelf}, usual},
	{maekawaVoting, scenario{[]int{1, 1, 1}, anyNumber, []uint64{2, 1, 0}, promptSelf}, usual},
	{maekawaVoting, scenario{[]int{2, 1, 1}, 1, nil, promptSelf}, usual},
	{maekawaVoting, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, long},
	{maekawaVoting, scenario{[]int{2, 1, 1}, anyNumber, nil, promptSelf}, long},

	{maekawaVoting, scenario{[]int{1, 1, 1, 0}, 0, nil, promptSelf}, usual},
	{maekawaVoting, scenario{[]int{2, 1, 0, 0}, 1, nil, promptSelf}, usual},
	{maekawaVoting, scenario{[]int{1, 1, 1, 1}, 0, nil, promptSelf | writersOnly}, usual},
	{maekawaVoting, scenario{[]int{1, 1, 1, 0}, 1, nil, promptSelf}, long},

	{maekawaVoting, scenario{[]int{1, 0, 1, 0, 0, 1, 0}, 0, nil, promptSelf}, usual},
	{maekawaVoting, scenario{[]int{1, 0, 1, 0, 0, 1, 0}, 1, nil, promptSelf}, long},
	{maekawaVoting, scenario{[]int{1, 1, 1, 0, 0, 1, 0}, 0, nil, promptSelf | writersOnly}, long},
}

// cells describes a scenario as the documentation's table does.
func (sc scenario) cells() []string {
	withdrawals, narrowed := fmt.Sprint(sc.withdrawals), []string{}
	if sc.withdrawals == anyNumber {
		withdrawals = "any"
	}
	if sc.narrowings&promptSelf != 0 {
		narrowed = append(narrowed, "prompt")
	}
	if sc.narrowings&writersOnly != 0 {
		narrowed = append(narrowed, "writers")
	}
	if sc.clocks != nil {
		narrowed = append(narrowed, "clocks "+strings.Trim(fmt.Sprint(sc.clocks), "[]"))
	}
	return []string{strings.Trim(fmt.Sprint(sc.requests), "[]"), withdrawals, strings.Join(narrowed, ", ")}
}

func TestEveryInterleavingKeepsTheContract(t *testing.T) {
	for _, e := range explorations {
		if e.effort == long && !*testflag.Long || e.effort != short && testing.Short() {
			continue
		}
		t.Run(e.name+"/"+strings.Join(e.cells(), ";"), func(t *testing.T) {
			worlds, err := explore(e.subject, e.scenario)
			require.NoError(t, err)
			requireDocumented(t, fmt.Sprintf("| `%s` | %s | %d | %s |\n", e.name, strings.Join(e.cells(), " | "), worlds, e.effort))
		})
	}
}

// A saboteur is a host that alters what is sent. A message whose kind it sets to zero is as good as lost.
type saboteur struct {
	algorithm.Host
	alter func(*message)
}

func (s saboteur) Send(to member, m message) {
	s.alter(&m)
	s.Host.Send(to, m)
}

func TestExplorerFindsEachKindOfFault(t *testing.T) {
	lose := func(kind algorithm.Kind) func(*message) {
		return func(m *message) {
			if m.Kind == kind {
				m.Kind = 0
			}
		}
	}
	for fault, c := range map[string]struct {
		subject
		alter func(*message)
		want  string
	}{
		"plain Maekawa":           {maekawaVoting, lose(maekawa.Yield), "deadlock"},
		"writers pass as readers": {centralized, func(m *message) { m.Mode = shared }, "no chain of messages"},
		"readers pass as writers": {centralized, func(m *message) { m.Mode = exclusive }, "there is no writer"},
		"holders are not told":    {centralized, lose(central.Notice), "has not heard"},
		"withdrawals are lost":    {ricartAgrawala, lose(ricart.Withdraw), "and none does"},
		"releases are lost":       {centralized, lose(central.Release), "every member is idle: false"},
		"the token never rests": {tokenRing, func(m *message) {
			if m.Kind == tokenring.Token {
				m.Waiters = setOf(0, 1, 2)
			}
		}, "livelock"},
	} {
		t.Run(fault, func(t *testing.T) {
			sabotaged := c.subject
			sabotaged.start = func(host algorithm.Host, self member, members int) algorithm.Algorithm {
				return c.start(saboteur{host, c.alter}, self, members)
			}
			_, err := explore(sabotaged, scenario{[]int{1, 1, 1}, 1, nil, promptSelf})
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestCheckerLetsOnlyReadersHoldTogether(t *testing.T) {
	reader, writer := client{phase: holding, mode: shared}, client{phase: holding, mode: exclusive}
	require.NoError(t, clients{reader, reader}.checkExclusion())
	require.Error(t, clients{reader, writer}.checkExclusion())
	require.Error(t, clients{writer, writer}.checkExclusion())
}
