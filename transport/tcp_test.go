package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
)

func TestAnAliasArrivesUnderTheAdvertisedAddress(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		m := newMember(t, cfg)
		m.Send(strings.Replace(m.Addr(), "127.0.0.1", "localhost", 1), []byte("me"))
		require.Equal(t, delivery{m.Addr(), "me"}, m.next(t))
	})
}

func TestAPeerThatCannotBeDialledGetsReplies(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		server := newMember(t, cfg)
		cfg.Advertise = "status-1f3a.invalid:1"
		client := newMember(t, cfg)
		client.reaches(t, server)
		server.reaches(t, client)
		client.reaches(t, client)
	})
}

func TestSimultaneousDialsLoseNothingAndSettleOnOneConnection(t *testing.T) {
	for range 30 {
		a, b := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
		for range 20 {
			a.Send(b.Addr(), nil)
			b.Send(a.Addr(), nil)
		}
		for range 20 {
			a.next(t)
			b.next(t)
		}
		require.Eventually(t, func() bool {
			return a.route(b.Addr()).socket.LocalAddr().String() == b.route(a.Addr()).socket.RemoteAddr().String()
		}, patience, time.Millisecond)
	}
}

func TestOnlyCrossedDialsKeepAnOlderConnection(t *testing.T) {
	m := newMember(t, TCPConfig{Advertise: "a.invalid:1"})
	old := &conn{peerKey: "b:1", dialledAt: "b:1"}
	require.False(t, m.supersedes(&conn{peerKey: "b:1"}, old), "crossed")
	require.True(t, m.supersedes(&conn{peerKey: "b:1", established: old.established.Add(time.Minute)}, old), "later")
	old.liveness.expectAnswer()
	old.liveness.advance(time.Minute)
	require.True(t, m.supersedes(&conn{peerKey: "b:1"}, old), "the old one is silent")
}

func TestAPeersConnectionTakesWhatWaitedForADial(t *testing.T) {
	m := newMember(t, TCPConfig{}).startedLongAgo()
	late := newMember(t, TCPConfig{Advertise: closedPort(t)})
	m.Send(late.Addr(), []byte("waited"))
	m.awaitLog(t, zap.WarnLevel, "cannot connect")
	late.reaches(t, m)
	require.Equal(t, "waited", late.next(t).msg)
}

func TestAPeerIsDialledAgainAfterItReturns(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		a, b := newMember(t, cfg).startedLongAgo(), newMember(t, cfg)
		a.reaches(t, b)
		require.NoError(t, b.Close())
		a.await(t, func() bool { return len(a.conns) == 0 })
		a.Send(b.Addr(), []byte("meanwhile"))
		a.awaitLog(t, zap.WarnLevel, "cannot connect")

		require.Equal(t, "meanwhile", listenAt(t, b.Addr(), cfg).receiving().next(t).msg)
		require.Empty(t, a.logged(zap.ErrorLevel), "a dead peer is no error")
	})
}

func TestWhatWaitsForADeadPeerIsBoundedAndThenForgotten(t *testing.T) {
	t.Parallel()
	m := newMember(t, TCPConfig{})
	dead := closedPort(t)
	for range maxQueued/queuedOverhead + 1 {
		m.Send(dead, nil)
	}
	require.Contains(t, m.logged(zap.WarnLevel), "limit of 4194304 bytes")
	m.await(t, func() bool { return len(m.dials) == 0 })
}

func TestOneSlowDialCostsNoMessage(t *testing.T) {
	d, began := &dial{addr: "b:1"}, time.Now().Add(-2*maxMessageWait)
	require.NoError(t, d.waiting.add(nil))
	d.waiting.sentAt[0] = began
	m := &TCP{dials: map[address.Key]*dial{d.addr: d}}
	require.True(t, m.shouldRetry(d, began))
	require.False(t, m.shouldRetry(d, time.Now()))
	require.Empty(t, m.dials)
}

