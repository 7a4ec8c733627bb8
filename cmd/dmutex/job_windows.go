package main

import (
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
)

// Windows has no process groups to guard.
const (
	guardCommand  = "guard-for-run"
	launchCommand = "launch-for-run"
)

func guard() error { return usageErrorf("there is no guard on Windows") }

func launch([]string) error { return guard() }

// A job is a command and the tree of processes under it.
type job struct {
	exited  chan int      // the command's exit status, before gone
	gone    chan struct{} // closed when the command has ended
	process *os.Process
}

func catchSignals(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt, syscall.SIGTERM) }

func startJob(command *exec.Cmd) (*job, error) {
	if err := command.Start(); err != nil {
		return nil, err
	}
	j := &job{exited: make(chan int), gone: make(chan struct{}), process: command.Process}
	go func() {
		_ = command.Wait() // the state says it all
		j.exited <- command.ProcessState.ExitCode()
		close(j.gone)
	}()
	return j, nil
}

// signal has nothing to do: the console tells all its processes.
func (*job) signal(os.Signal) {}

func (j *job) kill() {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(j.process.Pid)).Run()
	_ = j.process.Kill() // fails if taskkill has done it
}

func (*job) close() {}
