package termmodel

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

var (
	deputiesComeAndGo = scenario{
		size: 3, founders: 3, termLimit: 2, viewLimit: 4, noteLimit: 2, lastAppointingTerm: 1, candidates: only(2),
		dropsDeputies: true,
	}
	threeTerms = scenario{size: 3, founders: 3, termLimit: 3, viewLimit: 3, noteLimit: 2, startsWithDeputy: true}
	evictions  = scenario{
		size: 3, founders: 3, termLimit: 2, viewLimit: 3, evictionLimit: 2, noteLimit: 2, startsWithDeputy: true,
		hasReleasedWriter: true,
	}
	fourTerms = scenario{size: 3, founders: 3, termLimit: 4, viewLimit: 4, noteLimit: 1, startsWithDeputy: true}
)

type namedScenario struct {
	name string
	scenario
}

var usualScenarios = []namedScenario{
	{"deputies come and go", deputiesComeAndGo},
	{"three terms", threeTerms},
	{"evictions", evictions},
}

var longScenarios = []namedScenario{
	{"four terms", fourTerms},
	{"a deputy is named twice", scenario{
		size: 3, founders: 3, termLimit: 2, viewLimit: 5, noteLimit: 2, lastAppointingTerm: 1, candidates: only(2),
		dropsDeputies: true,
	}},
	{"two candidates for deputy", scenario{
		size: 3, founders: 3, termLimit: 2, viewLimit: 4, noteLimit: 2, lastAppointingTerm: 1,
		candidates: only(2) | only(3), dropsDeputies: true,
	}},
	{"a deputy in the second of three terms", scenario{
		size: 3, founders: 3, termLimit: 3, viewLimit: 4, noteLimit: 2, lastAppointingTerm: 2,
		candidates: only(1) | only(3), startsWithDeputy: true,
	}},
	{"three terms with an eviction or a released writer", scenario{
		size: 3, founders: 3, termLimit: 3, viewLimit: 4, evictionLimit: 1, noteLimit: 2, startsWithDeputy: true,
		hasReleasedWriter: true,
	}},
	{"four members in three terms", scenario{
		size: 4, founders: 4, termLimit: 3, viewLimit: 3, noteLimit: 1, startsWithDeputy: true,
	}},
	{"a newcomer", scenario{size: 3, founders: 2, termLimit: 3, viewLimit: 4, noteLimit: 2, startsWithDeputy: true}},
}

func TestEveryInterleavingOfTermsKeepsExclusionAndRisingTokens(t *testing.T) {
	for _, s := range append(usualScenarios, testflag.Size(nil, longScenarios)...) {
		t.Run(s.name, func(t *testing.T) {
			result := explore(s.scenario, "")
			t.Logf("%d states", result.states)
			require.Empty(t, result.broken, strings.Join(result.story, "\n"))
			assert.True(t, result.grantsBesideSilentCoordinator, "no grant while the old coordinator is silent")
			assert.True(t, result.grantsBesideSilentMember, "no grant while another member is silent")
			assert.True(t, result.keepsAName, "the name is never kept for a silent member")
		})
	}
}

// With -v this prints the shortest story that shows why each rule is there.
func TestEveryRuleIsNeeded(t *testing.T) {
	for _, c := range []struct {
		without  rule
		scenario scenario
		breaks   string
	}{
		{takeNoOldGrant, threeTerms, exclusion},
		{acknowledgeNoOldNote, threeTerms, exclusion},
		{awaitEveryMember, threeTerms, exclusion},
		{askLastCoordinator, threeTerms, exclusion},
		{askNamedDeputy, deputiesComeAndGo, exclusion},
		{standInForTermLeft, fourTerms, exclusion},
		{standInOnlyIfOpened, threeTerms, exclusion},
		{keepNames, threeTerms, exclusion},
		{passKeptNamesOn, threeTerms, exclusion},
		{awaitNote, threeTerms, exclusion},
		{awaitThatVeryNote, threeTerms, exclusion},
		{noteEarlierGrants, deputiesComeAndGo, exclusion},
		{nameOnlyInformed, deputiesComeAndGo, exclusion},
		{keepNamedDeputy, deputiesComeAndGo, exclusion},
		{keepDeputyInDoubt, deputiesComeAndGo, exclusion},
		{advanceClockOnDrop, evictions, risingTokens},
		{advanceClockOnEntry, evictions, risingTokens},
	} {
		t.Run(string(c.without), func(t *testing.T) {
			result := explore(c.scenario, c.without)
			t.Logf("after %d states:\n%s", result.states, strings.Join(result.story, "\n"))
			assert.Equal(t, c.breaks, result.broken)
		})
	}
}
