package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/names"
)

const runHelp = `Usage: dmutex run --listen ADDR --group G --voters A,B,C [flags] NAME -- COMMAND...

Join the group, take the lock NAME, run COMMAND, release the lock and leave.
COMMAND gets the standard streams, signals, and the hold's fencing token in
DMUTEX_TOKEN. If the lock is lost, it and all that it started are killed at once.

Exit status: that of COMMAND, or 128 plus the signal that ended it, or
  64   bad flags, or settings that differ from the group's
  69   cannot listen
  70   the lock was lost while COMMAND ran
  75   --wait ran out, and COMMAND was not run
  126  COMMAND cannot be run
  127  COMMAND was not found

Example:
  dmutex run --listen 10.0.0.9:0 --group jobs --secret-file /etc/dmutex/secret \
      --voters 10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000 --wait 1m backup -- ./backup.sh
`

// A runner is one invocation of `dmutex run`.
type runner struct {
	member
	shared  bool
	limited bool // by wait
	wait    time.Duration
	name    string
	command []string

	directory    string // the path of the working directory when run began
	signals      chan os.Signal
	interruption interruption
}

func run(args []string) error {
	r := runner{signals: make(chan os.Signal, 16)}
	if err := r.parse(args); err != nil {
		return err
	}
	catchSignals(r.signals)
	err := r.runUnderLock()
	r.interruption.passToCaller(asExit(err).status)
	return err
}

// runUnderLock joins, locks, runs the command, and leaves. It always returns an exit error, whose status may be zero.
func (r *runner) runUnderLock() error {
	if err := r.open(newLogger(zap.ErrorLevel)); err != nil {
		return err
	}
	r.config.OnLost = func(_ string, err error) { say("%q: %s", r.name, strings.TrimPrefix(err.Error(), "dmutex: ")) }

	ctx, stopWatching := untilSignal(r.signals)
	node, hold, err := r.acquire(ctx)
	if node != nil {
		defer node.Close() // if it fails, the others wait for the lease, and the command's status matters more
	}
	if hold != nil {
		defer func() { _ = hold.Release() }() // runCommand has dealt with a loss
	}
	if signal := stopWatching(); signal != nil {
		return r.interruptedBy(signal)
	}
	if err != nil {
		return err
	}
	return r.runCommand(hold)
}

func (r *runner) interruptedBy(signal os.Signal) error {
	r.interruption.received = signal
	return exit{status: exitSignal + int(signal.(syscall.Signal))}
}

func (r *runner) parse(args []string) error {
	f := newFlags("run", runHelp)
	f.toggle(&r.shared, "shared", "take a read lock, which excludes only writers")
	f.duration(&r.wait, 0, "wait", "give up after this `duration`; 0 tries once (default: wait for ever)")
	r.define(f)

	var command []string
	dashes := slices.Index(args, "--")
	if dashes >= 0 {
		args, command = args[:dashes], args[dashes+1:]
	}
	operands, err := f.parse(args)
	if len(operands) == 0 && len(command) > 1 && command[1] == "--" { // a name that starts with a dash
		operands, command = command[:1], command[2:]
	}
	switch {
	case err != nil && (dashes >= 0 || f.refused != nil || !errors.As(err, new(exit))):
		return err
	case len(operands) == 0 || len(command) == 0:
		return f.misuse("give the lock's name, two dashes and a command, as in `dmutex run [flags] backup -- ./backup.sh`")
	case len(operands) > 1:
		return surplus(f, operands)
	case operands[0] == "" || len(operands[0]) > names.MaxBytes:
		return usageErrorf("the lock's name has %d bytes: use between 1 and %d", len(operands[0]), names.MaxBytes)
	}
	if err := f.require("listen", "group", "voters"); err != nil {
		return err
	}
	r.name, r.command, r.limited = operands[0], command, f.given["wait"]
	r.directory, _ = os.Getwd() // a command can run without one

	// It is better to learn of a mistyped command now than after an hour in the queue. The job looks it up again.
	_, err = findCommand(command[0])
	return err
}

// untilSignal returns a context that ends at the first signal, and a function that stops watching and returns that
// signal or nil. Later signals stay in the channel.
func untilSignal(signals <-chan os.Signal) (context.Context, func() os.Signal) {
	ctx, cancel := context.WithCancel(context.Background())
	caught := make(chan os.Signal, 1)
	go func() {
		defer close(caught)
		select {
		case signal := <-signals:
			caught <- signal
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() os.Signal {
		cancel()
		return <-caught
	}
}

// runCommand returns only when none of the command's processes is left to act without the lock.
func (r *runner) runCommand(hold *dmutex.Hold) error {
	r.reenterDirectory()
	if hold.Err() != nil {
		return exit{exitLost, fmt.Errorf("lost %q before the command could start", r.name)}
	}
	result, err := job{
		args: r.command, env: commandEnvironment(hold), signals: r.signals, lost: hold.Context().Done(), grace: r.config.Lease,
	}.run()
	r.interruption = result.interruption
	switch {
	case err != nil:
		return err
	case result.killedOnLoss && result.unkillable:
		return exit{exitLost, fmt.Errorf("lost %q, and could not kill all of the command, which went on without the lock", r.name)}
	case result.killedOnLoss:
		return exit{exitLost, fmt.Errorf("lost %q, and killed the command", r.name)}
	case hold.Err() != nil:
		return exit{exitLost, fmt.Errorf("lost %q, perhaps before the command ended", r.name)}
	}
	return exit{status: result.status}
}

// reenterDirectory moves to the new directory of the same path, if a deploy has deleted the working directory while run
// waited. If there is none, the command starts in the deleted one, which may well suit it.
func (r *runner) reenterDirectory() {
	if _, err := os.Getwd(); errors.Is(err, fs.ErrNotExist) {
		_ = os.Chdir(r.directory)
	}
}

// commandEnvironment returns run's own environment, without the secret and with the hold's token.
func commandEnvironment(hold *dmutex.Hold) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.EqualFold(name, secretVariable)
	})
	return append(env, fmt.Sprintf("DMUTEX_TOKEN=%d", hold.Token()))
}
