//go:build unix && !linux

package main

import (
	"os"
	"syscall"
)

// These systems give orphans to init, so a job is only the command's process group.

func ownExecutable() (string, error) { return os.Executable() }

const commandDiesWithSupervisor = false

func dieWithParent(*syscall.SysProcAttr) {}

func adoptOrphans() {}

func listProcesses() []processInfo { return nil }
