package transport

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSilenceCountsFromTheFirstUnansweredMessage(t *testing.T) {
	var l liveness
	l.sendingMessage()
	l.advance(time.Second)
	l.heard()
	l.advance(time.Second)
	require.Zero(t, l.silence())
	for range 3 {
		l.sendingMessage()
		l.advance(time.Second)
	}
	require.Equal(t, 3*time.Second, l.silence())
}

func TestThePeerIsNotBlamedWhileTheHandlerKeepsItFromBeingRead(t *testing.T) {
	var l liveness
	l.beginMessage()
	l.beginHandler()
	l.sendingMessage()
	l.advance(time.Hour)
	require.Zero(t, l.silence())
	require.Zero(t, l.idleTime())
}

func TestOnlyAMessageWithoutAReplyCostsAHeartbeat(t *testing.T) {
	var l liveness
	l.beginMessage()
	require.True(t, l.advance(time.Second), "while it arrives")
	l.beginHandler()
	l.endMessage()
	require.True(t, l.advance(time.Second), "once after it")
	require.False(t, l.advance(time.Second))

	l.beginMessage()
	l.beginHandler()
	l.sendingMessage()
	l.endMessage()
	require.False(t, l.advance(time.Second))
}

func TestAMessageThatIsStillArrivingIsUseAndAHeartbeatIsNot(t *testing.T) {
	var l liveness
	l.advance(time.Second)
	l.heard()
	require.Equal(t, time.Second, l.idleTime())
	l.beginMessage()
	l.advance(time.Second)
	l.heard()
	require.Zero(t, l.idleTime())
}
