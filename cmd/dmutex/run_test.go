//go:build unix

package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestRun(t *testing.T) {
	t.Parallel()
	shared := newCluster(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *cluster)
	}{
		{"passes on streams and the token but not the secret", runPassesOnStreams},
		{"exits as a shell would", runExitsAsAShellWould},
		{"passes on signals", runPassesOnSignals},
		{"says whom it waits for and then runs", runSaysWhomItWaitsFor},
		{"exits 75 when the wait runs out", runGivesUp},
		{"lets readers share", runLetsReadersShare},
		{"leaves cleanly when interrupted while waiting", runLeavesWhenInterrupted},
		{"keeps the lock for background processes and then kills them", runOutlastsBackground},
		{"names a setting that differs", runNamesAMismatch},
		{"exits 69 when its port is taken", runCannotListen},
		{"takes the whole command with it when killed", runTakesTheCommandWithIt},
		{"passes on other descriptors", runPassesOnDescriptors},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, shared.in(t)) })
	}
}

func runPassesOnStreams(t *testing.T, c *cluster) {
	before := c.hold("-streams")
	require.NoError(t, before.Release())
	p := prepare(t, append(c.env, "DMUTEX_TOKEN=1"), "run", "--", "-streams", "--", "sh", "-c",
		`echo $DMUTEX_TOKEN; cat; echo "$1" >&2; env`, "sh", "--wait")
	p.Stdin = strings.NewReader("input\n")
	lines := strings.Split(p.start().exits(0).stdout.String(), "\n")
	token, err := strconv.ParseInt(lines[0], 10, 64)
	require.NoError(t, err)
	assert.Greater(t, dmutex.Token(token), before.Token())
	assert.Less(t, dmutex.Token(token), c.hold("-streams").Token())
	assert.Equal(t, "input", lines[1])
	assert.Contains(t, lines, "DMUTEX_GROUP=jobs")
	assert.NotContains(t, p.stdout.String(), secretVariable)
	assert.True(t, strings.HasSuffix(p.stderr.String(), "--wait\n"), p.stderr.String())
}

func runExitsAsAShellWould(t *testing.T, c *cluster) {
	c.shell("exit", "exit 42").exits(42)
	c.shell("exit", "kill -KILL $$").exits(137)
	assert.Contains(t, c.start("run", "exit", "--", "no-such-command").exits(127).stderr.String(), `"no-such-command"`)
	c.start("run", "exit", "--", "/no/such/command").exits(127)
	file := writeFile(t, "\x00 not a program")
	c.start("run", "exit", "--", file).exits(126)
	require.NoError(t, os.Chmod(file, 0o700))
	c.start("run", "exit", "--", file).exits(126)
	c.hold("exit", dmutex.MaxWait(0))
}

func runPassesOnSignals(t *testing.T, c *cluster) {
	p := c.shell("signals", `trap "echo user" USR1; trap "exit 9" TERM; echo ready; while :; do sleep 0.05; done`)
	p.stdout.await(t, "ready")
	p.signal(syscall.SIGTSTP)
	p.signal(syscall.SIGUSR1)
	p.stdout.await(t, "user")
	p.signal(syscall.SIGTERM)
	p.exits(9)
}

func runSaysWhomItWaitsFor(t *testing.T, c *cluster) {
	hold := c.hold("queue\x1b[2J")
	p := c.shell("queue\x1b[2J", "echo ran")
	p.stderr.await(t, `waiting for "queue\x1b[2J", held by resident (`+c.node.Addr()+") for ")
	assert.Empty(t, p.stdout.String())
	require.NoError(t, hold.Release())
	assert.Equal(t, "ran\n", p.exits(0).stdout.String())
}

func runGivesUp(t *testing.T, c *cluster) {
	c.shell("busy", "true", "--wait", "0").exits(0)
	c.hold("busy")
	for _, wait := range []time.Duration{0, 400 * time.Millisecond} {
		began := time.Now()
		p := c.shell("busy", "echo ran", "--wait", wait.String()).exits(exitTimedOut)
		assert.GreaterOrEqual(t, time.Since(began), wait)
		assert.Contains(t, p.stderr.String(), `gave up on "busy", which is in use, held by resident`)
		assert.Empty(t, p.stdout.String())
	}
}

func runLetsReadersShare(_ *testing.T, c *cluster) {
	c.hold("read", dmutex.Shared())
	c.shell("read", "true", "--shared", "--wait=0").exits(0)
	c.shell("read", "true", "--wait=0").exits(exitTimedOut)
}

func runLeavesWhenInterrupted(t *testing.T, c *cluster) {
	c.hold("interrupted")
	p := c.shell("interrupted", "echo ran", "--name", "guest")
	p.stderr.await(t, "waiting for")
	p.signal(syscall.SIGINT)
	assert.Empty(t, p.exits(130).stdout.String())
	status, err := c.node.Status(t.Context())
	require.NoError(t, err, "a member that has not left is silent")
	assert.Len(t, status.Members, 1)
}

func runOutlastsBackground(t *testing.T, c *cluster) {
	p := c.shell("background", "sleep 60 & echo $!; exit 3")
	sleeper := p.pids()[0]
	c.hold("background")
	assert.False(t, alive(sleeper))
	assert.Contains(t, p.exits(3).stderr.String(), "left running in the background")
}

