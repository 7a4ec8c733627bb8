package main

import (
	"context"
	"flag"
	"log"
	"math"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

const kindNoLock kind = "no-lock"

// noLock is a lock that lets everybody in.
type noLock struct{}

func (n noLock) session(context.Context) (session, error) {
	return func(string) mutex { return n }, nil
}
func (noLock) lock() error   { return nil }
func (noLock) unlock() error { return nil }

func TestMain(m *testing.M) {
	drivers[kindNoLock] = func(Spec) (driver, error) { return noLock{}, nil }
	if !isClient() {
		goleak.VerifyTestMain(m)
	}
	if err := serveClient(); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func groupFor(t *testing.T, spec Spec, size int) *group {
	t.Helper()
	g, err := startGroup(t.Context(), spec, size)
	require.NoError(t, err)
	t.Cleanup(g.close)
	return g
}

func TestBoardTellsOverlapsFromHandOffs(t *testing.T) {
	var b board
	enter := func(name, process int) [2]bool {
		overlap, handOff := b.enter(name, process)
		return [2]bool{overlap, handOff}
	}
	neither, overlap, handOff := [2]bool{}, [2]bool{true, false}, [2]bool{false, true}

	assert.Equal(t, neither, enter(7, 0), "a name that nobody has had")
	assert.Equal(t, neither, enter(8, 1), "another name")
	b.leave(7, 0)
	assert.Equal(t, neither, enter(7, 0), "the same process again")
	b.leave(7, 0)
	assert.Equal(t, handOff, enter(7, 1))
	assert.Equal(t, overlap, enter(7, 1), "another goroutine of the holder")
	assert.Equal(t, overlap, enter(7, 2))
}

func TestALockThatDoesNotExcludeOtherProcessesFailsTheRun(t *testing.T) {
	acrossProcesses := exclusion
	acrossProcesses.goroutines = 1
	g := groupFor(t, Spec{Driver: kindNoLock}, groupSize)
	_, err := g.run(t.Context(), acrossProcesses, 300*time.Millisecond, "")
	require.ErrorIs(t, err, errOverlap)
}

func TestFailoverRefusesAGrantBeforeTheFault(t *testing.T) {
	_, err := failOver(t.Context(), Spec{Driver: kindNoLock}, 0, time.Second, syscall.SIGKILL)
	require.ErrorIs(t, err, errOverlap)
}

func TestTheFloorNeedsEveryProcessOfItsRing(t *testing.T) {
	for _, size := range []int{2, 3} {
		g := groupFor(t, roundTrip.spec, size)
		tallies, err := g.run(t.Context(), cold, 20*time.Millisecond, "")
		require.NoError(t, err)
		assert.Positive(t, cold.figure(tallies))

		g.processes[size-1].kill()
		g.processes = g.processes[:size-1]
		_, err = g.run(t.Context(), cold, 20*time.Millisecond, "")
		assert.ErrorContains(t, err, "process 0: Run")
	}
}

func TestAMemberThatLosesItsLeaseFailsTheRun(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for two leases")
	}
	g := groupFor(t, standard.spec, groupSize)
	_, err := g.usage(t.Context())
	require.NoError(t, err)

	paused := g.processes[0]
	require.NoError(t, paused.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(lease)
	require.NoError(t, paused.cmd.Process.Signal(syscall.SIGCONT))
	_, err = call[time.Time](t.Context(), paused, "Take", "after")
	require.NoError(t, err)
	_, err = g.usage(t.Context())
	require.ErrorIs(t, err, errLeaseLost)
}

func TestOptionsSelectSystemsAndWorkloads(t *testing.T) {
	parse := func(args ...string) (options, error) { return parseOptions(flag.NewFlagSet("", 0), args) }
	o, err := parse("-systems", "Redis, algorithms", "-workloads", "many,idle", "-quick", "-rounds", "2")
	require.NoError(t, err)
	assert.Equal(t, append(algorithms[:4:4], peers[2]), o.systems)
	require.Len(t, o.workloads, 1)
	assert.Equal(t, "many", o.workloads[0].name)
	assert.True(t, o.idle)
	assert.False(t, o.failover)
	assert.Equal(t, 2, o.rounds)

	for cause, args := range map[string][]string{
		`"consul" is not one of centralized`: {"-systems", "consul"},
		`"" is not one of cold`:              {"-workloads", ""},
		`"1000" is not a number from 2`:      {"-sizes", "3,1000"},
		"must be positive":                   {"-rounds", "-1"},
		`unexpected argument "many"`:         {"-workloads", "cold", "many"},
	} {
		_, err := parse(args...)
		assert.ErrorContains(t, err, cause)
	}
}

// BenchmarkLoop shows what the harness adds to each cycle.
func BenchmarkLoop(b *testing.B) {
	r := runner{driver: noLock{}, board: new(board)}
	require.NoError(b, r.openSessions(1))
	var tallies []Tally
	for b.Loop() {
		tally, err := r.run(Job{Goroutines: 1, Names: 1, Duration: 100 * time.Millisecond})
		require.NoError(b, err)
		tallies = append(tallies, tally)
	}
	b.ReportMetric(math.Round(1e9*float64(len(tallies))/cycleRate(tallies)), "ns/cycle")
}
