package transport

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestTheTimeoutsKeepTheirOrderUnderEveryLease(t *testing.T) {
	slowestHeartbeat := timeoutsFor(24 * time.Hour).tick
	for lease := 50 * time.Millisecond; lease <= 24*time.Hour; lease += lease / 10 {
		limits := timeoutsFor(lease)
		require.LessOrEqual(t, replaceAfterTicks*limits.tick, limits.answer, lease)
		require.LessOrEqual(t, 4*slowestHeartbeat, limits.answer, "a peer may have another lease")
		require.LessOrEqual(t, limits.maxBackoff, lease/2)
		if lease >= time.Second {
			require.Less(t, replaceAfterTicks*limits.tick, lease/2, "a hold survives an outage of half a lease")
		}
	}
}

func TestASilentConnectionIsReplacedBeforeItIsClosed(t *testing.T) {
	t.Parallel()
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		front := newRelay(t)
		a, b := newMember(t, cfg), behind(t, front, cfg)
		resets := a.resets()
		a.reaches(t, b)
		silent := a.route(b.Addr())
		front.vanish()
		a.pass(replaceAfterTicks * a.timeouts.Load().tick)
		a.await(t, func() bool { return a.routes[silent.peerKey] != silent })
		a.reaches(t, b)
		b.reaches(t, a)

		a.tick()
		a.awaitConns(t, 1)
		require.Empty(t, resets)
		require.Empty(t, a.logged(zap.WarnLevel))
	})
}

func TestASilentPeerIsNamedAndAtLastHungUpOn(t *testing.T) {
	m, addr := newMember(t, TCPConfig{}), rawListen(t).Addr().String()
	frozen, limits := rawPeer(t, m, addr), m.timeouts.Load()
	m.Send(addr, nil)
	m.pass(limits.answer)
	require.ErrorContains(t, m.Unreachable(addr), "has not answered for 2s")
	require.False(t, m.route(addr).socket.isClosed())

	m.pass(limits.giveUp - limits.answer)
	require.Equal(t, "\xc4\x00", string(awaitHangUp(t, frozen)), "a peer of version 1 gets no ping")
	m.awaitLog(t, zap.WarnLevel, "has not answered for 10s")
}

func TestAPingIsAnsweredWithoutWaitingForThePeersTick(t *testing.T) {
	a, b := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	a.reaches(t, b)
	c := a.route(b.Addr())
	a.pass(pingAfterTicks * a.timeouts.Load().tick)
	a.await(t, func() bool { return c.liveness.silence() == 0 })
}

func TestAConnectionThatIsHeardAgainIsNotReplaced(t *testing.T) {
	front := newRelay(t)
	a, b := newMember(t, TCPConfig{}).startedLongAgo(), behind(t, front, TCPConfig{})
	a.reaches(t, b)
	slow := a.route(b.Addr())
	front.leadTo(closedPort(t))
	a.dialReplacement(slow)
	a.awaitLog(t, zap.WarnLevel, "cannot connect")

	b.reaches(t, a)
	front.leadTo(b.listening())
	a.await(t, func() bool { return len(a.dials) == 0 })
	require.Same(t, slow, a.route(b.Addr()))
}

func TestASupersededConnectionIsClosedSoonAndIsNoReset(t *testing.T) {
	a, b := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	resetsAtA, resetsAtB := a.resets(), b.resets()
	a.reaches(t, b)
	a.tick()
	a.Redial(b.Addr())
	a.awaitConns(t, 2)
	b.awaitConns(t, 2)

	b.pass(supersededTimeout)
	a.awaitConns(t, 1)
	b.awaitConns(t, 1)
	a.reaches(t, b)
	require.Zero(t, len(resetsAtA)+len(resetsAtB))
}

func TestASlowLinkKeepsItsConnection(t *testing.T) {
	t.Parallel()
	messages := testflag.Size(1, 3)
	for _, lease := range testflag.Size([]time.Duration{time.Second}, []time.Duration{50 * time.Millisecond, 0}) {
		front, cfg := newRelay(t), TCPConfig{Secret: testSecret}
		front.delay, front.bytesPerSecond = 50*time.Millisecond, 4_000_000/8
		a, b := newMember(t, cfg).inRealTime(lease), behind(t, front, cfg).inRealTime(lease)
		a.reaches(t, b)
		for range messages {
			a.Send(b.Addr(), make([]byte, MaxMessage))
			b.Send(a.Addr(), make([]byte, MaxMessage))
		}
		for range messages {
			require.Len(t, a.next(t).msg, MaxMessage)
			require.Len(t, b.next(t).msg, MaxMessage)
		}
		require.Empty(t, a.logged(zap.WarnLevel)+b.logged(zap.WarnLevel))
	}
}

func TestAStarvedProcessConnectsAndLosesNothing(t *testing.T) {
	if !*testflag.Long {
		t.Skip("takes most of a minute; run with -long")
	}
	cfg := TCPConfig{Secret: testSecret}
	a, b := newMember(t, cfg).inRealTime(0), newMember(t, cfg).inRealTime(0)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stop atomic.Bool
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop.Store(true)
	for range 50 {
		busy.Go(func() {
			for !stop.Load() { //nolint:revive // spinning is the point
			}
		})
	}

	a.reaches(t, b)
	first := a.route(b.Addr())
	for range 20 {
		a.reaches(t, b) // one way, so that only heartbeats answer
		time.Sleep(time.Second)
	}
	require.Same(t, first, a.route(b.Addr()))
	require.NotContains(t, a.logged(zap.WarnLevel)+b.logged(zap.WarnLevel), "lost a connection")
}
