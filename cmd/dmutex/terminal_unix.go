//go:build unix

package main

import (
	"os"
	"syscall"
	"unsafe"
)

// A terminal lets only one process group read from it, so a command in a group of its own has to be given it.
type terminal struct{ fd uintptr }

// openTerminal returns the controlling terminal. Without one, it returns one that has no owner.
func openTerminal() terminal {
	fd, _ := syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC, 0) // -1 on failure
	return terminal{uintptr(fd)}
}

// owner returns the process group in the foreground, or zero.
func (t terminal) owner() int {
	var group int32
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, t.fd, syscall.TIOCGPGRP, uintptr(unsafe.Pointer(&group)))
	return int(group)
}

func (t terminal) give(group int) {
	id := int32(group)
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, t.fd, syscall.TIOCSPGRP, uintptr(unsafe.Pointer(&id)))
}

// interactive reports whether this process is in the foreground and in no pipeline. In a pipeline a pager may need the
// terminal, so the command gets it only if it asks.
func (t terminal) interactive() bool {
	input, output := terminal{os.Stdin.Fd()}, terminal{os.Stdout.Fd()}
	return t.owner() == ownGroup() && input.owner() == ownGroup() && output.owner() == ownGroup()
}
