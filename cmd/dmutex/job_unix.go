//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// Polling is for what no system call can wait for: a process that is not our child, and getting the terminal. The
// interval doubles, because a look at the processes is costly and the wait may be long.
const (
	firstPollInterval = 2 * time.Millisecond
	maxPollInterval   = 200 * time.Millisecond
)

// A runningJob is run's side of a job. The command is a child of the supervisor, which reports what happens to it.
// Run decides what to do about that, and sends all signals itself.
type runningJob struct {
	job
	outcome    outcome
	supervisor *supervisorProcess
	tree       processTree
	terminal   terminal

	// The supervisor hears forwarded signals too, and cannot tell them from the keyboard's. Nor can run count the echoes:
	// a command such as timeout(1) sends each on to its own group. Taking one for Ctrl-C would interrupt run's caller.
	forwarded map[syscall.Signal]bool

	commandEnded   bool
	commandCrashed bool // a signal ended it
	supervisorDied bool // before the job had ended, so that its children are now run's
	killing        bool // every poll kills whatever is left
	lentTerminal   bool
	wantsTerminal  bool // the command is stopped until it gets the terminal

	overdue      <-chan time.Time // fires when the grace after the command's end is over
	pollInterval time.Duration
	notices      sync.WaitGroup
}

func (j job) run() (outcome, error) {
	r := &runningJob{job: j, terminal: openTerminal(), forwarded: map[syscall.Signal]bool{}, pollInterval: firstPollInterval}
	r.lentTerminal = r.terminal.isInteractive()
	adoptOrphans()
	resistSuspension()

	var err error
	r.supervisor, r.tree.spared, err = j.headStart.claim(j.env)
	if err != nil {
		return outcome{}, exit{exitCannotRun, fmt.Errorf("cannot run %q: starting its supervisor: %w", j.args[0], err)}
	}
	r.tree.root = r.supervisor.process.Pid
	r.supervisor.begin(startRequest{Args: j.args, Env: j.env, Foreground: r.lentTerminal})
	allowTerminalUseInBackground()

	r.awaitEnd()
	r.supervisor.close()
	r.takeTerminalBack()
	r.outcome.unkillable = r.tree.metUnkillable
	r.notices.Wait()
	r.explainKilling()
	return r.outcome, nil
}

func (r *runningJob) awaitEnd() {
	reports := r.supervisor.reports
	for {
		var signals <-chan os.Signal
		if r.tree.group != 0 { // until there is a command to get them, signals wait in the channel
			signals = r.signals
		}
		var poll <-chan time.Time
		if r.killing || r.wantsTerminal || r.commandEnded {
			poll = time.After(r.pollInterval)
		}

		select {
		case signal := <-signals:
			r.forward(signal.(syscall.Signal))
		case <-r.lost:
			// A successor may start 0.15 Lease from now, which leaves no time to ask politely.
			r.lost, r.outcome.killedOnLoss = nil, true
			r.startKilling()
		case <-r.overdue:
			r.startKilling()
		case report, ok := <-reports:
			switch {
			case !ok:
				reports = nil
				r.takeOverFromSupervisor()
			case report.Event == jobEnded:
				return
			default:
				r.handle(report)
			}
		case <-poll:
			if r.poll() {
				return
			}
		}
	}
}

func (r *runningJob) handle(report report) {
	switch report.Event {
	case commandStarted:
		r.tree.group = report.Group
		if r.killing {
			r.startKilling()
		}
	case commandEnded:
		r.outcome.status, r.commandEnded, r.commandCrashed = report.Status, true, report.Signal != 0
		r.overdue, r.pollInterval = time.After(r.grace), firstPollInterval
	case commandStopped:
		switch report.Signal {
		case syscall.SIGTSTP:
			r.notify("a command that holds a lock cannot be suspended")
			_ = r.tree.signalGroup(syscall.SIGCONT)
		case syscall.SIGTTIN, syscall.SIGTTOU:
			r.wantsTerminal, r.pollInterval = true, firstPollInterval
		}
	case groupInterrupted:
		if !r.forwarded[report.Signal] {
			r.outcome.interruption.typed = report.Signal
			r.tree.signalOutsideGroup(report.Signal)
		}
	}
}

