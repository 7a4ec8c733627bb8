package transport

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

const addressInUse = "another running process already has the address"

// behind returns a new member that advertises the relay's address, and makes the relay lead to it.
func behind(t *testing.T, front *relay, cfg TCPConfig) *member {
	cfg.Advertise = front.addr
	m := newMember(t, cfg)
	front.leadTo(m.listening())
	return m
}

// Peers of version 1 give the route to any newer connection, so the duplicate must not even dial them.
func TestADuplicateDialsNobodyUntilItsAddressIsFree(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		healthy, peer := newMember(t, cfg), newMember(t, cfg)
		toPeer := newRelay(t, peer.Addr())
		cfg.Advertise = healthy.Addr()
		duplicate := newMember(t, cfg)

		duplicate.Send(toPeer.addr, nil)
		require.NotErrorIs(t, duplicate.awaitUnreachable(t, toPeer.addr, addressInUse), ErrMisconfigured)
		require.ErrorContains(t, duplicate.Unreachable(duplicate.Addr()), addressInUse)
		duplicate.awaitLog(t, zap.ErrorLevel, "cannot connect")
		require.Zero(t, toPeer.accepted.Load())
		require.Empty(t, healthy.logged(zap.WarnLevel))

		require.NoError(t, healthy.Close())
		duplicate.Send(toPeer.addr, nil)
		require.Equal(t, duplicate.Addr(), peer.next(t).from)
		require.NoError(t, duplicate.Unreachable(duplicate.Addr()))
	})
}

func TestADuplicateThatOnlyWaitsLearnsWhyAndTurnsDiallersAway(t *testing.T) {
	healthy, peer := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	duplicate := newMember(t, TCPConfig{Advertise: healthy.Addr()})
	duplicate.SetOwner(Owner{})
	require.Error(t, duplicate.awaitUnreachable(t, duplicate.Addr(), addressInUse))

	peer.Send(duplicate.listening(), nil)
	require.Error(t, peer.awaitUnreachable(t, duplicate.listening(), addressInUse))
	peer.reaches(t, healthy)
}

func TestAPeerKeepsAnAddressForTheProcessThatAnswers(t *testing.T) {
	for name, leadsToDuplicate := range map[string]bool{"the address leads nowhere": false, "it has moved": true} {
		t.Run(name, func(t *testing.T) {
			front := newRelay(t)
			healthy, peer := behind(t, front, TCPConfig{}).startedLongAgo(), newMember(t, TCPConfig{})
			healthy.reaches(t, peer)
			kept := peer.route(healthy.Addr())

			duplicate := behind(t, front, TCPConfig{})
			if !leadsToDuplicate {
				front.leadTo(closedPort(t))
			}
			duplicate.Send(peer.Addr(), nil)
			require.NotErrorIs(t, duplicate.awaitUnreachable(t, peer.Addr(), addressInUse), ErrMisconfigured)
			peer.awaitLog(t, zap.ErrorLevel, addressInUse)
			peer.reaches(t, healthy)
			require.Same(t, kept, peer.route(healthy.Addr()))
			require.Empty(t, peer.mailbox)
		})
	}
}

func TestADuplicateOfVersion1IsNotHeard(t *testing.T) {
	healthy, peer := newMember(t, TCPConfig{}).startedLongAgo(), newMember(t, TCPConfig{})
	healthy.reaches(t, peer)
	for _, acceptor := range []*member{peer, healthy} {
		duplicate := rawDial(t, acceptor.Addr())
		require.NoError(t, exchangeModes(duplicate, modePlain, true))
		require.NoError(t, sendFrame(duplicate, hello{oldest: 1, newest: 1, addr: healthy.Addr()}.encode()))
		_, _ = io.WriteString(duplicate, goldenMessage) // it may have been hung up on already
		awaitHangUp(t, duplicate)
		require.Empty(t, acceptor.mailbox)
	}
	peer.reaches(t, healthy)
}

func TestADuplicateThatConnectedFirstGivesWayToTheRealMember(t *testing.T) {
	front, peer := newRelay(t), newMember(t, TCPConfig{})
	healthy := behind(t, front, TCPConfig{}).startedLongAgo()
	duplicate := behind(t, front, TCPConfig{})
	duplicate.reaches(t, peer)

	front.leadTo(healthy.listening())
	healthy.reaches(t, peer)
	peer.reaches(t, healthy)
}

func TestARestartGetsInQuicklyThoughTheOldHostVanished(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		t.Parallel()
		front, peer := newRelay(t), newMember(t, cfg).hurry(time.Hour, time.Hour) // so no timeout lets it in
		old := behind(t, front, cfg)
		peer.reaches(t, old)
		front.vanish()
		old.route(peer.Addr()).socket.abort(errors.New("powered off"))

		restarted := behind(t, front, cfg)
		restarted.reaches(t, peer)
		peer.reaches(t, restarted)
		require.Empty(t, peer.logged(zap.WarnLevel)+peer.logged(zap.ErrorLevel)+restarted.logged(zap.ErrorLevel))
	})
}

func TestARestartThatCannotBeDialledGetsInAfterTheAnswerTimeout(t *testing.T) {
	const addr = "restarted.invalid:1"
	peer := newMember(t, TCPConfig{}).hurry(50*time.Millisecond, patience)
	rawPeer(t, peer, addr)
	restarted := newMember(t, TCPConfig{Advertise: addr})
	restarted.reaches(t, peer)
	peer.reaches(t, restarted)
}

func TestAMemberStartsThoughItsOwnAddressIsSilent(t *testing.T) {
	t.Parallel()
	m := newMember(t, TCPConfig{Advertise: rawListen(t).Addr().String()})
	m.reaches(t, newMember(t, TCPConfig{}))
}

func TestAMemberTakesItsAddressBackFromWhoeverAnsweredThere(t *testing.T) {
	m, other := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	front := newRelay(t, other.Addr()) // as with a stale DNS record, whose IP address another member now has
	m.Send(front.addr, nil)
	other.next(t)

	owner := behind(t, front, TCPConfig{})
	owner.reaches(t, m)
	m.reaches(t, owner)
}
