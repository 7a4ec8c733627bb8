package main

import (
	"runtime"
	"syscall"
)

const prSetChildSubreaper = 36

// bindToParent has the kernel kill the command when this process dies, even if the guard dies with it. It also makes
// this process the parent of the command's orphans, which in a container nobody else may reap.
func bindToParent(attributes *syscall.SysProcAttr) {
	runtime.LockOSThread() // the signal comes when the thread that started the command ends
	attributes.Pdeathsig = syscall.SIGKILL
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // failing that, init reaps them
}
