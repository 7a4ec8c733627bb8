package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

func TestUnreachableGivesTheCauseAndWhetherWaitingHelps(t *testing.T) {
	full := newMember(t, TCPConfig{Secret: testSecret})
	full.mu.Lock()
	for range maxConnections {
		full.conns[&conn{socket: &socket{closed: true}}] = true
	}
	full.mu.Unlock()
	web := rawListen(t)
	go func() {
		for raw, err := web.Accept(); err == nil; raw, err = web.Accept() {
			_, _ = io.WriteString(raw, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, raw)
			raw.Close()
		}
	}()

	for _, c := range []struct {
		addr, cause string
		lasts       bool
	}{
		{closedPort(t), "refused", false},
		{newRelay(t, closedPort(t)).addr, "hung up during the handshake", false},
		{full.Addr(), "limit of 4096 connections", false},
		{"gone.invalid:1", "never dialled", false},
		{newMember(t, TCPConfig{Secret: []byte("another secret, as long")}).Addr(), "different secret", true},
		{newMember(t, TCPConfig{}).Addr(), "peer uses plain TCP", true},
		{web.Addr().String(), "does not speak the dmutex protocol", true},
		{"localhost", "write host:port", true},
	} {
		m := newMember(t, TCPConfig{Secret: testSecret})
		m.Send(c.addr, nil)
		err := m.awaitUnreachable(t, " "+c.addr+"\n", c.cause)
		require.Equal(t, c.lasts, errors.Is(err, ErrMisconfigured), err)
	}
}

func TestACauseOutlivesItsDialAndEndsWithAConnection(t *testing.T) {
	t.Parallel()
	m, addr := newMember(t, TCPConfig{}), closedPort(t)
	require.NoError(t, m.Unreachable(addr), "nothing is known")
	m.Send(addr, nil)
	m.await(t, func() bool { return len(m.dials) == 0 })
	m.tick()
	require.ErrorContains(t, m.Unreachable(addr), "refused")

	newMember(t, TCPConfig{Advertise: addr}).reaches(t, m)
	require.NoError(t, m.Unreachable(addr))
}

func TestTheOwnerHearsOfAPeerThatEndsUnderEachOfItsAddresses(t *testing.T) {
	for name, end := range map[string]func(peer *member, c *conn){
		"closed": func(peer *member, _ *conn) { peer.Close() },
		"killed": func(_ *member, c *conn) { c.socket.abort(errors.New("killed")) },
		"reset": func(_ *member, c *conn) {
			_ = c.socket.tcp.SetLinger(0)
			c.socket.abort(errors.New("killed"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
				m, peer := newMember(t, cfg), newMember(t, cfg)
				resets, alias := m.resets(), newRelay(t, peer.Addr()).addr
				m.reaches(t, peer)
				m.Send(alias, nil)
				peer.next(t)
				peer.awaitConns(t, 1)
				end(peer, peer.route(m.Addr()))
				require.Equal(t, []string{peer.Addr(), alias}, []string{<-resets, <-resets})
			})
		})
	}
}

func TestTheOwnerHearsOfARefusedDial(t *testing.T) {
	m, addr := newMember(t, TCPConfig{}), closedPort(t)
	resets := m.resets()
	m.Send(addr, nil)
	require.Equal(t, addr, <-resets)
}

func TestAnIdleCloseIsNoReset(t *testing.T) {
	a, b := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	resetsAtA, resetsAtB := a.resets(), b.resets()
	a.reaches(t, b)
	b.pass(idleTimeout)
	require.NoError(t, rawPeer(t, a, "version-1.invalid:1").Close())
	a.awaitConns(t, 0)
	b.awaitConns(t, 0)
	a.reaches(t, a) // whatever was to follow the detaching has had its turn
	require.Zero(t, len(resetsAtA)+len(resetsAtB))
}

// An overtakenStream holds its writer up after a goodbye until the connection has ended, as the scheduler may.
type overtakenStream struct{ *socket }

func (s overtakenStream) Write(p []byte) (int, error) {
	n, err := s.socket.Write(p)
	if signal(p[0]) == signalGoodbye {
		<-s.ctx.Done()
	}
	return n, err
}

