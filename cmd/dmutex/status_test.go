//go:build unix

package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
)

func TestTableIsAlignedAndNamesStayText(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printTables(&out, &status.Report{
		Coordinator: "b:7000",
		Members: []status.Member{
			{Addr: "app-0.app:7000", Name: "web\n\x1b[2J", Unreachable: "from b:7000:\tno answer"}, {Addr: "b:7000"},
		},
		Voters: []status.Voter{{Addr: "b:7000", Answers: true}, {Addr: "witness:7000"}},
		Entries: []*status.Entry{
			{Lock: "a\tb\xff", Holding: true, Claim: status.Claim{Addr: "b:7000", Shared: true, Token: 7, Age: time.Hour}},
			{Lock: "注文", Claim: status.Claim{Addr: "app-0.app:7000", Age: 3200 * time.Millisecond}},
			{Lock: "注文", Holding: true, Claim: status.Claim{Addr: "b:7000", Token: 123456, Age: 65 * time.Second}},
		},
	}))
	assert.Equal(t, `MEMBER          ROLE         NAME
app-0.app:7000  member       "web\n\x1b[2J"
b:7000          coordinator  -
app-0.app:7000 is unreachable from b:7000:\u0009no answer

VOTER         ANSWERS
b:7000        yes
witness:7000  NO

MEMBER          STATE  MODE       AGE    TOKEN   LOCK
b:7000          holds  exclusive  1m05s  123456  注文
app-0.app:7000  waits  exclusive  3.2s   -       注文
b:7000          holds  shared     1h00m  7       "a\tb\xff"
`, out.String())
}

func TestStatusCommand(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	addr := c.node.Addr()
	c.hold("<b>\n\x1b\u009b\u202e\U000e0001")

	t.Run("prints Status as JSON, without joining", func(t *testing.T) {
		views := c.node.Stats().Views
		printed := c.in(t).start("status", addr, "--json", "--voters", addr).exits(0).stdout.String()
		assert.Regexp(t, "^[ -~]+\n$", printed)
		want, err := c.node.Status(t.Context())
		require.NoError(t, err)
		encoded, err := json.Marshal(want)
		require.NoError(t, err)
		ageless := func(s string) string { return regexp.MustCompile(`"Age":\d+`).ReplaceAllString(s, `"Age":1`) }
		assert.JSONEq(t, ageless(string(encoded)), ageless(printed))
		var got dmutex.Status
		require.NoError(t, json.Unmarshal([]byte(printed), &got))
		assert.Equal(t, want.Locks[0].Holders[0].Token, got.Locks[0].Holders[0].Token)
		assert.Equal(t, views, c.node.Stats().Views)
	})

	t.Run("takes a secret file as editors save it", func(t *testing.T) {
		for _, content := range []string{secret, secret + "\n", "\ufeff " + secret + " \r\n\r\n"} {
			p := prepare(t, nil, "status", "--group", " jobs ", "--secret-file", writeFile(t, content), " "+addr)
			assert.Contains(t, p.start().exits(0).stdout.String(), "resident")
		}
	})

	t.Run("says why it is refused", func(t *testing.T) {
		for want, p := range map[string]*process{
			`it is in group "jobs", not "bank"`: prepare(t, c.env, "status", "--group", "bank", addr),
			"different secret":                  prepare(t, append(c.env, secretVariable+"="+secret+"x"), "status", addr),
			"a shared secret":                   prepare(t, nil, "status", "--group", "jobs", addr),
			"no answer from":                    prepare(t, c.env, "status", "--timeout=100ms", freePorts(t, "127.0.0.1", 1)[0]),
		} {
			assert.Contains(t, p.start().exits(exitUnavailable).stderr.String(), want)
			assert.Empty(t, p.stdout.String())
		}
	})

	t.Run("prints the rest and names a silent member", func(t *testing.T) {
		c := c.in(t)
		guest := c.shell("x", "echo $$; exec sleep 60")
		guest.pids()
		require.NoError(t, guest.Process.Kill())
		p := c.start("status", addr).exits(exitIncomplete)
		assert.Contains(t, p.stdout.String(), "holds")
		assert.Regexp(t, `incomplete; members \["127.0.0.1:\d+"\]: no answer`, p.stderr.String())
	})
}
