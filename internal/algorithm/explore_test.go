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
type effort int

const (
	short effort = iota
	usual
	long
)

var explorations = []struct {
	subject
	scenario
	effort
	worlds int // that the search visits
}{
	{centralized, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, short, 27_381},
	{centralized, scenario{[]int{1, 2, 1}, anyNumber, nil, 0}, usual, 321_384},
	{centralized, scenario{[]int{2, 2, 2}, 0, nil, 0}, usual, 250_741},
	{centralized, scenario{[]int{1, 2, 2}, anyNumber, nil, 0}, long, 4_765_543},

	{tokenRing, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, short, 11_793},
	{tokenRing, scenario{[]int{2, 1, 1}, anyNumber, nil, 0}, usual, 80_584},
	{tokenRing, scenario{[]int{1, 2, 1}, anyNumber, nil, 0}, usual, 101_545},
	{tokenRing, scenario{[]int{1, 1, 2}, anyNumber, nil, 0}, usual, 95_547},
	{tokenRing, scenario{[]int{2, 2, 2}, anyNumber, nil, 0}, long, 6_963_248},

	{ricartAgrawala, scenario{[]int{1, 1, 1}, 0, nil, 0}, short, 22_580},
	{ricartAgrawala, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, usual, 840_298},
	{ricartAgrawala, scenario{[]int{2, 1, 0}, anyNumber, nil, 0}, usual, 86_171},
	{ricartAgrawala, scenario{[]int{2, 1, 1}, 1, nil, 0}, usual, 1_358_062},

	{maekawaVoting, scenario{[]int{1, 1, 1}, 0, nil, promptSelf}, short, 13_758},
	{maekawaVoting, scenario{[]int{1, 1, 1}, 0, nil, 0}, usual, 182_730},
	{maekawaVoting, scenario{[]int{1, 1, 1}, anyNumber, nil, promptSelf}, usual, 161_776},
	{maekawaVoting, scenario{[]int{1, 1, 1}, anyNumber, []uint64{2, 1, 0}, promptSelf}, usual, 124_937},
	{maekawaVoting, scenario{[]int{2, 1, 1}, 1, nil, promptSelf}, usual, 596_920},
	{maekawaVoting, scenario{[]int{1, 1, 1}, anyNumber, nil, 0}, long, 17_404_321},
	{maekawaVoting, scenario{[]int{2, 1, 1}, anyNumber, nil, promptSelf}, long, 2_902_103},

	{maekawaVoting, scenario{[]int{1, 1, 1, 0}, 0, nil, promptSelf}, usual, 272_317},
	{maekawaVoting, scenario{[]int{2, 1, 0, 0}, 1, nil, promptSelf}, usual, 278_782},
	{maekawaVoting, scenario{[]int{1, 1, 1, 1}, 0, nil, promptSelf | writersOnly}, usual, 1_360_103},
	{maekawaVoting, scenario{[]int{1, 1, 1, 0}, 1, nil, promptSelf}, long, 4_203_901},

	{maekawaVoting, scenario{[]int{1, 0, 1, 0, 0, 1, 0}, 0, nil, promptSelf}, usual, 109_479},
	{maekawaVoting, scenario{[]int{1, 0, 1, 0, 0, 1, 0}, 1, nil, promptSelf}, long, 1_290_943},
	{maekawaVoting, scenario{[]int{1, 1, 1, 0, 0, 1, 0}, 0, nil, promptSelf | writersOnly}, long, 803_465},
}

// cells describes a scenario for the name of its test.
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
			require.Equal(t, e.worlds, worlds, "a change of the algorithm may move this number, but so may a search that ends early")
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