func TestAPeerThatHangsUpTheMomentItReadsAGoodbyeIsNoReset(t *testing.T) {
	m, peer, port := newMember(t, TCPConfig{}), newMember(t, TCPConfig{}), rawListen(t)
	resets := m.resets()
	peer.Send(port.Addr().String(), nil)
	accepted, err := port.Accept()
	require.NoError(t, err)
	c, err := m.handshake(t.Context(), newSocket(accepted.(*net.TCPConn)), "", func(c *conn) (hello, error) {
		return helloAsAcceptor(c.stream, c.frames, m.ownHello(), admitAll)
	})
	require.NoError(t, err)
	c.stream = overtakenStream{c.socket}
	require.True(t, m.attach(c))

	var goodbye sync.WaitGroup
	goodbye.Go(c.sayGoodbye)
	m.serve(c)
	goodbye.Wait()
	require.Empty(t, resets)
}

func TestRedialReachesAnotherMemberAndKeepsTheFirst(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		servers := []*member{newMember(t, cfg), newMember(t, cfg)}
		balancer, client := newRelay(t, servers[0].Addr(), servers[1].Addr()), newClient(t, cfg)
		resets := client.resets()
		for turn := range 20 {
			client.Send(balancer.addr, nil)
			require.Equal(t, client.Addr(), servers[turn%2].next(t).from)
			client.Redial(balancer.addr)
		}
		for _, server := range servers {
			client.reaches(t, server)
			server.reaches(t, client)
			server.awaitConns(t, 1)
			require.Empty(t, server.logged(zap.WarnLevel))
		}
		client.awaitConns(t, 2)
		require.Empty(t, resets)
	})
}

func TestRedialReplacesASilentConnectionToTheSameMember(t *testing.T) {
	server, client := newMember(t, TCPConfig{}), newClient(t, TCPConfig{})
	balancer := newRelay(t, server.Addr())
	client.Send(balancer.addr, nil)
	server.next(t)
	balancer.vanish()
	client.tick()

	client.Redial(balancer.addr)
	client.Send(balancer.addr, []byte("again"))
	require.Equal(t, "again", server.next(t).msg)
	server.reaches(t, client)
}

func TestRedialOfAMembersOwnAddressDialsAndLosesNothing(t *testing.T) {
	front := newRelay(t)
	server, client := newMember(t, TCPConfig{Advertise: front.addr}), newClient(t, TCPConfig{})
	front.leadTo(server.listening())
	client.reaches(t, server)
	client.Redial(server.Addr())
	client.reaches(t, server)
	client.await(t, func() bool { return len(client.dials) == 0 })
	require.EqualValues(t, 2, front.accepted.Load())
	server.awaitConns(t, 1)
}

func TestAClientSendsOneCopyOfWhatItRepeatedDuringADial(t *testing.T) {
	server, client := newMember(t, TCPConfig{}), newClient(t, TCPConfig{})
	server.mu.Lock() // which holds up its side of the handshake
	for _, msg := range []string{"greeting", "question", "greeting", "question", "last"} {
		client.Send(server.Addr(), []byte(msg))
	}
	server.mu.Unlock()
	for _, want := range []string{"greeting", "question", "last"} {
		require.Equal(t, want, server.next(t).msg)
	}
}

func TestTheOwnersLoggerIsUsedOnlyIfThereIsNoOther(t *testing.T) {
	core, owners := observer.New(zap.DebugLevel)
	own := newMember(t, TCPConfig{})
	bare, err := DialTCP(TCPConfig{})
	require.NoError(t, err)
	for _, tcp := range []*TCP{own.TCP, bare} {
		tcp.SetOwner(Owner{Logger: zap.New(core)})
		tcp.Send("no port", nil)
		tcp.log.backlog.Flush(t.Context())
	}
	require.NoError(t, bare.Close())
	require.Equal(t, 1, owners.Len())
	require.Equal(t, 1, own.logs.Len())
}

func TestABlockedLoggerBlocksNothing(t *testing.T) {
	unblock, finished := make(chan struct{}), make(chan struct{})
	core, _ := observer.New(zap.DebugLevel)
	logger := zap.New(core, zap.Hooks(func(zapcore.Entry) error { <-unblock; return nil }))
	tcp, err := ListenTCP("127.0.0.1:0", TCPConfig{Logger: logger})
	require.NoError(t, err)
	defer close(unblock)
	junk, dead := rawDial(t, tcp.Addr()), closedPort(t)
	go func() {
		defer close(finished)
		tcp.Send("no port", nil)
		tcp.Send(tcp.Addr(), make([]byte, MaxMessage+1))
		tcp.Send(dead, nil)
		_, _ = io.WriteString(junk, goldenPreamble+goldenHello+"not a frame")
		_, _ = io.ReadAll(junk)
		tcp.Close()
	}()
	select {
	case <-finished:
	case <-time.After(patience):
		require.Fail(t, "the transport waits for its logger")
	}
}
