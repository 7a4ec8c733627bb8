//go:build !unix

package transport

import "net"

// directIO writes nothing on systems where Go's sockets have no write that cannot wait, such as Windows. All goes through
// the socket's backlog there.
type directIO struct{ tcp *net.TCPConn }

func (d *directIO) init(tcp *net.TCPConn) error {
	d.tcp = tcp
	return nil
}

// read always waits, so polling gains nothing on these systems.
func (d *directIO) read(p []byte, _ bool) (int, error) { return d.tcp.Read(p) }

func (*directIO) write([]byte) int { return 0 }
