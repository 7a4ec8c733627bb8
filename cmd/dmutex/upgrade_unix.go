//go:build unix

package main

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

// The first release of `dmutex run` has no supervisor. When it gets its lock, it starts these two commands from
// whatever file is then at its own path. They remain so that such a run, if it waits through an upgrade, still works.
const (
	guardCommand  = "guard-for-run"
	launchCommand = "launch-for-run"
)

// guard reads process groups from its input. When that ends, it kills the last one, unless that is zero.
func guard([]string) error {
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

// launch names its process group to the guard, and then becomes the command. It takes the descriptor of the guard's
// input, the command's path, and the command's arguments from the zeroth.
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
