//go:build linux && !race

package transport

import (
	"syscall"
	"unsafe"
)

// The sockets never block, so these calls bypass the scheduler. An ordinary call wakes the runtime's monitor thread, and
// if the kernel runs the receiver first, the monitor moves the sender's work to yet another thread. That costs more than
// the message.

func sysRead(fd int, p []byte) (int, error)  { return rawTransfer(syscall.SYS_READ, fd, p) }
func sysWrite(fd int, p []byte) (int, error) { return rawTransfer(syscall.SYS_WRITE, fd, p) }

func rawTransfer(call uintptr, fd int, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