func TestAFrozenPeerIsNoticedWithoutHelp(t *testing.T) {
	t.Parallel()
	tcp, err := ListenTCP("127.0.0.1:0", TCPConfig{})
	require.NoError(t, err)
	defer tcp.Close()
	m := &member{TCP: tcp}
	frozen := rawPeer(t, m, "frozen.invalid:1")
	m.hurry(time.Second, time.Second)
	tcp.Send("frozen.invalid:1", []byte("hi"))
	require.Equal(t, goldenMessage, string(awaitHangUp(t, frozen)))
}

func TestAStalledHandshakeEndsOnBothSides(t *testing.T) {
	t.Parallel()
	m := newMember(t, TCPConfig{}).hurry(time.Second, time.Second)
	silent := rawDial(t, m.Addr())
	m.Send(rawListen(t).Addr().String(), nil)
	require.Empty(t, awaitHangUp(t, silent))
	m.awaitLog(t, zap.WarnLevel, "cannot connect")
	require.Contains(t, m.logged(zap.WarnLevel), "handshake is over the limit of 1s")
}

func TestABusyPeerThatHasAnsweredGetsTimeToFinishItsHandshake(t *testing.T) {
	t.Parallel()
	m := newMember(t, TCPConfig{}).hurry(10*time.Millisecond, patience)
	busy := rawDial(t, m.Addr())
	require.NoError(t, exchangeModes(busy, modePlain, true))
	m.Send(rawListen(t).Addr().String(), nil)
	m.awaitLog(t, zap.WarnLevel, "timeout") // a later attempt, with a silent peer, has run out of time
	_, err := io.WriteString(busy, goldenHello+goldenMessage)
	require.NoError(t, err)
	require.Equal(t, "hi", m.next(t).msg)
}

func TestHeartbeatsKeepOneWayTrafficAlive(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		a, b := newMember(t, cfg), newMember(t, cfg)
		a.reaches(t, b)
		c := a.route(b.Addr())
		for range 2 * replaceAfterTicks {
			a.reaches(t, b)
			b.tick()
			a.await(t, func() bool { return c.liveness.unanswered.Load() == 0 })
			a.tick()
		}
		require.Same(t, c, a.route(b.Addr()))
		require.Empty(t, a.mailbox, "a heartbeat is no message")
	})
}

func TestAnIdleConnectionIsClosedQuietlyAndDialledAgain(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		a, b := newMember(t, cfg), newMember(t, cfg)
		a.reaches(t, b)
		b.pass(idleTimeout)
		a.await(t, func() bool { return len(a.conns)+len(a.routes) == 0 })
		b.reaches(t, a)
		require.Zero(t, a.logs.Len()+b.logs.Len())
	})
}

func TestABacklogArrivesInOrderAndOverflowDropsWholeMessages(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		a, b := newMember(t, cfg), listenAt(t, "127.0.0.1:0", cfg)
		b.Send(a.Addr(), nil)
		a.next(t)
		message := func(i int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%07d", i), 5000) }
		taken := 0
		for a.send(keyOf(b.Addr()), message(taken)) == nil {
			taken++
			require.Less(t, taken, 10_000, "the queue has no bound")
		}
		b.receiving()
		for i := range taken {
			require.True(t, string(message(i)) == b.next(t).msg, "message %d", i)
		}
		a.reaches(t, b)
	})
}

func TestCloseDeliversWhatWasSent(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		a, b := newMember(t, cfg), newMember(t, cfg)
		a.reaches(t, b)
		require.NoError(t, a.route(b.Addr()).socket.tcp.SetWriteBuffer(64<<10)) // so that there is a backlog
		for range 32 {
			a.Send(b.Addr(), make([]byte, 32<<10))
			b.Send(a.Addr(), nil) // input left unread would turn the close into a reset
		}
		require.NoError(t, a.Close())
		for range 32 {
			require.Equal(t, 32<<10, len(b.next(t).msg))
		}
	})
}

