//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// launchCommand is what `dmutex run` starts in the command's place. It names its process group to the guard, and only
// then becomes the command. Were run to name the group, it could be killed first, with the command already at work.
const launchCommand = "launch-for-run"

// startGuarded starts the command by way of launch, and returns its process ID.
func startGuarded(command *exec.Cmd, guard *os.File) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	// A duplicate is inherited under a free number. ExtraFiles would displace a descriptor 3 of the user's.
	fd, err := syscall.Dup(int(guard.Fd()))
	if err != nil {
		return 0, os.NewSyscallError("dup", err)
	}
	defer syscall.Close(fd)
	launcher := exec.Command(self, append([]string{launchCommand, strconv.Itoa(fd), command.Path}, command.Args...)...)
	launcher.Env, launcher.SysProcAttr = command.Env, command.SysProcAttr
	launcher.Stdin, launcher.Stdout, launcher.Stderr = command.Stdin, command.Stdout, command.Stderr
	if err := launcher.Start(); err != nil {
		return 0, err
	}
	return launcher.Process.Pid, nil
}

// launch takes the descriptor of the guard's input, the command's path, and its arguments from the zeroth.
func launch(args []string) error {
	if len(args) < 3 {
		return usageErrorf("%s is only for dmutex run", launchCommand)
	}
	path, command := args[1], args[2:]
	fd, err := strconv.Atoi(args[0])
	if err == nil {
		_, err = syscall.Write(fd, fmt.Appendln(nil, ownGroup()))
	}
	if err != nil {
		return exit{exitCannotRun, fmt.Errorf("cannot run %q: telling its guard: %w", command[0], err)}
	}
	syscall.CloseOnExec(fd)
	return cannotRun(command[0], syscall.Exec(path, command, os.Environ()))
}
