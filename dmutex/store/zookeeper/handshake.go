package zookeeper

import (
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
)

// LimitHandshake returns a dialer for [zk.WithDialer] that gives a server as long to answer the handshake as to accept
// the connection, which is one second. Pass it [net.DialTimeout], or your own dialer.
//
// A frozen server still accepts connections, and the client by itself waits almost seven session timeouts for its
// answer before it tries the next one.
func LimitHandshake(dial zk.Dialer) zk.Dialer {
	return func(network, address string, timeout time.Duration) (net.Conn, error) {
		conn, err := dial(network, address, timeout)
		if err != nil {
			return nil, err
		}
		return &handshakeConn{Conn: conn, timeout: timeout}, nil
	}
}

// A handshakeConn replaces the deadline of its first read, which is for the answer to the handshake. The client sets
// its own deadlines for the later ones.
type handshakeConn struct {
	net.Conn
	timeout   time.Duration
	firstRead sync.Once
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	c.firstRead.Do(func() {
		_ = c.SetReadDeadline(time.Now().Add(c.timeout)) // fails only on a closed connection, as the read then does
	})
	return c.Conn.Read(p)
}
