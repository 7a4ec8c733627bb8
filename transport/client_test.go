package transport

import (
	"crypto/tls"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestAClientHasAUniqueAddressAndGetsReplies(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		server, client := newMember(t, cfg), newClient(t, cfg)
		require.Regexp(t, `^client-[0-9a-f]{16}\.invalid:1$`, client.Addr())
		require.NotEqual(t, client.Addr(), newClient(t, cfg).Addr())
		client.reaches(t, server)
		server.reaches(t, client)
		client.reaches(t, client)
		client.reaches(t, client)
	})
}

func TestDialTCPNamesABadSetting(t *testing.T) {
	for want, cfg := range map[string]TCPConfig{
		"DialTCP opens no port": {Advertise: "app-0:7000"},
		"has 5 bytes":           {Secret: []byte("short")},
		"to show as a client":   {TLS: &tls.Config{}},
	} {
		_, err := DialTCP(cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestAClientsIdleConnectionStaysOpenUnlessTheClientIsGone(t *testing.T) {
	server, client := newMember(t, TCPConfig{}), newClient(t, TCPConfig{})
	client.reaches(t, server)
	server.reaches(t, client)
	atClient, atServer := client.route(server.Addr()), server.route(client.Addr())
	client.tick()
	server.await(t, func() bool { return atServer.liveness.unanswered.Load() == 0 })

	for range 3 * idleTimeout / keepAliveInterval {
		server.pass(keepAliveInterval)
		for client.tick(); atClient.liveness.idleTime() > 0; { // until it pings
			client.tick()
		}
		client.await(t, func() bool { return atClient.liveness.unanswered.Load() == 0 })
	}
	require.False(t, atClient.socket.isClosed() || atServer.socket.isClosed())

	server.pass(idleTimeout)
	server.awaitConns(t, 0)
}

func requireNoTrace(t *testing.T, server *member) {
	t.Helper()
	server.awaitConns(t, 0)
	server.await(t, func() bool {
		return len(server.routes)+len(server.aliases)+len(server.dials)+len(server.failures) == 0
	})
	require.Empty(t, server.logged(zap.WarnLevel)+server.logged(zap.ErrorLevel))
}

func TestShortLivedClientsLeaveNothingBehind(t *testing.T) {
	cfg := TCPConfig{Secret: testSecret}
	server := newMember(t, cfg)
	for i := range testflag.Size(60, 2000) {
		client := newClient(t, cfg)
		switch i % 3 {
		case 0: // it leaves cleanly
			client.reaches(t, server)
		case 1: // it is killed
			client.reaches(t, server)
			socket := client.route(server.Addr()).socket
			require.NoError(t, socket.tcp.SetLinger(0))
			socket.abort(errors.New("killed"))
		case 2: // it gives up in the middle of the handshake
			raw := rawDial(t, server.Addr())
			require.NoError(t, exchangeModes(raw, modeSecret, true))
			require.NoError(t, raw.(interface{ SetLinger(int) error }).SetLinger(0))
			require.NoError(t, raw.Close())
		}
		require.NoError(t, client.Close())
		server.Send(client.Addr(), []byte("too late"))
	}
	requireNoTrace(t, server)
}

func TestManyClientsConnectAtOnce(t *testing.T) {
	cfg := TCPConfig{Secret: testSecret}
	server := listenAt(t, "127.0.0.1:0", cfg).inRealTime(time.Minute)
	server.Receive(server.Send)
	clients := make([]*member, testflag.Size(100, 1000))
	replies := make(mailbox, len(clients))
	for i := range clients {
		clients[i] = makeMember(t, cfg, DialTCP).inRealTime(time.Minute)
		clients[i].Receive(func(from string, _ []byte) { replies <- delivery{from: from} })
	}

	began := time.Now()
	for _, client := range clients {
		client.Send(server.Addr(), nil)
	}
	for range clients {
		replies.next(t)
	}
	t.Logf("%d clients had a reply after %v", len(clients), time.Since(began))

	var closing sync.WaitGroup
	for _, client := range clients {
		closing.Go(func() { client.Close() })
	}
	closing.Wait()
	requireNoTrace(t, server)
}

func TestAClientBehindABalancerVerifiesMembersByServerName(t *testing.T) {
	ca := newAuthority(t)
	server := newMember(t, TCPConfig{TLS: ca.config(t, "members.test")})
	balancer := newRelay(t, server.Addr())
	own := ca.config(t, "runner")
	cfg := TCPConfig{TLS: &tls.Config{
		RootCAs:              own.RootCAs,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificates[0], nil },
	}}

	unnamed := newClient(t, cfg)
	unnamed.Send(balancer.addr, nil)
	require.ErrorIs(t, unnamed.awaitUnreachable(t, balancer.addr, "ServerName"), ErrMisconfigured)

	cfg.TLS.ServerName = "members.test"
	client := newClient(t, cfg)
	client.Send(balancer.addr, nil)
	require.Equal(t, client.Addr(), server.next(t).from)
}
