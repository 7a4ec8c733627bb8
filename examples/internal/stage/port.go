package stage

import "net"

// ReserveAddr returns a loopback address on which an actor can listen, and listen again after a crash. Call it before
// Start.
//
// A port that was merely found free could go to another program meanwhile. This one keeps a connection that was
// accepted on it. The system hands out no port that is in use, but lets a server listen beside its old connections.
func (s *Stage) ReserveAddr() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	s.check(err)
	accepted, err := listener.Accept()
	s.check(err)
	s.cleanups = append(s.cleanups, func() { _, _ = dialed.Close(), accepted.Close() })
	return listener.Addr().String()
}