func TestCloseDoesNotWaitForAFrozenPeer(t *testing.T) {
	t.Parallel()
	m := newMember(t, TCPConfig{})
	frozen := rawPeer(t, m, "frozen.invalid:1")
	for range 32 {
		m.Send("frozen.invalid:1", make([]byte, MaxMessage))
	}
	c := m.route("frozen.invalid:1")
	require.NoError(t, m.Close())
	require.ErrorContains(t, context.Cause(c.socket.ctx), "read tcp", "the linger ended it")
	awaitHangUp(t, frozen)
}

func TestJunkAndSilentConnectionsKeepNoMemberOut(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		m, old := newMember(t, cfg), newMember(t, cfg)
		old.reaches(t, m)
		kept, before := old.route(m.Addr()), memoryInUse()

		preamble := magic + string([]byte{byte(m.security.mode)})
		for _, junk := range []string{
			"GET / HTTP/1.1\r\n\r\n",
			"\xc6\xff\xff\xff\xff\xff\xff\xff",
			preamble + "\xc6\xff\xff\xff\xff",
			preamble + "\x16\x03\x01\xff\xff",                 // a giant TLS record
			preamble + "\x16\x03\x01\x00\x04\x01\xff\xff\xff", // a giant TLS handshake message
		} {
			raw := rawDial(t, m.Addr())
			_, err := io.WriteString(raw, junk)
			require.NoError(t, err)
			awaitHangUp(t, raw)
		}
		for range 1000 {
			rawDial(t, m.Addr())
		}
		require.Less(t, memoryInUse()-before, 16<<20)

		newMember(t, cfg).reaches(t, m)
		old.reaches(t, m)
		require.Same(t, kept, old.route(m.Addr()))
		m.mu.RLock()
		defer m.mu.RUnlock()
		require.LessOrEqual(t, len(m.handshakes), maxHandshakes)
		require.Less(t, m.logs.Len(), 10)
	})
}

func TestSilentConnectionsDoNotCrowdOutAHandshakeUnderWay(t *testing.T) {
	m := newMember(t, TCPConfig{})
	slow := rawDial(t, m.Addr())
	require.NoError(t, exchangeModes(slow, modePlain, true))
	m.await(t, func() bool { return m.handshakes[0].speaksProtocol.Load() })
	for range maxHandshakes {
		rawDial(t, m.Addr())
	}
	m.awaitLog(t, zap.WarnLevel, "limit of 2048 handshakes")
	_, err := io.WriteString(slow, goldenHello+goldenMessage)
	require.NoError(t, err)
	require.Equal(t, "hi", m.next(t).msg)
}

func TestAGiantFrameFromAMemberCostsItsConnection(t *testing.T) {
	m := newMember(t, TCPConfig{})
	raw := rawPeer(t, m, "giant.invalid:1")
	_, err := io.WriteString(raw, "\xc6\x00\x10\x00\x01")
	require.NoError(t, err)
	awaitHangUp(t, raw)
	m.awaitLog(t, zap.ErrorLevel, "1048577 bytes is over the limit of 1048576")
}

func TestBothSidesNameTheLimitOnConnections(t *testing.T) {
	a, full := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	full.mu.Lock()
	for range maxConnections {
		full.conns[&conn{socket: &socket{closed: true}}] = true
	}
	full.mu.Unlock()
	a.Send(full.Addr(), nil)
	a.awaitLog(t, zap.ErrorLevel, "limit of 4096 connections")
	full.awaitLog(t, zap.ErrorLevel, "limit of 4096 connections")
	require.Empty(t, full.mailbox)
}

func TestTheLimitOnUnreachableAddressesIsNamed(t *testing.T) {
	m := newMember(t, TCPConfig{})
	m.mu.Lock()
	for i := range maxDials {
		m.dials[keyOf(fmt.Sprint("dead:", i))] = new(dial)
	}
	m.mu.Unlock()
	m.Send(closedPort(t), nil)
	require.Contains(t, m.logged(zap.ErrorLevel), "limit of 4096 unreachable addresses")
}
