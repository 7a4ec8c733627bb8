package transport

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAHandshakeWaitsForATurn(t *testing.T) {
	cfg := TCPConfig{Secret: []byte("sixteen bytes or more")}
	server, client := newMember(t, cfg), newClient(t, cfg)
	for range cap(turns) {
		turns <- struct{}{}
	}
	client.Send(server.Addr(), nil)
	time.Sleep(50 * time.Millisecond)
	connectedEarly := client.route(server.Addr()) != nil
	for range cap(turns) {
		<-turns
	}
	require.False(t, connectedEarly)
	server.next(t)
}

func TestCloseEndsAHandshakeThatWaitsForATurn(t *testing.T) {
	cfg := TCPConfig{Secret: []byte("sixteen bytes or more")}
	server, client := newMember(t, cfg), newClient(t, cfg)
	for range cap(turns) {
		turns <- struct{}{}
		defer func() { <-turns }()
	}
	client.Send(server.Addr(), nil)
	require.Eventually(t, func() bool {
		server.mu.RLock()
		defer server.mu.RUnlock()
		return len(server.handshakes) > 0 && server.handshakes[0].speaksProtocol.Load()
	}, 10*time.Second, time.Millisecond)
	require.NoError(t, client.Close())
}

func TestAHandshakeHasNoTurnWhileItWaitsForItsPeer(t *testing.T) {
	var taker turnTaker
	taker.Conn = readHook{hook: func() { require.Nil(t, taker.endTurn) }}
	require.NoError(t, taker.take())
	_, err := taker.Read(nil)
	require.NoError(t, err)
	require.NotNil(t, taker.endTurn)

	taker.finish()
	_, err = taker.Read(nil)
	require.NoError(t, err)
	require.Nil(t, taker.endTurn)
}

type readHook struct {
	net.Conn
	hook func()
}

func (r readHook) Read([]byte) (int, error) {
	r.hook()
	return 0, nil
}

func TestHandshakesThatBlockInTheirTurnsDoNotStopTheOthers(t *testing.T) {
	for range cap(turns) {
		require.NoError(t, new(turnTaker).take())
	}
	cfg := TCPConfig{Secret: []byte("sixteen bytes or more")}
	newClient(t, cfg).reaches(t, newMember(t, cfg))
}