func runNamesAMismatch(t *testing.T, c *cluster) {
	assert.Contains(t, c.shell("x", "true", "--election", "ring").exits(exitUsage).stderr.String(),
		`--election is "ring" here and "bully" there`)
	assert.Contains(t, c.shell("x", "true", "--algorithm", "Token_Ring").exits(exitUsage).stderr.String(),
		`--algorithm is "token-ring" here and "centralized" there`)
}

func runCannotListen(t *testing.T, c *cluster) {
	assert.Contains(t, c.shell("x", "true", "--listen", c.node.Addr()).exits(exitUnavailable).stderr.String(), "in use")
}

// stubborn prints the IDs of two processes that only SIGKILL ends.
const stubborn = `trap "" TERM INT HUP; sleep 60 & echo $$ $!; wait`

func runTakesTheCommandWithIt(t *testing.T, c *cluster) {
	p := c.shell("killed", stubborn)
	pids := p.pids()
	require.True(t, alive(pids[0]) && alive(pids[1]))
	require.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGKILL))
	c.hold("killed")
	assert.False(t, slices.ContainsFunc(pids, alive))
}

func runPassesOnDescriptors(t *testing.T, c *cluster) {
	file, err := os.Open(writeFile(t, "the third\n"))
	require.NoError(t, err)
	defer file.Close()
	p := prepare(t, c.env, "run", "descriptors", "--", "sh", "-c", "cat <&3")
	p.ExtraFiles = []*os.File{file}
	assert.Equal(t, "the third\n", p.start().exits(0).stdout.String())
}

func TestLauncherOfTheFirstReleaseTellsItsGuardBeforeTheCommandStarts(t *testing.T) {
	t.Parallel()
	guard, input, err := os.Pipe()
	require.NoError(t, err)
	defer guard.Close()
	defer input.Close()
	launch := func(guardInput *os.File) *process {
		p := prepare(t, nil, launchCommand, "3", "/bin/sh", "sh", "-c", `read group; echo $$ $group; ! echo leaked >&3`)
		p.Stdin, p.ExtraFiles = guard, []*os.File{guardInput}
		return p.start()
	}

	pids := launch(input).exits(0).pids()
	require.Len(t, pids, 2)
	assert.Equal(t, pids[0], pids[1], "the command reads what the guard would have")

	unguarded := launch(guard).exits(exitCannotRun) // the wrong end takes no writes
	assert.Contains(t, unguarded.stderr.String(), "telling its guard")
	assert.Empty(t, unguarded.stdout.String())
}

func TestRunKillsTheWholeCommandBeforeASuccessorStarts(t *testing.T) {
	t.Parallel()
	c, link := newCuttableCluster(t)
	p := c.shell("x", stubborn)
	pids := p.pids()
	link.cut.Store(true)
	require.True(t, alive(pids[0]) && alive(pids[1]))
	c.hold("x")
	assert.False(t, slices.ContainsFunc(pids, alive))
	assert.Contains(t, p.exits(exitLost).stderr.String(), `lost "x", and killed the command`)
}

func TestRunWithAWaitGivesUpOnSilentVoters(t *testing.T) {
	t.Parallel()
	voter := freePorts(t, "127.0.0.1", 1)[0]
	p := prepare(t, nil, "run", "--listen", "127.0.0.1:0", "--group", "jobs", "--voters", voter, "--lease", "100ms",
		"--wait", "0", "x", "--", "true").start().exits(exitTimedOut)
	assert.Contains(t, p.stderr.String(), fmt.Sprintf("gave up: no quorum: voters [%q] did not answer", voter))
}

// It is not parallel, as it keeps both cores busy.
func TestTwentyRunsEndAtTwentyAndCostAResidentNoHold(t *testing.T) {
	runs := make([]*process, 20)
	if testing.Short() {
		runs = runs[:5]
	}
	c := newCluster(t)
	kept, counter := c.hold("kept"), writeFile(t, "0")
	for i := range runs {
		runs[i] = c.shell("counter", fmt.Sprintf(`n=$(cat '%s'); sleep 0.02; echo $((n+1)) > '%[1]s'`, counter))
	}
	for _, p := range runs {
		p.exits(0)
	}
	count, err := os.ReadFile(counter)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintln(len(runs)), string(count))
	assert.NoError(t, kept.Err())
}

func TestRunDoesNotTakeAUsersTextForTheNameOfASetting(t *testing.T) {
	t.Parallel()
	p := newCluster(t).shell("x", "true", "--group", "Config.Lease").exits(exitUsage)
	assert.Contains(t, p.stderr.String(), `--group is "Config.Lease" here`)
}

func TestRunKeepsAHoldersNameAsText(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(cfg *dmutex.Config) { cfg.Name = "web\n\x1b[2J" })
	c.hold("x")
	p := c.shell("x", "true")
	p.stderr.await(t, `held by "web\n\x1b[2J" (`)
	assert.Regexp(t, `^(dmutex: [ -~]+\n)+$`, p.stderr.String())
}
