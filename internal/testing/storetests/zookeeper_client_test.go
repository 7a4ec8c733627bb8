package storetests

import (
	"context"
	"io"
	"log"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/godmutex/go-dmutex/dmutex/store/zookeeper"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// connectAsDocumented follows the recipe in docs/stores.md.
func connectAsDocumented(addrs []string, session time.Duration, resolver *net.Resolver) (*zk.Conn, <-chan zk.Event, error) {
	return zk.Connect(addrs, session,
		zk.WithDialer(zookeeper.LimitHandshake(net.DialTimeout)),
		zk.WithHostProvider(&zookeeper.HostProvider{Resolver: resolver}),
		zk.WithLogger(log.New(io.Discard, "", 0)))
}

// Without the recipe, a client that dials the frozen leader waits for its handshake for ten times two thirds of the
// session timeout.
func testFrozenZooKeeperLeader(t *testing.T, cluster *servers.Cluster) {
	const session = 4 * time.Second
	const defaultHandshakeWait = 10 * session * 2 / 3
	leader, err := cluster.Leader(t.Context())
	require.NoError(t, err)

	// Each client starts on a random server, so there are enough to start on all of them.
	var leases []*lease
	for startedOn := map[string]bool{}; len(leases) < 8 || len(startedOn) < len(cluster.Addrs()); {
		conn := zooKeeperConn(t, session, cluster.Addrs()...)
		leases = append(leases, newLease(t, zooKeeperStore(t, conn, zookeeper.Config{})))
		startedOn[conn.Server()] = true
	}

	cluster.Pause(leader)
	defer cluster.Resume(leader)
	frozenAt := time.Now()
	var clients sync.WaitGroup
	for _, l := range leases {
		clients.Go(func() { t.Run("client", l.recover) })
	}
	clients.Wait()
	require.Less(t, time.Since(frozenAt), defaultHandshakeWait)
}

func testZooKeeperThatMoves(t *testing.T, server string) {
	before := startProxy(t, server)
	_, port, err := net.SplitHostPort(before.addr)
	require.NoError(t, err)
	startProxyAt(t, "127.0.0.2:"+port, server)
	names := startNameServer(t, "127.0.0.1")

	conn, events, err := connectAsDocumented([]string{"zk.test.:" + port}, 4*time.Second, names.resolver)
	require.NoError(t, err)
	closeAtEnd(t, conn, events)
	l := newLease(t, zooKeeperStore(t, conn, zookeeper.Config{}))

	names.answer.Store(netip.MustParseAddr("127.0.0.2"))
	before.pointAt("")
	before.closeConnections()
	l.recover(t)
	require.Equal(t, "127.0.0.2:"+port, conn.Server())
}

// A nameServer gives one IPv4 address for every name.
type nameServer struct {
	resolver *net.Resolver
	answer   atomic.Value // a netip.Addr
}

func startNameServer(t *testing.T, answer string) *nameServer {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &nameServer{resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", socket.LocalAddr().String())
	}}}
	s.answer.Store(netip.MustParseAddr(answer))
	var serving sync.WaitGroup
	serving.Go(func() {
		packet := make([]byte, 1500)
		for n, from, err := socket.ReadFrom(packet); err == nil; n, from, err = socket.ReadFrom(packet) {
			if reply, err := s.reply(packet[:n]); err == nil {
				_, _ = socket.WriteTo(reply, from) // the resolver asks again
			}
		}
	})
	t.Cleanup(func() {
		_ = socket.Close()
		serving.Wait()
	})
	return s
}

func (s *nameServer) reply(query []byte) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	message.Response, message.Authoritative = true, true
	if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: s.answer.Load().(netip.Addr).As4()},
		}}
	}
	return message.Pack()
}
