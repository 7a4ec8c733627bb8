//go:build unix

package transport

import (
	"net"
	"syscall"
)

// A directWriter writes to a socket without ever waiting for it. It is not safe for concurrent use.
type directWriter struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) (done bool) // made once, and passed data and written here, so that write allocates nothing
	data    []byte
	written int
}

func (w *directWriter) init(tcp *net.TCPConn) (err error) {
	w.attempt = func(fd uintptr) bool {
		if n, err := syscall.Write(int(fd), w.data); err == nil {
			w.written = n
		}
		return true
	}
	w.raw, err = tcp.SyscallConn()
	return err
}

// write returns how much of p the kernel took. An error counts as nothing: the blocking write that follows reports it.
func (w *directWriter) write(p []byte) int {
	w.data, w.written = p, 0
	_ = w.raw.Write(w.attempt)
	w.data = nil
	return w.written
}
