package main

import (
	"runtime"
	"syscall"
)

const prSetChildSubreaper = 36

// The main goroutine stays on the first thread. The parent-death signal comes when the thread that started the command
// ends, and survives an exec only from the thread that asked for it.
func init() { runtime.LockOSThread() }

// bindToParent has the kernel kill the command when this process dies, even if the guard dies with it. It also makes
// this process the parent of the command's orphans, which in a container nobody else may reap.
func bindToParent(attributes *syscall.SysProcAttr) {
	attributes.Pdeathsig = syscall.SIGKILL
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // failing that, init reaps them
}
