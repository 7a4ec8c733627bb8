package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"
)

// A job is a command to run under a lock, together with every process that it starts. Each platform gives it a method
// run, which returns only when none of those processes is left to act without the lock.
type job struct {
	args, env []string
	signals   <-chan os.Signal // to pass on to the command
	lost      <-chan struct{}  // closed when the lock is lost
	headStart *headStart
	grace     time.Duration // how long the other processes may outlast the command
}

// An outcome says how a job ended.
type outcome struct {
	status       int  // the command's, as a shell would give it
	killedOnLoss bool // the lock was lost while some process of the job still ran
	unkillable   bool // some process could not be killed, and so was awaited
	interruption interruption
}

// An interruption records the signals that asked run, or its command, to stop.
type interruption struct {
	received os.Signal // the latest that run itself got, or nil
	typed    os.Signal // the latest that the keyboard sent to the command alone, or nil
}

func (i interruption) happened() bool { return i != interruption{} }

// findCommand returns the path of the named program, or an exit error.
func findCommand(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil && !errors.Is(err, exec.ErrDot) { // the user's own PATH decides, as in a shell
		return "", cannotRun(name, err)
	}
	return path, nil
}

func cannotRun(name string, err error) exit {
	status := exitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = exitNotFound
	}
	return exit{status, fmt.Errorf("cannot run %q: %w", name, cmp.Or(errors.Unwrap(err), err))}
}
