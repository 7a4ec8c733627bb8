package relay

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// newTestClient returns a client whose relays are "a" and "b".
func newTestClient(t *testing.T) (*Client, *recorder) {
	host := new(recorder)
	c := NewClient(ClientConfig{
		Group: "g", Addr: "c", Process: process, Via: []string{"a", "b"}, Lease: lease, Rand: rand.New(rand.NewPCG(1, 2)),
	}, host)
	c.Tick(0)
	for _, relay := range c.config.Via {
		require.NoError(t, c.Receive(0, relay, encoded(&welcome{greeting: greeting{process: process, via: relay}, lease: lease}), true))
	}
	c.SetCoordinator(0, "b")
	return c, host
}

// list makes a call that gets the given result, and returns the error that the client makes of it.
func list(t *testing.T, c *Client, host *recorder, m result) error {
	m.process, m.id = process, uint64(len(host.results)+1)
	c.Call(0, storecall.Call{ID: m.id, Timeout: lease})
	require.NoError(t, c.Receive(0, "a", encoded(&m), true))
	require.Len(t, host.results, int(m.id))
	return host.results[m.id-1].Err
}

func TestAResultFromAnotherEmbeddedGroupSaysThatTheStoreWasReplaced(t *testing.T) {
	c, host := newTestClient(t)
	require.NoError(t, list(t, c, host, result{storeID: 1}))
	require.NotErrorIs(t, list(t, c, host, result{outcome: failed}), storecall.ErrReplaced)
	require.ErrorIs(t, list(t, c, host, result{storeID: 2}), storecall.ErrReplaced)
	require.NoError(t, list(t, c, host, result{storeID: 2}))
}

func TestAClientEntersNoLowerEpoch(t *testing.T) {
	c, host := newTestClient(t)
	require.NoError(t, list(t, c, host, result{excerpt: membership.Excerpt{Epoch: 7}}))
	require.ErrorContains(t, list(t, c, host, result{excerpt: membership.Excerpt{Epoch: 6}}), "its tokens would be lower")
	require.NoError(t, list(t, c, host, result{excerpt: membership.Excerpt{Epoch: 7}}))
}

func TestAClientTakesOnlyTheResultsOfItsOwnCallsAndEachOnce(t *testing.T) {
	c, host := newTestClient(t)
	c.Call(0, storecall.Call{ID: 1, Key: processKey, Timeout: lease})
	require.NoError(t, c.Receive(0, "a", encoded(&result{process: "member-earlier-", id: 1, version: 2}), true))
	require.NoError(t, c.Receive(0, "a", encoded(&result{process: process, id: 1, version: 3}), false))
	require.NoError(t, c.Receive(0, "a", encoded(&result{process: process, id: 2, version: 4}), true))
	require.NoError(t, c.Receive(0, "a", encoded(&result{process: process, id: 1, version: 5}), true))
	require.NoError(t, c.Receive(0, "a", encoded(&result{process: process, id: 1, version: 6}), true))
	require.Equal(t, []storecall.Result{{ID: 1, Version: 5}}, host.results)
}

// A redialCounter is a host that counts its dials.
type redialCounter struct {
	recorder
	redials int
}

func (h *redialCounter) Redial(string) { h.redials++ }

func TestEachSearchDialsALoadBalancerPromptlyAfterOnlySoManyRefusals(t *testing.T) {
	host := new(redialCounter)
	c := NewClient(ClientConfig{
		Group: "g", Addr: "c", Process: process, Via: []string{"balancer"}, Lease: lease, Rand: rand.New(rand.NewPCG(1, 2)),
	}, host)
	answer := func(from string, refusal Refusal) {
		m := welcome{greeting: greeting{process: process, via: "balancer"}, refusal: refusal, lease: lease}
		require.NoError(t, c.Receive(lease, from, encoded(&m), true))
	}
	c.Tick(0)
	answer("member", Refusal{})
	for range 2 {
		host.redials = 0
		for range 2 * maxPromptRedials {
			answer("witness", Refusal{Reason: NoMember})
		}
		require.Equal(t, maxPromptRedials, host.redials)
		c.Reset(lease, "member")
	}
}

