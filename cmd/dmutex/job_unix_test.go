//go:build unix

package main

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startSleeper starts a process that has no children, in a process group of its own.
func startSleeper(t *testing.T) *exec.Cmd {
	sleeper := exec.CommandContext(t.Context(), "sleep", "60")
	sleeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, sleeper.Start())
	t.Cleanup(func() { _ = sleeper.Wait() }) // the end of the test's context has killed it
	return sleeper
}

func TestNoEchoOfAForwardedSignalIsTakenForTheKeyboards(t *testing.T) {
	r := runningJob{tree: processTree{root: startSleeper(t).Process.Pid}, forwarded: map[syscall.Signal]bool{}}
	r.forward(syscall.SIGINT)
	r.forward(syscall.SIGTERM)
	for range 2 { // the second comes from a command that passes the signal on to its group
		r.handle(report{Event: groupInterrupted, Signal: syscall.SIGINT})
	}
	assert.Nil(t, r.outcome.interruption.typed)

	r.handle(report{Event: groupInterrupted, Signal: syscall.SIGQUIT})
	assert.Equal(t, syscall.SIGQUIT, r.outcome.interruption.typed)
}

func TestACommandThatStartsAfterTheLossIsKilledWithoutWaitingForAPoll(t *testing.T) {
	command := startSleeper(t)
	r := runningJob{tree: processTree{root: command.Process.Pid}, killing: true}
	r.handle(report{Event: commandStarted, Group: command.Process.Pid})

	_ = command.Process.Signal(syscall.SIGTERM) // this ends it only if nothing has killed it before
	assert.EqualError(t, command.Wait(), "signal: killed")
}
