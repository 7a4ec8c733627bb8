//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// pollInterval is for what no system call waits for: an empty process group, and getting the terminal.
const pollInterval = 10 * time.Millisecond

// A job is a command in a process group of its own.
type job struct {
	exited chan int      // the command's exit status, before gone
	gone   chan struct{} // closed when the group has no process left

	group    int
	terminal terminal
	guard    *os.File
}

// catchSignals catches those that are passed on to the command.
func catchSignals(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, the command must inherit that it is ignored
		signal.Notify(signals, syscall.SIGHUP)
	}
}

func startJob(command *exec.Cmd) (*job, error) {
	guard, err := startGuard()
	if err != nil {
		return nil, fmt.Errorf("starting its guard: %s", err.Error()) // not to be taken for a missing command
	}
	j := &job{exited: make(chan int), gone: make(chan struct{}), terminal: openTerminal(), guard: guard}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if j.terminal.interactive() {
		command.SysProcAttr.Foreground, command.SysProcAttr.Ctty = true, int(j.terminal.fd)
	}
	bindToParent(command.SysProcAttr)

	// Suspended or dead, this process could not end the command on a loss. Caught signals, unlike ignored ones, are
	// not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGPIPE)
	j.group, err = startGuarded(command, guard)
	signal.Ignore(syscall.SIGTTOU) // taking the terminal back raises it
	if err != nil {
		if command.SysProcAttr.Foreground {
			j.terminal.give(ownGroup())
		}
		return nil, err
	}
	go j.watch()
	return j, nil
}

// watch waits as a shell does, since package exec does not report that a process has stopped.
func (j *job) watch() {
	j.exited <- j.awaitCommand()
	for {
		pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil) // an orphan counts as a member until it is reaped
		if j.send(0) != nil {
			close(j.gone)
			return
		}
		if pid <= 0 {
			time.Sleep(pollInterval)
		}
	}
}

func (j *job) awaitCommand() int {
	for {
		var state syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &state, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return exitCannotRun
		case pid != j.group: // an orphan, or an interrupted call
		case state.Exited():
			return state.ExitStatus()
		case state.Signaled():
			return exitSignal + int(state.Signal())
		case state.StopSignal() == syscall.SIGTSTP:
			say("a command that holds a lock cannot be suspended")
			_ = j.send(syscall.SIGCONT)
		case state.StopSignal() == syscall.SIGTTIN || state.StopSignal() == syscall.SIGTTOU:
			go j.lendTerminal()
		}
	}
}

// lendTerminal resumes a command that has stopped for want of the terminal, as soon as this process has it to give.
func (j *job) lendTerminal() {
	for j.send(0) == nil {
		if owner := j.terminal.owner(); owner == ownGroup() || owner == j.group {
			j.terminal.give(j.group)
			_ = j.send(syscall.SIGCONT)
			return
		}
		time.Sleep(pollInterval)
	}
}

// send fails when no process is left that could get the signal.
func (j *job) send(signal syscall.Signal) error { return syscall.Kill(-j.group, signal) }

func (j *job) signal(signal os.Signal) {
	_ = j.send(signal.(syscall.Signal))
	_ = j.send(syscall.SIGCONT) // a stopped process would not act on it
}

func (j *job) kill() { _ = j.send(syscall.SIGKILL) }

// close follows gone.
func (j *job) close() {
	fmt.Fprintln(j.guard, 0)
	_ = j.guard.Close()
	if j.terminal.owner() == j.group {
		j.terminal.give(ownGroup())
	}
}

func ownGroup() int { return syscall.Getpgrp() }