func TestAClientDoesNotDialASlowMembersOwnAddressAgain(t *testing.T) {
	host := new(redialCounter)
	c := NewClient(ClientConfig{
		Group: "g", Addr: "c", Process: process, Via: []string{"a", "b", "spare"}, Lease: lease, Rand: rand.New(rand.NewPCG(1, 2)),
	}, host)
	c.Tick(0)
	for _, member := range c.config.Via {
		require.NoError(t, c.Receive(0, member, encoded(&welcome{greeting: greeting{process: process, via: member}, lease: lease}), true))
	}
	host.sentTo = nil
	for c.Deadline() < 5*lease {
		c.Tick(c.Deadline())
	}
	require.Contains(t, host.sentTo, "spare")
	require.Zero(t, host.redials)
}

// The connection to a suspect relay may be long gone, and the new term would wait for the client's report meanwhile.
func TestAClientPrefersANewCoordinatorAsItsRelayUnlessThatRelayIsSuspect(t *testing.T) {
	for preferred, answering := range map[string][]string{"b": {"a", "b"}, "a": {"a"}} {
		c, host := newTestClient(t)
		c.SetCoordinator(0, "")
		now := c.pace().RelayCheck()
		c.Tick(now)
		for _, relay := range answering {
			require.NoError(t, c.Receive(now, relay, encoded(&welcome{greeting: greeting{process: process}, lease: lease}), true))
		}

		now += c.pace().RelayPathSilence()
		c.SetCoordinator(now, "b")
		host.sentTo = nil
		c.Send(now, "b", lockPacket, 0)
		require.Equal(t, []string{preferred}, host.sentTo, "the relays that answered were %v", answering)
	}
}

// clientWithASilentSpare returns a client whose relay "b" has long been silent, and whose search for another has slowed
// down. Relay "a" has just answered a ping, and has told of two servers.
func clientWithASilentSpare(t *testing.T) (c *Client, host *recorder, now time.Duration) {
	c, host = newTestClient(t)
	require.NoError(t, list(t, c, host, result{servers: 2}))
	c.SetCoordinator(0, "")
	for c.search.nextAt < now+2*lease {
		now = c.Deadline()
		c.Tick(now)
		require.NoError(t, c.Receive(now, "a", encoded(&welcome{greeting: greeting{process: process}, lease: lease}), true))
	}
	require.Equal(t, []string{"a", "b"}, c.Relays())
	return c, host, now
}

func TestAClientWhoseSpareRelayIsSilentSearchesAsSoonAsACallIsLate(t *testing.T) {
	c, host, now := clientWithASilentSpare(t)
	c.Call(now, storecall.Call{ID: 2, Timeout: lease})
	host.sentTo = nil
	for c.Deadline() <= now+c.pace().RelayPatience() {
		c.Tick(c.Deadline())
	}
	require.Contains(t, host.sentTo, "b")
}

func TestAClientWhoseSpareRelayIsSilentSearchesWhenAnotherMemberJoins(t *testing.T) {
	c, host, now := clientWithASilentSpare(t)
	c.Call(now, storecall.Call{ID: 2, Timeout: lease})
	host.sentTo = nil
	require.NoError(t, c.Receive(now, "a", encoded(&result{process: process, id: 2, servers: 3}), true))
	require.Contains(t, host.sentTo, "b")
}

func TestANewRelayReplacesTheSilentSpareAndNotTheOneWhoseCallIsALittleLate(t *testing.T) {
	c, _ := newTestClient(t)
	c.SetCoordinator(0, "")
	pingedAt := c.pace().RelayCheck()
	c.Tick(pingedAt)
	require.NoError(t, c.Receive(pingedAt, "a", encoded(&welcome{greeting: greeting{process: process}, lease: lease}), true))

	now := pingedAt + c.pace().RelayPathSilence()
	c.Call(now-lease/12, storecall.Call{ID: 1, Timeout: lease})
	require.NoError(t, c.Receive(now, "new", encoded(&welcome{greeting: greeting{process: process}, lease: lease}), true))
	require.Equal(t, []string{"a", "new"}, c.Relays())
}
