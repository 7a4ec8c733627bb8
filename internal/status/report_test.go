package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLockThatMovedWhileMembersAnsweredShowsOnlyItsLatestHolders(t *testing.T) {
	writer := func(token int64) Claim { return Claim{Token: token} }
	reader := func(token int64) Claim { return Claim{Token: token, Shared: true} }
	for _, c := range []struct{ reported, want []Claim }{
		{[]Claim{writer(2), writer(1)}, []Claim{writer(2)}},
		{[]Claim{reader(1), reader(2)}, []Claim{reader(1), reader(2)}},
		{[]Claim{reader(1), writer(2), reader(3), reader(4)}, []Claim{reader(3), reader(4)}},
		{[]Claim{reader(0), reader(5)}, []Claim{reader(0), reader(5)}},
	} {
		var report Report
		for _, claim := range c.reported {
			report.Entries = append(report.Entries, &Entry{Lock: "x", Holding: true, Claim: claim})
		}
		assert.Equal(t, c.want, report.Locks()[0].Holders)
	}
}

func TestASemaphoresNamesStandTogetherInThePlaceOfItsLongestWait(t *testing.T) {
	report := Report{Entries: []*Entry{
		{Lock: "api[slot 10]", Holding: true}, {Lock: "api", Holding: true}, {Lock: "api[slot 2]", Holding: true},
		{Lock: "brief", Claim: Claim{Age: 1}}, {Lock: "api[any slot]", Claim: Claim{Age: 2}}, {Lock: "long", Claim: Claim{Age: 3}},
		{Lock: "db[slot 0]", Holding: true},
	}}
	var names []string
	for _, lock := range report.Locks() {
		names = append(names, lock.Name)
	}
	assert.Equal(t, []string{"long", "api[any slot]", "api[slot 2]", "api[slot 10]", "brief", "api", "db[slot 0]"}, names)
}

func TestTextQuotesOnlyWhatWouldMislead(t *testing.T) {
	for name, want := range map[string]string{
		"jobs/nightly run": "jobs/nightly run", "注文": "注文", `C:\a "b"`: `C:\a "b"`,
		"a\nb\tc": `"a\nb\tc"`, "\x1b[2J\u009b\u202e": `"\x1b[2J\u009b\u202e"`, "\xff": `"\xff"`, "a ": `"a "`, `"a "`: `"\"a \""`,
	} {
		assert.Equal(t, want, Text(name))
	}
}

func TestAgeNeverRoundsUpIntoTheNextUnit(t *testing.T) {
	for age, want := range map[time.Duration]string{
		0: "0ms", time.Second - 1: "999ms", time.Second: "1.0s", time.Minute - 1: "59.9s", 65 * time.Second: "1m05s",
		time.Hour - 1: "59m59s", 26*time.Hour + 10*time.Minute: "26h10m",
	} {
		assert.Equal(t, want, Age(age))
	}
}
