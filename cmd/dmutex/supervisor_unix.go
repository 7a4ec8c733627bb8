//go:build unix

package main

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// supervisorCommand starts the supervisor, a second dmutex process that stands between run and the command:
//
//	run ── supervisor ── command ── its children
//
// It is there for the case that run is killed. The lock is then free after one lease, and the supervisor kills the
// job. It has to be the command's parent, because Linux gives an orphan only to an ancestor, and nothing else ties a
// process in another session to the job.
const supervisorCommand = "supervisor-for-run"

var internalCommands = map[string]func(args []string) error{
	supervisorCommand: supervise,
	guardCommand:      guard,
	launchCommand:     launch,
}

type supervisor struct {
	toRun      *gob.Encoder
	signals    <-chan os.Signal
	tree       processTree
	commandPID int // zero once the command has ended
}

// supervise is the supervisor's main function. Its argument is the descriptor of its connection to run.
func supervise(args []string) error {
	signals := make(chan os.Signal, 64)
	catchSignals(signals)
	resistSuspension()
	signal.Notify(signals, syscall.SIGCHLD)
	adoptOrphans()

	connection, request, err := receiveRequest(args)
	if errors.Is(err, io.EOF) {
		return nil // run was killed before it had the lock
	} else if err != nil {
		return usageErrorf("%s is only for dmutex run: %w", supervisorCommand, err)
	}
	runEnded := make(chan struct{})
	go func() {
		defer close(runEnded)
		_, _ = io.Copy(io.Discard, connection) // the kernel closes it however run ends
	}()

	s := supervisor{toRun: gob.NewEncoder(connection), signals: signals, tree: processTree{root: os.Getpid()}}
	s.start(request)
	s.awaitEnd(runEnded)
	s.reportAfterSignals(report{Event: jobEnded})
	return nil
}

func receiveRequest(args []string) (connection *os.File, request startRequest, err error) {
	if len(args) != 1 {
		return nil, request, errors.New("it takes one argument")
	}
	fd, err := strconv.Atoi(args[0])
	if err != nil {
		return nil, request, err
	}
	syscall.CloseOnExec(fd)
	connection = os.NewFile(uintptr(fd), "the connection to run")
	err = gob.NewDecoder(connection).Decode(&request)
	return connection, request, err
}

// report ignores errors, which mean that run has ended. awaitEnd learns that by reading.
func (s *supervisor) report(r report) { _ = s.toRun.Encode(r) }

// reportAfterSignals reports an end after the Ctrl-C that may have caused it. Run would otherwise take the command to
// have ended by itself, and spare its processes in other sessions.
func (s *supervisor) reportAfterSignals(end report) {
	barrier := make(chan os.Signal, 1)
	signal.Notify(barrier, syscall.SIGCHLD)
	signal.Stop(barrier) // this waits for the signals that are on their way to any channel
	for len(s.signals) > 0 {
		s.noteSignal(<-s.signals)
	}
	s.report(end)
}

func (s *supervisor) start(request startRequest) {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	terminal := openTerminal()
	if request.Foreground {
		attributes.Foreground, attributes.Ctty = true, terminal.fd
	}
	dieWithParent(attributes)

	pid, err := startCommand(request.Args, &syscall.ProcAttr{Env: request.Env, Files: []uintptr{0, 1, 2}, Sys: attributes})
	allowTerminalUseInBackground()
	if err != nil {
		say("%s", describe(err))
		s.report(report{Event: commandEnded, Status: asExit(err).status})
		return
	}
	if terminal.exists() {
		// Ctrl-C goes only to the process group that has the terminal. From inside it, the supervisor can tell run.
		_ = syscall.Setpgid(0, pid) // fails only if the command has already left its group
	}
	s.commandPID, s.tree.group = pid, pid
	s.report(report{Event: commandStarted, Group: pid})
}

// startCommand returns the command's process ID, or an exit error. As execvp(3) does, it gives a script that has no #!
// line to the shell.
func startCommand(args []string, attributes *syscall.ProcAttr) (int, error) {
	path, err := findCommand(args[0])
	if err != nil {
		return 0, err
	}
	pid, err := syscall.ForkExec(path, args, attributes)
	if errors.Is(err, syscall.ENOEXEC) && looksLikeScript(path) {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", "--", path}, args[1:]...), attributes)
	}
	if err != nil {
		return 0, cannotRun(args[0], err)
	}
	return pid, nil
}

// looksLikeScript applies the shells' own test, so that a program for another processor is not read as commands.
func looksLikeScript(path string) bool {
	start, err := readUpTo(path, 128)
	firstLine, _, _ := bytes.Cut(start, []byte("\n"))
	return err == nil && bytes.IndexByte(firstLine, 0) < 0
}

// awaitEnd returns when no process of the job is left. Once run has ended, it kills them.
func (s *supervisor) awaitEnd(runEnded <-chan struct{}) {
	killing, interval := false, firstPollInterval
	for s.reapChildren() || !s.tree.groupIsGone() {
		if killing {
			if complaint := s.tree.kill(false); complaint != "" {
				go say("run has ended, and %s; it goes on without the lock", complaint) // the write may block
			}
		}
		var poll <-chan time.Time
		if killing || s.commandPID == 0 {
			poll = time.After(interval)
		}
		select {
		case signal := <-s.signals:
			s.noteSignal(signal)
		case <-runEnded:
			runEnded, killing, interval = nil, true, firstPollInterval
			leaveCommandGroup()
		case <-poll:
			interval = min(2*interval, maxPollInterval)
		}
	}
}

func (s *supervisor) noteSignal(signal os.Signal) {
	if signal == syscall.SIGINT || signal == syscall.SIGQUIT {
		s.report(report{Event: groupInterrupted, Signal: signal.(syscall.Signal)})
	}
}

// reapChildren collects the children that have ended, and reports whether any is left. On Linux orphans become
// children of the supervisor, so having no child means having no descendant.
func (s *supervisor) reapChildren() bool {
	for {
		var state syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &state, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid == 0:
			return true
		case pid != s.commandPID: // an orphan, or an interrupted call
		case state.Exited():
			s.noteCommandEnded(state.ExitStatus(), 0)
		case state.Signaled():
			s.noteCommandEnded(exitSignal+int(state.Signal()), state.Signal())
		default:
			s.report(report{Event: commandStopped, Signal: state.StopSignal()})
		}
	}
}

func (s *supervisor) noteCommandEnded(status int, signal syscall.Signal) {
	s.commandPID = 0
	leaveCommandGroup()
	s.reportAfterSignals(report{Event: commandEnded, Status: status, Signal: signal})
}

// leaveCommandGroup lets the command's process group become empty, and be killed without the supervisor.
func leaveCommandGroup() { _ = syscall.Setpgid(0, 0) }
