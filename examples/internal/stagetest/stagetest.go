// Package stagetest runs an example as real processes, from its own test binary, so that -race reaches them too.
package stagetest

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// programVariable is in the environment of a test binary that is to be the example.
const programVariable = "DMUTEX_EXAMPLE_PROGRAM"

// slots bounds the examples that run at once. They mostly wait, so -parallel, which follows the cores, is too low.
// But a group with so short a lease takes a tenth of a core even then, and stops working if it is starved.
var slots = make(chan struct{}, 4)

// Main is the TestMain of an example.
func Main(m *testing.M, main func()) {
	if os.Getenv(programVariable) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// Command returns the example, ready to start.
func Command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	// Under -race, every process would otherwise sleep for a second as it exits.
	cmd.Env = append(os.Environ(), programVariable+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Run runs the example, requires it to succeed with no error logged, and returns its output.
func Run(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := Command(t, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	t.Log(stdout.String())
	require.NoError(t, err, stderr.String())
	for line := range strings.Lines(stderr.String()) {
		require.Contains(t, line, "still joining", "only a slow start may be logged:\n%s", &stderr)
	}
	return stdout.String()
}

// Fail runs the example, requires it to exit with an error, and returns all that it printed.
func Fail(t *testing.T, args ...string) string {
	t.Helper()
	output, err := Command(t, args...).CombinedOutput()
	_, exited := errors.AsType[*exec.ExitError](err)
	require.True(t, exited, "error %v, output:\n%s", err, output)
	return string(output)
}

// Algorithms returns the values of -algorithm to test: all four, or with -short the default.
func Algorithms() []string {
	if testing.Short() {
		return []string{"centralized"}
	}
	return []string{"centralized", "token-ring", "ricart-agrawala", "maekawa"}
}

// Each runs a subtest for each name, concurrently.
func Each(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var subtests sync.WaitGroup
	for _, name := range names {
		subtests.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { test(t, name) })
		})
	}
	subtests.Wait()
}
