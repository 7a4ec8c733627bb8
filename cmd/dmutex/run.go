package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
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
DMUTEX_TOKEN. If the lock is lost, its whole process group is killed at once.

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

// A runner is the flags and arguments of `dmutex run`.
type runner struct {
	member
	shared  bool
	limited bool // by wait
	wait    time.Duration
	name    string
	command *exec.Cmd
}

func run(args []string) error {
	var r runner
	if err := r.parse(args); err != nil {
		return err
	}
	signals := make(chan os.Signal, 16)
	catchSignals(signals)
	if err := r.open(newLogger(zap.ErrorLevel)); err != nil {
		return err
	}
	r.config.OnLost = func(_ string, err error) { say("%q: %s", r.name, strings.TrimPrefix(err.Error(), "dmutex: ")) }

	ctx, interruption := untilSignal(signals)
	node, hold, err := r.acquire(ctx)
	if node != nil {
		defer node.Close() // if it fails, the others wait for the lease, and the command's status matters more
	}
	if hold != nil {
		defer func() { _ = hold.Release() }() // supervise has dealt with a loss
	}
	if signal := interruption(); signal != nil {
		return exit{status: exitSignal + int(signal.(syscall.Signal))}
	}
	if err != nil {
		return err
	}
	return r.supervise(hold, signals)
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
	r.name, r.limited = operands[0], f.given["wait"]

	// Better to learn of a mistyped command now than after an hour in the queue.
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // the user's own PATH decides, as in a shell
		return cannotRun(command[0], err)
	}
	r.command = &exec.Cmd{Path: path, Args: command, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	return nil
}

func cannotRun(command string, err error) error {
	status := exitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = exitNotFound
	}
	return exit{status, fmt.Errorf("cannot run %q: %w", command, cmp.Or(errors.Unwrap(err), err))}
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

// supervise runs the command, and returns only when none of its processes is left to act without the lock.
func (r *runner) supervise(hold *dmutex.Hold, signals <-chan os.Signal) error {
	r.command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.EqualFold(name, secretVariable)
	})
	r.command.Env = append(r.command.Env, fmt.Sprintf("DMUTEX_TOKEN=%d", hold.Token()))
	if hold.Err() != nil {
		return exit{exitLost, fmt.Errorf("lost %q before the command could start", r.name)}
	}
	job, err := startJob(r.command)
	if err != nil {
		return cannotRun(r.command.Args[0], err)
	}
	defer job.close()

	var status int
	var overdue <-chan time.Time
	lost := hold.Context().Done()
	for {
		select {
		case signal := <-signals:
			job.signal(signal)
		case status = <-job.exited:
			overdue = time.After(r.config.Lease)
		case <-overdue:
			job.kill()
			say("killed what the command left running in the background; setsid(1) lets a process outlive the lock")
		case <-lost:
			// A successor may start 0.15 Lease from now, which leaves no time to ask politely.
			job.kill()
			lost = nil
		case <-job.gone:
			if lost == nil {
				return exit{exitLost, fmt.Errorf("lost %q, and killed the command", r.name)}
			}
			if hold.Err() != nil {
				return exit{exitLost, fmt.Errorf("lost %q, perhaps before the command ended", r.name)}
			}
			return exit{status: status}
		}
	}
}
