//go:build unix

package main

import (
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// A startRequest is the one message from run to its supervisor. The command is not among the supervisor's arguments,
// so that whoever kills processes by the command's name does not hit the supervisor too.
type startRequest struct {
	Args, Env  []string
	Foreground bool // the command starts with the terminal
}

// A report is a message from the supervisor to run.
type report struct {
	Event  event
	Group  int
	Status int
	Signal syscall.Signal
}

type event int

const (
	commandStarted   event = iota // Group is its process group
	commandStopped                // by Signal
	commandEnded                  // with Status, and by Signal unless that is zero; also if it could not start
	groupInterrupted              // the command's process group got Signal, which is SIGINT or SIGQUIT
	jobEnded                      // no process is left, and the supervisor exits
)

// A supervisorProcess is run's handle on its supervisor.
type supervisorProcess struct {
	process    *os.Process
	connection *os.File
	reports    chan report   // closed when the supervisor has ended
	reaped     chan struct{} // closed when its exit status has been collected
	noChildren chan struct{} // closed when run has no child at all
}

// startSupervisor starts a supervisor, which waits for begin.
func startSupervisor(env []string) (*supervisorProcess, error) {
	self, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	// The supervisor inherits its end under the number that it has here. ExtraFiles would displace a descriptor 3 that
	// the user means for the command. Run starts no other process that could inherit it.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(ends[0])
	connection := os.NewFile(uintptr(ends[0]), "the connection to the supervisor")
	command := &exec.Cmd{
		Path: self, Args: []string{os.Args[0], supervisorCommand, strconv.Itoa(ends[1])}, Env: env,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, // out of reach of whatever kills run's process group
	}
	err = command.Start()
	_ = syscall.Close(ends[1])
	if err != nil {
		_ = connection.Close()
		return nil, err
	}

	return &supervisorProcess{
		process: command.Process, connection: connection,
		reports: make(chan report), reaped: make(chan struct{}), noChildren: make(chan struct{}),
	}, nil
}

// begin has the supervisor start the command.
func (s *supervisorProcess) begin(request startRequest) {
	go s.converse(request)
	go s.reapChildren()
}

func (s *supervisorProcess) converse(request startRequest) {
	defer close(s.reports)
	if gob.NewEncoder(s.connection).Encode(request) != nil {
		return
	}
	for decoder := gob.NewDecoder(s.connection); ; {
		var r report
		if decoder.Decode(&r) != nil {
			return
		}
		s.reports <- r
	}
}

// reapChildren collects the supervisor, and the orphans that run adopts if the supervisor is killed.
func (s *supervisorProcess) reapChildren() {
	defer close(s.noChildren)
	for supervisor := s.process.Pid; ; {
		var state syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &state, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid != supervisor:
		case state.Exited() || state.Signaled():
			supervisor = 0
			close(s.reaped)
		default: // it was stopped along with the command's process group
			_ = s.process.Signal(syscall.SIGCONT)
		}
	}
}

// close waits for a supervisor that is ending.
func (s *supervisorProcess) close() {
	<-s.reaped
	_ = s.connection.Close()
}
