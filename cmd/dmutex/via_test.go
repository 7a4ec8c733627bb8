//go:build unix

package main

import (
	"crypto/x509"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/testing/release"
)

// clientEnv is all that a client needs to know.
func clientEnv(addr string) []string {
	return []string{"DMUTEX_GROUP=jobs", "DMUTEX_SECRET=" + secret, "DMUTEX_VIA=" + addr}
}

func TestRunVia(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	env := clientEnv(c.node.Addr())
	hold := c.hold("x")
	busy := prepare(t, env, "run", "--wait", "0", "x", "--", "true").start().exits(exitTimedOut)
	require.Contains(t, busy.stderr.String(), `gave up on "x", which is in use`)

	waiter := prepare(t, env, "run", "x", "--", "sh", "-c", `echo "$DMUTEX_TOKEN"; exit 3`).start()
	waiter.stderr.await(t, "held by resident")
	require.NoError(t, hold.Release())
	require.Greater(t, waiter.exits(3).pids()[0], int(hold.Token()))

	// The command line chooses between the two forms, whatever the environment has.
	c.start("run", "--via", " "+c.node.Addr()+", ", "x", "--", "true").exits(0)
	prepare(t, slices.Concat(c.env, clientEnv("127.0.0.1:1")), "run", "--voters", c.node.Addr(), "x", "--", "true").start().exits(0)
}

func TestRunViaHasEveryOptionOnAnOutsideStore(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(cfg *dmutex.Config) { cfg.Voters, cfg.Store = nil, store.NewMemory() })
	c.env = clientEnv(c.node.Addr())
	slot := func(note string) *process {
		return c.shell("api", "echo $DMUTEX_SLOT", "--limit", "2", "--wait", "0", "--min-hold", "1h", "--note", note)
	}
	require.ElementsMatch(t, []int{0, 1}, slices.Concat(slot("first job").pids(), slot("second job").pids()))
	said := lastLine(&slot("third job").exits(exitTimedOut).stderr)
	require.Contains(t, said, "which is in use")
	require.Regexp(t, "(first|second) job", said)

	c.hold("x", dmutex.Shared())
	c.shell("x", "true", "--shared", "--wait", "0").exits(0)
}

func TestRunViaKillsTheCommandWhenTheGroupIsGoneAndAWaiterSaysSo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.env = clientEnv(c.node.Addr())
	holder := c.shell("x", "echo $$; exec sleep 600")
	command := holder.pids()[0]
	waiter := c.shell("x", "true", "--wait", (3 * lease).String())
	waiter.stderr.await(t, "waiting for")
	c.crash()
	holder.exits(exitLost)
	require.False(t, alive(command))
	require.Contains(t, lastLine(&waiter.exits(exitTimedOut).stderr), `could not reach the group for "x"`)
}

func TestRunViaNeedsOnlyAClientsCertificate(t *testing.T) {
	t.Parallel()
	authority, addr := issue(t, nil), freePorts(t, "127.0.0.1", 1)[0]
	server := newFiles(t, issue(t, authority), authority)
	prepare(t, server.env(), "serve", "--clients", "--listen", addr, "--voters", addr).start().stderr.await(t, "info ready")
	client := issue(t, authority, func(c *x509.Certificate) {
		c.IPAddresses, c.ExtKeyUsage = nil, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	})
	prepare(t, newFiles(t, client, authority).env(), "run", "--via", addr, "x", "--", "true").start().exits(0)
}

func TestWrongStartOfRunViaSaysWhatToDo(t *testing.T) {
	t.Parallel()
	healthy := newCluster(t).node.Addr()
	witness := newCluster(t, func(cfg *dmutex.Config) { cfg.Witness = true }).node.Addr()
	ring := newCluster(t, func(cfg *dmutex.Config) { cfg.Algorithm = dmutex.TokenRing }).node.Addr()
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"--group", "other"}, exitUsage, `--group is "other" here and "jobs" there`},
		{[]string{"--secret-file", writeFile(t, "a different secret, long enough")}, exitUsage,
			"different secret: check that --via leads to this group, and give its secret in --secret-file"},
		{[]string{"--via", freePorts(t, "127.0.0.1", 1)[0]}, exitTimedOut, "check that --via leads to running members"},
		{[]string{"--via", witness}, exitUsage, "run `dmutex serve` with --clients"},
		{[]string{"--via", ring}, exitUsage, `its --algorithm is "token-ring"`},
		{[]string{"--via", healthy, "--listen", "127.0.0.1:0"}, exitUsage, "both --via and --listen are given"},
		{[]string{"--via", "localhost"}, exitUsage, "write host:port"},
		{[]string{"--via", ":7000"}, exitUsage, "needs a host and a fixed port"},
		{[]string{"--via", "a:1,", "b:1"}, exitUsage, "if --via has spaces, quote it"},
		{[]string{"--via", ","}, exitUsage, "the list is empty"},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			args := slices.Concat([]string{"run"}, c.args, []string{"x", "--", "true"})
			require.Contains(t, prepare(t, clientEnv(healthy), args...).start().exits(c.status).stderr.String(), c.want)
		})
	}
}

func TestRunViaNamesTheMembersOfTheLastRelease(t *testing.T) {
	t.Parallel()
	program, c := release.Build(t, release.Checkout(t), "./cmd/dmutex"), newCluster(t)
	addr := freePorts(t, "127.0.0.1", 1)[0]
	old := prepare(t, c.env, "run", "--listen", addr, "y", "--", "sh", "-c", "echo in; exec sleep 600")
	old.Path = program
	old.start().stdout.await(t, "in")

	for _, via := range []string{addr, c.node.Addr()} {
		client := prepare(t, clientEnv(via), "run", "x", "--", "true").start().exits(exitUsage)
		require.Contains(t, client.stderr.String(), `the release that runs at "`+addr+`" is too old for clients: upgrade every member`)
	}
}
