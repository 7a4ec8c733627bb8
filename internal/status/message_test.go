package status

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

var samples = []struct {
	name string
	message
}{
	{"question", message{kind: kindQuestion, id: 7, group: "shop", scope: Group}},
	{"next-question", message{kind: kindQuestion, id: 8, group: "shop", snapshot: 300, offset: 2}},
	{"first-page", message{kind: kindPage, id: 7, snapshot: 300, total: 3, report: Report{
		Coordinator: "a:1", Members: []Member{{Addr: "a:1", Name: "web"}}, Voters: []Voter{{"a:1", true}, {"b:1", false}}, Problem: "late",
		Entries: []*Entry{
			{Lock: "x", Holding: true, Claim: Claim{Addr: "a:1", Shared: true, Token: 1 << 40, Age: time.Second}},
			{Lock: "x", Claim: Claim{Addr: "a:1", Age: 5}},
		},
	}}},
	{"next-page", message{kind: kindPage, id: 8, snapshot: 300, offset: 2, total: 3, report: Report{
		Entries: []*Entry{{Lock: "y", Holding: true, Claim: Claim{Token: 9}}},
	}}},
	{"working", message{kind: kindWorking, id: 7}},
	{"other-group", message{kind: kindOtherGroup, id: 7, group: "bank"}},
	{"sized-question", message{kind: kindQuestion, id: 9, group: "shop", snapshot: 300, offset: 2, pageBytes: 4096}},
	{"unreachable", message{kind: kindPage, id: 7, snapshot: 300, report: Report{
		Members: []Member{{Addr: "b:1", Unreachable: "from a:1: refused"}},
	}}},
	{"voter-change", message{kind: kindPage, id: 7, snapshot: 300, report: Report{
		VoterChange: &VoterChange{To: []string{"a:1", "c:1"}, WaitingFor: []string{"c:1"}},
	}}},
	{"query", message{kind: kindQuestion, id: 7, group: "shop", query: Query{Lock: "x", Lost: true}}},
	{"lost", message{kind: kindPage, id: 7, snapshot: 300, total: 1, report: Report{
		Entries: []*Entry{{Lock: "x", Lost: true, Claim: Claim{Token: 9, Info: "http://a", Note: "job"}}},
	}}},
	{"revocation", message{kind: kindQuestion, id: 7, group: "shop", revocation: Revocation{Lock: "x", Token: 9, By: "me"}}},
	{"verdict", message{kind: kindVerdict, id: 7, verdict: verdict{outcome: notHeld, reason: "free"}}},
}

func TestMessagesKeepTheirBytes(t *testing.T) {
	const path = "testdata/messages.golden"
	var got strings.Builder
	for _, sample := range samples {
		fmt.Fprintf(&got, "%s %x\n", sample.name, sample.packet())
	}
	if *testflag.Update {
		require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, strings.Fields(string(want)), strings.Fields(got.String()))
}

func TestMessagesMayGainFieldsButNotLoseThem(t *testing.T) {
	for _, sample := range samples {
		body := sample.encode()
		later := append(slices.Clip(body), 0xa1, 'x')
		if sample.kind == kindQuestion && sample.query == (Query{}) && sample.revocation == (Revocation{}) {
			later = slices.Clip(body) // a later field comes after the optional ones
			if sample.pageBytes == 0 {
				later = append(later, 0)
			}
			later = append(later, 0xc2, 0xa0, 0xa0, 0, 0xa0, 0xa1, 'x')
		}
		if sample.kind == kindPage && sample.report.VoterChange == nil {
			later = append(slices.Clip(body), 0, 0, 0xa1, 'x')
		}
		got, err := decode(later)
		require.NoError(t, err)
		assert.Equal(t, sample.message, *got)
		required := sample.message
		required.pageBytes, required.report.VoterChange = 0, nil
		required.query, required.revocation = Query{}, Revocation{}
		for end := range required.encode() {
			_, err := decode(body[:end])
			assert.ErrorIs(t, err, wire.ErrMalformed, "%s cut at %d", sample.name, end)
		}
	}
}

func FuzzMessage(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.encode())
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := decode(body)
		if err != nil {
			require.ErrorIs(t, err, wire.ErrMalformed)
			return
		}
		again, err := decode(m.encode())
		require.NoError(t, err)
		require.Equal(t, m, again)
		require.LessOrEqual(t, len(m.report.Locks()), len(m.report.Entries))
	})
}
