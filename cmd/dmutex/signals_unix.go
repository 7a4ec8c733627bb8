//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// catchSignals catches the signals that run passes on to the command. Those that the caller ignores, as nohup(1) does
// SIGHUP, stay ignored, so that the command inherits that.
func catchSignals(signals chan<- os.Signal) {
	for _, ignored := range signalsIgnoredAtStart() {
		if ignored != syscall.SIGCHLD && ignored != syscall.SIGURG { // waiting needs the one, and Go's scheduler the other
			signal.Ignore(ignored)
		}
	}
	catchUnlessIgnored(signals,
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
}

func catchUnlessIgnored(signals chan<- os.Signal, wanted ...os.Signal) {
	for _, s := range wanted {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
}

// asksToStop tells the caught signals that end a job from those whose meaning is up to the command.
func asksToStop(s os.Signal) bool { return s != syscall.SIGUSR1 && s != syscall.SIGUSR2 }

// resistSuspension keeps this process running through Ctrl-Z and a closed pipe, since it could not otherwise kill the
// command. It catches the signals, because a child would inherit that they are ignored.
func resistSuspension() {
	catchUnlessIgnored(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGPIPE)
}

// allowTerminalUseInBackground lets this process write to the terminal, and take it back, while the command has it.
// That needs SIGTTOU to be ignored, so call it only after starting the child.
func allowTerminalUseInBackground() { signal.Ignore(syscall.SIGTTOU) }

// passToCaller lets the script that called run react to Ctrl-C as if it had called the command itself. Run is about to
// exit with the given status, and may end here by a signal for which a shell shows that same status.
func (i interruption) passToCaller(status int) {
	if i.typed != nil {
		_ = syscall.Kill(0, i.typed.(syscall.Signal)) // the script's process group did not have the terminal
	}
	if status != exitSignal+int(syscall.SIGINT) || i.typed != os.Interrupt && i.received != os.Interrupt {
		return
	}
	if ownGroup() == os.Getpid() && !openTerminal().exists() {
		return // no script shares the signal, and a service manager expects a plain exit
	}
	// Bash goes on with its script if the child exits, whatever the status, and stops only if SIGINT killed the child.
	signal.Reset(os.Interrupt)
	_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
	time.Sleep(time.Second) // another thread may take the signal; the first process of a container survives it
}
