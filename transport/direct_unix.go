//go:build unix

package transport

import (
	"io"
	"net"
	"os"
	"syscall"
)

// directIO reads and writes a socket with system calls of its own, because net.TCPConn has no write that returns
// when the kernel's buffer is full. One goroutine may read while another writes.
type directIO struct {
	raw     syscall.RawConn
	in, out transfer
	mayWait bool // of the read in progress
}

// A transfer passes a system call its buffer and takes its results through fields, so that it allocates nothing.
type transfer struct {
	attempt func(fd uintptr) (done bool)
	buffer  []byte
	n       int
	err     error
}

func (d *directIO) init(tcp *net.TCPConn) (err error) {
	d.in.attempt = func(fd uintptr) bool {
		for d.in.err = syscall.EINTR; d.in.err == syscall.EINTR; { //nolint:errorlint // a bare Errno
			d.in.n, d.in.err = sysRead(int(fd), d.in.buffer)
		}
		return d.in.err != syscall.EAGAIN || !d.mayWait //nolint:errorlint // a bare Errno
	}
	d.out.attempt = func(fd uintptr) bool {
		d.out.n, d.out.err = sysWrite(int(fd), d.out.buffer)
		return true
	}
	d.raw, err = tcp.SyscallConn()
	return err
}

// read is io.Reader's Read, for a buffer that is not empty. If it may not wait and there is no input, it returns zero
// and no error.
func (d *directIO) read(p []byte, mayWait bool) (int, error) {
	d.in.buffer, d.mayWait = p, mayWait
	err := d.raw.Read(d.in.attempt)
	switch d.in.buffer = nil; {
	case err != nil:
		return 0, err
	case d.in.err == syscall.EAGAIN: //nolint:errorlint // a bare Errno
		return 0, nil
	case d.in.err != nil:
		return 0, os.NewSyscallError("read", d.in.err)
	case d.in.n == 0:
		return 0, io.EOF
	}
	return d.in.n, nil
}

// write returns how much of p the kernel took without waiting. An error counts as nothing: the blocking write that
// follows reports it.
func (d *directIO) write(p []byte) int {
	d.out.buffer = p
	err := d.raw.Write(d.out.attempt)
	if d.out.buffer = nil; err != nil || d.out.err != nil {
		return 0
	}
	return d.out.n
}
