package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/transport"
)

const runHelp = `Usage: dmutex run --via ADDR[,ADDR] --group G [flags] NAME -- COMMAND...
       dmutex run --listen ADDR --group G --voters A,B,C [flags] NAME -- COMMAND...

Join the group, take the lock NAME, run COMMAND, release the lock and leave.
COMMAND gets the standard streams, signals, and the hold's fencing token in
DMUTEX_TOKEN. If the lock is lost, it is killed at once, with all it started.

With --via, run is a client, and opens no port. It dials members of the group,
such as those of "dmutex serve --clients", or a load balancer in front of them,
and takes the group's settings. It fails quickly if nothing listens there.
Without --via it is a member, which needs --listen, --voters and those settings.

With --limit N, up to N commands run at once, each with its own DMUTEX_SLOT from
0 to N-1. Give every run of NAME a --limit: one without it takes another lock.

--wait bounds the wait for the lock, from the start of run. It does not bound
COMMAND, nor is it a deadline for run: however short it is, the group gets three
leases to let run join, and three more to answer. On status 75, the last line
says either "which is in use" or "could not reach the group".

With --wait 0 --min-hold 30s, the same cron entry on several hosts runs once,
even if COMMAND is over before the slowest host has started.

Exit status: that of COMMAND, or 128 plus the signal that ended it, or
  64   bad flags, or settings, a secret or a certificate that the group refuses
  69   cannot listen
  70   the lock was lost or revoked while COMMAND ran
  75   --wait ran out, or --via found no member or no room; COMMAND was not run
  126  COMMAND cannot be run
  127  COMMAND was not found

Example:
  dmutex run --via 10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000 --group jobs \
      --secret-file /etc/dmutex/secret --wait 1m backup -- ./backup.sh
`

// runPriority is the lowest, because a coordinator that leaves as soon as its command ends would disturb the group.
const runPriority = math.MinInt32

// explanationPatience is how long run waits for the cause of a loss to be written. Nobody may be reading its errors.
const explanationPatience = time.Second

// A runner is one invocation of `dmutex run`.
type runner struct {
	member
	shared  bool
	limit   int // zero for a lock
	note    string
	hasWait bool // --wait was given
	wait    time.Duration
	minHold time.Duration
	name    string
	command []string

	takesGroupLease bool // it is a client, and --lease was not given

	began        time.Time
	directory    string // the path of the working directory when run began
	signals      chan os.Signal
	interruption interruption
}

func run(args []string) error {
	r := runner{began: time.Now(), signals: make(chan os.Signal, 16)}
	if err := r.parse(args); err != nil {
		return err
	}
	catchSignals(r.signals)
	err := r.runUnderLock()
	for errors.Is(err, transport.ErrMisconfigured) && r.secretsChanged() {
		say("the secret has been changed during the wait: joining again with the new one")
		err = r.runUnderLock()
	}
	r.interruption.passToCaller(asExit(err).status)
	return err
}

// runUnderLock joins, locks, runs the command, and leaves. The command's status comes back as an exit error, even zero.
func (r *runner) runUnderLock() error {
	headStart := takeHeadStart(environmentWithoutSecret())
	defer headStart.cancel()
	if err := r.openTransport(newLogger(zap.ErrorLevel)); err != nil {
		return err
	}
	r.config.Priority = runPriority
	lossExplained := make(chan struct{})
	noteLossExplained := sync.OnceFunc(func() { close(lossExplained) })
	r.config.OnLost = func(_ string, err error) {
		say("%q: %s", r.name, describe(err))
		noteLossExplained()
	}

	ctx, stopWatching := untilSignal(r.signals)
	node, hold, err := r.acquire(ctx)
	if node != nil {
		defer node.Close() // if it fails, the others wait for the lease, and the command's status matters more
	}
	if hold != nil {
		defer func() {
			if hold.Release() == nil {
				return
			}
			select { // runCommand has dealt with the loss, but OnLost gives its cause on another goroutine
			case <-lossExplained:
			case <-time.After(explanationPatience):
			}
		}()
	}
	if signal := stopWatching(); signal != nil {
		return r.interruptedBy(signal)
	}
	if err != nil {
		return err
	}
	return r.runCommand(hold, headStart)
}

func (r *runner) interruptedBy(signal os.Signal) error {
	r.interruption.received = signal
	return exit{status: exitSignal + int(signal.(syscall.Signal))}
}

