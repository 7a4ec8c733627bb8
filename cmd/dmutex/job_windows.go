package main

import (
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
)

// internalCommands is empty, as run starts its command directly on Windows.
var internalCommands map[string]func(args []string) error

func catchSignals(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt, syscall.SIGTERM) }

func asksToStop(os.Signal) bool { return true }

// passToCaller has nothing to do, because the console interrupts all of its processes.
func (interruption) passToCaller(int) {}

// A headStart does nothing, as there is no supervisor to start.
type headStart struct{}

func takeHeadStart([]string) *headStart { return nil }

func (*headStart) cancel() {}

// run passes on no signal, because the console has already sent it to the command.
func (j job) run() (outcome, error) {
	path, err := findCommand(j.args[0])
	if err != nil {
		return outcome{}, err
	}
	command := &exec.Cmd{Path: path, Args: j.args, Env: j.env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if err := command.Start(); err != nil {
		return outcome{}, cannotRun(j.args[0], err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = command.Wait() // ProcessState has the result
	}()

	var result outcome
	for {
		select {
		case result.interruption.received = <-j.signals:
		case <-j.lost:
			j.lost, result.killedOnLoss = nil, true
			_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(command.Process.Pid)).Run()
			_ = command.Process.Kill() // fails if taskkill has done it
		case <-exited:
			result.status = command.ProcessState.ExitCode()
			return result, nil
		}
	}
}
