//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
)

func TestAStuckCommandIsFoundAndRevoked(t *testing.T) {
	t.Parallel()
	for _, algorithm := range []dmutex.Algorithm{dmutex.Centralized, dmutex.TokenRing, dmutex.RicartAgrawala, dmutex.Maekawa} {
		t.Run(algorithm.String(), func(t *testing.T) {
			t.Parallel()
			// The only voter is a witness, so each run is a member, and the first is the one that the witness asks.
			c := newCluster(t, func(cfg *dmutex.Config) { cfg.Algorithm, cfg.Witness = algorithm, true })
			c.env = append(c.env, "DMUTEX_ALGORITHM="+algorithm.String())
			addr := c.node.Addr()
			watch := c.start("status", "--watch", "--lock", "api", addr)
			watch.stdout.await(t, "api is not in use.")

			stuck := c.shell("api", "echo $$ $DMUTEX_TOKEN; exec sleep 60", "--limit", "1", "--note", "job\x1b[2J 7")
			printed := stuck.pids()
			token := fmt.Sprint(printed[1])
			next := c.shell("api", "echo slot $DMUTEX_SLOT", "--limit= 1 ")
			next.stderr.await(t, `with the note "job\x1b[2J 7"`)
			watch.stdout.await(t, "api[any slot]")
			assert.Regexp(t, `holds .* `+token+` +api\[slot 0\] +"job\\x1b\[2J 7"\n`, watch.stdout.String())

			stale := c.start("revoke", "--token", "5", addr, "api[slot 0]").exits(exitNotHeld)
			assert.Contains(t, stale.stderr.String(), "with token "+token+", not 5")
			require.True(t, alive(printed[0]))

			revocation := prepare(t, append(c.env, "DMUTEX_TOKEN= "+token+"\n"), "revoke", addr, "api[slot 0]").start().exits(0)
			assert.Equal(t, "The hold of api[slot 0] with token "+token+" is over.\n", revocation.stdout.String())
			assert.Equal(t, "slot 0\n", next.exits(0).stdout.String())
			assert.Contains(t, stuck.exits(exitLost).stderr.String(), `revoked by "dmutex revoke, run by `)
			assert.False(t, alive(printed[0]))
		})
	}
}

func TestStatusAndRevokeNeedNoStoreOfTheirOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(cfg *dmutex.Config) { cfg.Voters, cfg.Store, cfg.Info = nil, store.NewMemory(), "http://a\n" })
	hold := c.hold("x")
	c.hold("other")
	watch := prepare(t, append(c.env, "DMUTEX_WATCH=yes", "DMUTEX_LOCK=x"), "status", "--json", c.node.Addr()).start()
	watch.stdout.await(t, "\n")
	c.start("revoke", "--token", fmt.Sprint(hold.Token()), c.node.Addr(), "x").exits(0)
	require.ErrorIs(t, hold.Err(), dmutex.ErrRevoked)
	watch.stdout.await(t, `"Lost"`)
	assert.Regexp(t, `^MEMBER +STATE .* LOCK +INFO\n\S+ +lost .* x +"http://a\\n"\n$`,
		c.start("status", "--lock", "x", c.node.Addr()).exits(0).stdout.String())
	_ = hold.Release()
	watch.stdout.await(t, `"Locks":[]`)

	lines := strings.Split(strings.TrimSpace(watch.stdout.String()), "\n")
	require.Len(t, lines, 3, "one for each state, however its ages change")
	var first dmutex.Status
	require.NoError(t, json.Unmarshal([]byte(lines[0]), &first))
	require.Len(t, first.Locks, 1)
	assert.Equal(t, "http://a\n", first.Locks[0].Holders[0].Info)
}

func TestLimitLetsThatManyCommandsRun(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.env = append(c.env, "DMUTEX_LIMIT=2")
	const script = "echo $DMUTEX_SLOT; exec sleep 60"
	first, second := c.shell("api", script), c.shell("api", script)
	assert.ElementsMatch(t, []int{0, 1}, append(first.pids(), second.pids()...))
	assert.Contains(t, c.shell("api", "true", "--wait", "0").exits(exitTimedOut).stderr.String(), "in use, held by")
}

func TestBadLimitsNotesAndTokensAreUsageErrors(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("x", 1025)
	for want, args := range map[string][]string{
		`--limit: "0" is not a number from 1 to 1024`: {"run", "--limit", "0", "x", "--", "true"},
		"--limit and --shared":                        {"run", "--limit", "2", "--shared", "x", "--", "true"},
		"with --limit, use at most 1013":              {"run", "--limit", "2", huge[:1014], "--", "true"},
		"--note has 1025 bytes":                       {"run", "--note", huge, "x", "--", "true"},
		`"-3" is not a token`:                         {"revoke", "--token", "-3", "127.0.0.1:1", "x"},
		"missing --token (or DMUTEX_TOKEN)":           {"revoke", "127.0.0.1:1", "x"},
		"give a member's address and the lock's name": {"revoke", "--token", "3", "127.0.0.1:1", "api[slot", "3]"},
		`"x" is not a host and a port`:                {"revoke", "--token", "3", "x", "127.0.0.1:1"},
		"the lock's name has 1025 bytes":              {"status", "--lock", huge, "127.0.0.1:1"},
	} {
		assert.Contains(t, prepare(t, []string{"DMUTEX_GROUP=jobs"}, args...).start().exits(exitUsage).stderr.String(), want)
	}
}