func (r *runner) parse(args []string) error {
	f := newFlags("run", runHelp)
	f.value("via", "be a client of the members at the addresses `a,b,c`, in place of --listen and --voters",
		addressesInto(&r.config.Via))
	f.toggle(&r.shared, "shared", "take a read lock, which excludes only writers")
	f.value("limit", "let this `number` of commands run at once, as a semaphore does", r.parseLimit)
	f.text(&r.note, "note", "`text` that status shows with this claim, such as a job's ID")
	f.duration(&r.wait, 0, "wait", "wait for the lock for this `duration`; 0 tries once (default: for ever)")
	f.duration(&r.minHold, 0, "min-hold", "keep the lock for at least this `duration`, even if COMMAND ends sooner")
	r.defineFlags(f)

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
	// Without the dashes, an unknown flag is probably the command's own, and the next case gives the better advice.
	case err != nil && (dashes >= 0 || f.valueErr != nil || errors.Is(err, flag.ErrHelp)):
		return err
	case len(operands) == 0 || len(command) == 0:
		return f.usageError("give the lock's name, two dashes and a command, as in `dmutex run [flags] backup -- ./backup.sh`")
	case len(operands) > 1:
		return tooManyArguments(f, operands)
	}
	if err := r.checkRequest(operands[0]); err != nil {
		return err
	}
	if err := r.chooseForm(f); err != nil {
		return err
	}
	r.name, r.command, r.hasWait = operands[0], command, f.given["wait"]
	r.directory, _ = os.Getwd() // a command can run without one

	// It is better to learn of a mistyped command now than after an hour in the queue. The job looks it up again.
	_, err = findCommand(command[0])
	return err
}

func (r *runner) parseLimit(text string) (err error) {
	if r.limit, err = strconv.Atoi(text); err != nil || r.limit < 1 || r.limit > names.MaxSlots {
		return fmt.Errorf("%q is not a number from 1 to %d", text, names.MaxSlots)
	}
	return nil
}

// checkRequest refuses, before run has joined, what the library would refuse afterwards.
func (r *runner) checkRequest(name string) error {
	switch {
	case r.limit > 0 && r.shared:
		return usageErrorf("--limit and --shared are both given: a slot has one holder, so keep one of them")
	case r.limit > 0 && len(name) > names.MaxSemaphoreBytes:
		return usageErrorf("the lock's name has %d bytes: with --limit, use at most %d", len(name), names.MaxSemaphoreBytes)
	case len(r.note) > grant.MaxTextBytes:
		return usageErrorf("--note has %d bytes: use at most %d", len(r.note), grant.MaxTextBytes)
	}
	return checkLockName(name)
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
func (r *runner) runCommand(hold *dmutex.Hold, headStart *headStart) error {
	minHoldOver := time.After(r.minHold)
	r.reenterDirectory()
	if hold.Err() != nil {
		return exit{exitLost, fmt.Errorf("lost %q before the command could start", r.name)}
	}
	result, err := job{
		args: r.command, env: r.commandEnvironment(hold), signals: r.signals, lost: hold.Context().Done(), grace: r.config.Lease,
		headStart: headStart,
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
	if r.minHold > 0 && !r.interruption.happened() && r.keepHolding(hold, minHoldOver) == os.Interrupt {
		return r.interruptedBy(os.Interrupt) // so that Ctrl-C stops the calling script
	}
	return exit{status: result.status}
}

// keepHolding waits out --min-hold. A loss or a signal to stop cuts that short, and it returns such a signal or nil.
func (r *runner) keepHolding(hold *dmutex.Hold, minHoldOver <-chan time.Time) os.Signal {
	for {
		select {
		case <-minHoldOver:
			return nil
		case <-hold.Context().Done():
			return nil
		case signal := <-r.signals:
			if asksToStop(signal) {
				return signal
			}
		}
	}
}

// reenterDirectory moves to the new directory of the same path, if a deploy has deleted the working directory while run
// waited. If there is none, the command starts in the deleted one, which may well suit it.
func (r *runner) reenterDirectory() {
	if _, err := os.Getwd(); errors.Is(err, fs.ErrNotExist) {
		_ = os.Chdir(r.directory)
	}
}

func environmentWithoutSecret() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.EqualFold(name, secretVariable)
	})
}

// commandEnvironment returns run's own environment, without the secret and with the hold's token and slot. These replace
// those of an enclosing run, since programs differ in which of two equal names they read.
func (r *runner) commandEnvironment(hold *dmutex.Hold) []string {
	env := slices.DeleteFunc(environmentWithoutSecret(), func(entry string) bool {
		return strings.HasPrefix(entry, "DMUTEX_TOKEN=") || r.limit > 0 && strings.HasPrefix(entry, "DMUTEX_SLOT=")
	})
	if r.limit > 0 {
		env = append(env, fmt.Sprintf("DMUTEX_SLOT=%d", hold.Slot()))
	}
	return append(env, fmt.Sprintf("DMUTEX_TOKEN=%d", hold.Token()))
}
