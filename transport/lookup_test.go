package transport

import (
	"context"
	"encoding/binary"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

// nameServer starts a DNS server on loopback that gives every name the IPv4 addresses, and returns where it listens.
func nameServer(t *testing.T, ips ...net.IP) string {
	const headerSize, typeA = 12, 1
	socket := udpListen(t)
	go func() {
		for query := make([]byte, 1500); ; {
			_, from, err := socket.ReadFrom(query)
			if err != nil {
				return
			}
			nameEnd := headerSize + strings.IndexByte(string(query[headerSize:]), 0) + 1
			answers := ips
			if binary.BigEndian.Uint16(query[nameEnd:]) != typeA {
				answers = nil
			}
			reply := []byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, byte(len(answers)), 0, 0, 0, 0}
			reply = append(reply, query[headerSize:nameEnd+4]...)
			for _, ip := range answers {
				reply = append(reply, 0xc0, headerSize, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4) // the name, class, TTL and size
				reply = append(reply, ip.To4()...)
			}
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	return socket.LocalAddr().String()
}

func udpListen(t *testing.T) net.PacketConn {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket
}

// A timedQuery has a time limit of the test's choice, in place of the one in the host's resolv.conf.
type timedQuery struct {
	*net.UDPConn
	limit time.Duration
}

func (q timedQuery) SetDeadline(time.Time) error {
	return q.UDPConn.SetDeadline(time.Now().Add(q.limit))
}

// resolverVia returns Go's resolver, with each query sent to the server that pick names.
func resolverVia(limit time.Duration, pick func() string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		socket, err := net.Dial("udp", pick())
		if err != nil {
			return nil, err
		}
		return timedQuery{socket.(*net.UDPConn), limit}, nil
	}}
}

func byName(m *member) string { return strings.Replace(m.Addr(), "127.0.0.1", "peer.test.", 1) }

func TestAPeerIsReachedThoughTheFirstNameServerIsSilent(t *testing.T) {
	t.Parallel()
	silent, working := udpListen(t).LocalAddr().String(), nameServer(t, net.IPv4(127, 0, 0, 1))
	m, peer := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	var queries atomic.Int32
	m.resolver = resolverVia(m.timeouts.Load().answer+500*time.Millisecond, func() string {
		if queries.Add(1) <= 2 { // for IPv4 and for IPv6
			return silent
		}
		return working
	})
	m.Send(byName(peer), []byte("hi"))
	require.Error(t, m.awaitUnreachable(t, byName(peer), "so far for the name servers to look up peer.test"))
	require.Equal(t, "hi", peer.next(t).msg)
	require.Empty(t, m.logged(zap.WarnLevel), "the first look-up must succeed, as each begins with the silent server")
}

func TestAFailedLookUpIsTheCause(t *testing.T) {
	for cause, server := range map[string]string{
		"no such host": nameServer(t),
		"i/o timeout":  udpListen(t).LocalAddr().String(),
	} {
		m := newMember(t, TCPConfig{})
		m.resolver = resolverVia(20*time.Millisecond, func() string { return server })
		m.Send("peer.test.:1", nil)
		err := m.awaitUnreachable(t, "peer.test.:1", cause)
		require.ErrorContains(t, err, "lookup peer.test")
		require.NotErrorIs(t, err, ErrMisconfigured, "a name may yet be published")
	}
}

func TestCloseDoesNotWaitForALookUp(t *testing.T) {
	m, asked, release := newMember(t, TCPConfig{}), make(chan bool, 100), make(chan bool)
	defer close(release)
	m.resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		asked <- true
		<-release
		return nil, net.ErrClosed
	}}
	m.Send("peer.test.:1", nil)
	<-asked
	require.NoError(t, m.Close())
}

func TestRedialStartsAtTheNextAddressOfAName(t *testing.T) {
	m, server := newClient(t, TCPConfig{}), nameServer(t, net.IPv4(127, 0, 0, 1), net.IPv4(127, 0, 0, 2))
	m.resolver = resolverVia(patience, func() string { return server })
	before, err := m.lookUp(t.Context(), hostPort{"peer.test.", 1})
	require.NoError(t, err)
	m.Redial("peer.test.:1")
	after, err := m.lookUp(t.Context(), hostPort{"peer.test.", 1})
	require.NoError(t, err)
	require.Equal(t, []*net.TCPAddr{before[1], before[0]}, after)
}

func TestEachAddressOfANameIsTriedAndEachFailureNamed(t *testing.T) {
	closed := func() *net.TCPAddr {
		addr, err := net.ResolveTCPAddr("tcp", closedPort(t))
		require.NoError(t, err)
		return addr
	}
	open := rawListen(t).Addr().(*net.TCPAddr)
	first, second := closed(), closed()
	s, err := dialAny(t.Context(), []*net.TCPAddr{first, second, open}, patience)
	require.NoError(t, err)
	require.Equal(t, open.String(), s.RemoteAddr().String())
	require.NoError(t, s.Close())

	_, err = dialAny(t.Context(), []*net.TCPAddr{first, second}, patience)
	require.ErrorContains(t, err, first.String())
	require.ErrorContains(t, err, second.String())
}
