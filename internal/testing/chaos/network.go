//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

const anyLoopbackPort = "127.0.0.1:0"

// A Network joins the members of one group, which it knows by their numbers. Clients count as members here.
type Network interface {
	// addr returns the address that a member advertises, or "" if each of its processes has another.
	addr(member int) string
	// endpoint prepares for a member's next process.
	endpoint(member int) endpoint
	// balance makes a member a client, and returns the address at which it reaches the given balancer.
	balance(client int, b *balancer) string
	// expose lets the members reach a server on the machine's loopback, under the same address.
	expose(addr string)
	// route says where on loopback a member's process listens, or with "" that it has gone.
	route(member int, addr string)
	// cut stops what one member sends to another, whichever of them dialled, until heal.
	cut(from, to int)
	heal()
}

type endpoint struct {
	Listen    string // empty for any port on loopback
	Advertise string
	Secret    []byte
	Launcher  []string // a command that runs its arguments in its own place
}

// Loopback returns a network with nothing between the members, so nothing can be cut. The first members, as many as
// fixed, keep their ports and so can be voters. Each process of any other member has a new port.
func Loopback(t testing.TB, fixed int) Network {
	var addrs direct
	for failures := 0; len(addrs) < fixed; {
		// Higher ports go to package servers, to the command's tests and to Linux's outgoing connections. So none of
		// those takes a port while its member is down.
		addr := fmt.Sprint("127.0.0.1:", 10000+rand.N(5000))
		if err := reserve(t, addr); err != nil {
			failures++
			require.Less(t, failures, 100, "find a free port: %v", err)
			continue
		}
		addrs = append(addrs, addr)
	}
	return addrs
}

// reserve keeps other groups, in any process, from picking a free TCP port while its member is down. It does so by
// holding the UDP port of the same number until the test ends.
func reserve(t testing.TB, addr string) error {
	marker, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = marker.Close() }) // nothing was written to it
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

// direct is loopback itself, and lists the addresses that are fixed.
type direct []string

func (d direct) addr(member int) string {
	if member < len(d) {
		return d[member]
	}
	return ""
}

func (d direct) endpoint(member int) endpoint {
	return endpoint{Listen: d.addr(member), Advertise: d.addr(member)}
}

func (direct) balance(int, *balancer) string { panic("chaos: a client needs a Proxy or Namespaces") }

func (direct) expose(string)     {}
func (direct) route(int, string) {}
func (direct) cut(int, int)      { panic("chaos: cutting a link needs a Proxy or Namespaces") }
func (direct) heal()             {}
