package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// A refusal means that one side would not talk to the other, as opposed to a peer that is merely down. It is logged as
// an error, though it may pass by itself.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// A misconfiguration is a refusal that waiting will not mend.
type misconfiguration struct{ error }

func (m misconfiguration) Unwrap() error { return refusal(m) }

func (misconfiguration) Is(target error) bool { return target == ErrMisconfigured }

// A delay means that the peer may be only slow. Like a timeout of package net, it is a [net.Error] that says so.
type delay struct{ error }

func (delay) Timeout() bool   { return true }
func (delay) Temporary() bool { return true }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// Windows has its own numbers for these errors, which package syscall does not match with the usual names.
const (
	windowsConnAborted syscall.Errno = 10053
	windowsConnReset   syscall.Errno = 10054
	windowsConnRefused syscall.Errno = 10061
)

// isHangUp reports whether err says that the peer's side has closed or reset the connection.
func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
		errors.Is(err, windowsConnReset) || errors.Is(err, windowsConnAborted)
}

// isPortClosed reports whether err says that the peer's host is up, and nothing listens at the port.
func isPortClosed(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsConnRefused)
}

// isNotStarted reports whether err is what dialling a process gives before it has been started.
func isNotStarted(err error) bool {
	var lookup *net.DNSError
	return isPortClosed(err) || errors.As(err, &lookup) && lookup.IsNotFound
}

// isNetworkError reports whether err came from a socket, rather than from what the peer said.
func isNetworkError(err error) bool {
	var op *net.OpError
	return isHangUp(err) || errors.As(err, &op) && (op.Op == "read" || op.Op == "write")
}

// isStalledHandshake reports whether err says that a connection was accepted, and then nothing came in time.
func isStalledHandshake(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) && isNetworkError(err)
}
