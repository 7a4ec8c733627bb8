//go:build unix

package main

import (
	"syscall"
	"unsafe"
)

// A terminal lets only one process group read from it, so a command in a group of its own has to be given it.
type terminal struct{ fd int }

// openTerminal returns the controlling terminal, which may not exist.
func openTerminal() terminal {
	fd, _ := syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC, 0) // -1 on failure
	return terminal{fd}
}

func (t terminal) exists() bool { return t.fd >= 0 }

// owner returns the process group in the foreground, or zero.
func (t terminal) owner() int {
	var group int32
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, uintptr(t.fd), syscall.TIOCGPGRP, uintptr(unsafe.Pointer(&group)))
	return int(group)
}

func (t terminal) give(group int) {
	id := int32(group)
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, uintptr(t.fd), syscall.TIOCSPGRP, uintptr(unsafe.Pointer(&id)))
}

// isInteractive reports whether this process is in the foreground and in no pipeline. In a pipeline a pager may need
// the terminal, so the command gets it only when it tries to use it.
func (t terminal) isInteractive() bool {
	input, output := terminal{syscall.Stdin}, terminal{syscall.Stdout}
	return t.exists() && t.owner() == ownGroup() && input.owner() == ownGroup() && output.owner() == ownGroup()
}

func ownGroup() int { return syscall.Getpgrp() }
