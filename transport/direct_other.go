//go:build !unix

package transport

import "net"

// A directWriter takes nothing on systems where Go's sockets have no write that cannot wait, such as Windows. All goes
// through the socket's backlog there.
type directWriter struct{}

func (*directWriter) init(*net.TCPConn) error { return nil }

func (*directWriter) write([]byte) int { return 0 }
