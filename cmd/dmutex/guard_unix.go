//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// guardCommand is how `dmutex run` starts its guard: a second process that kills the command's process group if run
// is killed. The kernel's own means reaches only the command, and not what that has started.
const guardCommand = "guard-for-run"

// startGuard returns the guard's input, which takes the process group to kill, and zero once there is none.
func startGuard() (*os.File, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(self, guardCommand)
	command.Env = []string{}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of whatever ends run's group or terminal
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	command.Stdin = stdin
	return input, command.Start()
}

// guard acts when its input ends, as it does however run ends.
func guard() error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	group := 0
	for {
		if _, err := fmt.Scan(&group); err != nil {
			break
		}
	}
	if group > 1 {
		return syscall.Kill(-group, syscall.SIGKILL)
	}
	return nil
}