// forward passes a signal on. One that asks to stop is meant for every process, but SIGUSR1 would kill a bystander.
func (r *runningJob) forward(signal syscall.Signal) {
	_ = r.tree.signalGroup(signal)
	_ = r.tree.signalGroup(syscall.SIGCONT) // a stopped process would not act on the signal
	if asksToStop(signal) {
		r.outcome.interruption.received, r.forwarded[signal] = signal, true
		r.tree.signalOutsideGroup(signal)
	}
}

func (r *runningJob) startKilling() {
	r.killing, r.pollInterval = true, firstPollInterval
	// The supervisor may be about to start the command, or have just done so. Where the command would outlive it, the
	// supervisor has to report the process group first, and the report brings run here again.
	if r.tree.group == 0 && commandDiesWithSupervisor {
		_ = r.supervisor.process.Kill()
	}
	r.kill()
}

func (r *runningJob) kill() {
	if complaint := r.tree.kill(r.sparesDaemons()); complaint != "" {
		r.notify(complaint + "; waiting for it to end")
	}
}

// takeOverFromSupervisor ends the job, because nobody would be left to do that if run were killed too.
func (r *runningJob) takeOverFromSupervisor() {
	if !r.killing { // otherwise it has died with the command's process group
		r.notify("the command's supervisor was killed, so the command is killed too")
	}
	if !r.commandEnded {
		r.outcome.status = exitSignal + int(syscall.SIGKILL)
	}
	r.supervisorDied, r.tree.root = true, os.Getpid()
	r.startKilling()
}

// poll does the work that no event announces, and reports whether the job is over.
func (r *runningJob) poll() bool {
	r.pollInterval = min(2*r.pollInterval, maxPollInterval)
	if r.wantsTerminal {
		r.lendTerminal()
	}
	if r.killing {
		r.kill()
	}
	if r.supervisorDied {
		return r.adoptedAreGone()
	}
	if !r.sparesDaemons() {
		return false
	}
	for range 2 { // one look can miss a process whose parent ends meanwhile
		if !r.tree.hasOnlyOtherSessions() {
			return false
		}
	}
	_ = r.supervisor.process.Kill() // it would wait for the daemons
	return true
}

// sparesDaemons reports whether processes in other sessions may outlive the lock. They may if the command has ended by
// itself, since it then left them on purpose. If it was cut short, they may be in the middle of its work.
func (r *runningJob) sparesDaemons() bool {
	cutShort := r.commandCrashed || r.outcome.interruption.happened() || r.outcome.killedOnLoss || r.supervisorDied
	return r.commandEnded && !cutShort
}

// adoptedAreGone reports whether the processes that run took over from the supervisor have all ended. The kernel's word
// that run has no child is exact, and a list of processes is not, so the list is used only if run has other children.
func (r *runningJob) adoptedAreGone() bool {
	select {
	case <-r.supervisor.noChildren:
		return r.tree.groupIsGone()
	default:
		return len(r.tree.spared) > 0 && len(r.tree.descendants()) == 0 && r.tree.groupIsGone()
	}
}

func (r *runningJob) explainKilling() {
	const killed = "killed what the command left running in the background"
	switch {
	case !r.killing || r.outcome.killedOnLoss || r.outcome.unkillable || r.supervisorDied:
	case r.sparesDaemons():
		say("%s; setsid(1) lets a process outlive the lock", killed)
	default:
		say(killed)
	}
}

// notify writes a line on another goroutine, so that a full pipe or a paused terminal cannot delay the killing.
func (r *runningJob) notify(line string) { r.notices.Go(func() { say("%s", line) }) }

// lendTerminal resumes a command that has stopped for want of the terminal, if run has the terminal to give.
func (r *runningJob) lendTerminal() {
	if owner := r.terminal.owner(); owner == ownGroup() || owner == r.tree.group {
		r.terminal.give(r.tree.group)
		r.lentTerminal, r.wantsTerminal = true, false
		_ = r.tree.signalGroup(syscall.SIGCONT)
	}
}

// takeTerminalBack also takes it from a process group that has ended, to which the command may have passed it on.
func (r *runningJob) takeTerminalBack() {
	owner := r.terminal.owner()
	if r.lentTerminal && (owner == r.tree.group || errors.Is(syscall.Kill(-owner, 0), syscall.ESRCH)) {
		r.terminal.give(ownGroup())
	}
}
