//go:build !unix

package transport

import "net"

// direct writes nothing on systems where Go's sockets have no write that cannot wait, such as Windows. All goes through
// the socket's backlog there.
type direct struct{ tcp *net.TCPConn }

func (d *direct) init(tcp *net.TCPConn) error {
	d.tcp = tcp
	return nil
}

func (d *direct) read(p []byte) (int, error) { return d.tcp.Read(p) }

func (*direct) write([]byte) int { return 0 }
