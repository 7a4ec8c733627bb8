package relay

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// The tests have the members "a" and "b", of which "b" coordinates, and the client "c".
const (
	lease      = time.Second
	process    = "member-c-"
	processKey = process + "1-l2c"
)

var lockPacket = []byte{wire.Version, byte(wire.Locks)}

// A recorder is the host of either end, and keeps what comes out.
type recorder struct {
	sentTo   []string
	messages [][]byte // of the Relay channel
	calls    []storecall.Call
	results  []storecall.Result
}

func (r *recorder) Send(to string, message []byte) {
	r.sentTo, r.messages = append(r.sentTo, to), append(r.messages, slices.Clone(message))
}

func (r *recorder) SendEnvelope(to string, _ wire.Channel, _ []byte) { r.sentTo = append(r.sentTo, to) }
func (r *recorder) Call(c storecall.Call)                            { r.calls = append(r.calls, c) }
func (r *recorder) Done(result storecall.Result)                     { r.results = append(r.results, result) }
func (*recorder) Refusal() Refusal                                   { return Refusal{} }
func (*recorder) Relays() bool                                       { return true }
func (*recorder) IsVoter(address.Address) bool                       { return false }
func (*recorder) Redial(string)                                      {}
func (*recorder) AskRelease(string)                                  {}

func (r *recorder) lastMessage(t *testing.T) encoder {
	m, err := decodeMessage(r.messages[len(r.messages)-1])
	require.NoError(t, err)
	return m
}

func newTestServer() (*Server, *recorder) {
	host := new(recorder)
	s := NewServer(ServerConfig{Group: "g", Addr: "a", Lease: timing.Lease(lease)}, host)
	s.SetView(0, &membership.View{
		Epoch: 2, Term: &membership.Term{ID: 1, Epoch: 1, Coordinator: "member-b-1-l2"},
		Members: []membership.Member{{Key: "member-a-1-l2", Addr: "a"}, {Key: "member-b-1-l2", Addr: "b"}, {Key: processKey, Addr: "c"}},
	})
	return s, host
}

func callMessage(id uint64, key string) []byte {
	return encoded(&call{process: process, Call: storecall.Call{ID: id, Key: key, Timeout: lease}})
}

func TestNoCallIsAnsweredFromAListingThatBeganBeforeIt(t *testing.T) {
	s, host := newTestServer()
	for id := range uint64(3) {
		require.NoError(t, s.Receive(0, "c", callMessage(id+1, ""), true))
	}
	require.Len(t, host.calls, 1)
	s.Result(0, storecall.Result{ID: host.calls[0].ID}, 0)
	require.Len(t, host.messages, 1)

	require.Len(t, host.calls, 2)
	s.Result(0, storecall.Result{ID: host.calls[1].ID}, 0)
	require.Len(t, host.messages, 3)
	require.Len(t, host.calls, 2)
}

func TestARepeatedCallIsMadeOnce(t *testing.T) {
	s, host := newTestServer()
	for _, id := range []uint64{2, 2, 1, 2, 1, 100, 2} {
		require.NoError(t, s.Receive(0, "c", callMessage(id, processKey), true))
	}
	require.Len(t, host.calls, 3)
}

func TestAClientDeletesOnlyItsOwnRecord(t *testing.T) {
	s, host := newTestServer()
	for id, key := range []string{"view", "member-b-1-l2", "member-d-1-l2c", process + "1-l2"} {
		require.Error(t, s.Receive(0, "c", callMessage(uint64(id), key), true), key)
	}
	require.Error(t, s.Receive(0, "d", callMessage(9, processKey), true))
	require.Empty(t, host.calls)
}

func TestARelayRefusesCallsBeyondItsBoundUntilSomeHaveEnded(t *testing.T) {
	for _, key := range []string{"", processKey} {
		s, host := newTestServer()
		for id := range uint64(maxProxied + 1) {
			require.NoError(t, s.Receive(0, "c", callMessage(id, key), true))
		}
		require.Len(t, host.messages, 1)
		require.Equal(t, &result{process: process, id: maxProxied, outcome: failed, problem: errTooManyCalls.Error()}, host.lastMessage(t))

		s.Result(0, storecall.Result{ID: host.calls[0].ID}, 0)
		require.NoError(t, s.Receive(0, "c", callMessage(maxProxied+1, key), true))
		require.Len(t, host.messages, 2)
	}
}

func TestARelayKnowsABoundedNumberOfClientsAndForgetsTheSilent(t *testing.T) {
	s, host := newTestServer()
	for i := range maxKnownClients + 1 {
		client := fmt.Sprint("client", i)
		require.NoError(t, s.Receive(0, client, encoded(&greeting{process: process}), true))
		_, err := s.Open(0, "b", encoded(&envelope{leg: relayToMember, client: client, member: "a", packet: lockPacket, preferred: "b"}))
		require.NoError(t, err)
	}
	require.Len(t, s.guests, maxKnownClients)
	require.Len(t, s.routes, maxKnownClients)
	require.Equal(t, &welcome{
		greeting: greeting{process: process}, refusal: Refusal{Reason: NotReady, Detail: errTooManyGuests.Error()}, lease: lease, termEpoch: 1,
	}, host.lastMessage(t))

	for s.Deadline() <= 4*lease {
		s.Tick(s.Deadline())
	}
	require.Empty(t, s.guests)
	require.Empty(t, s.routes)
	require.Equal(t, never, s.Deadline())
}

func TestNoEnvelopeMakesAMemberSendToAStranger(t *testing.T) {
	s, host := newTestServer()
	for _, e := range []envelope{
		{leg: clientToRelay, member: "stranger"},
		{leg: memberToRelay, client: "stranger"},
		{leg: relayToMember, client: "c", member: "a", preferred: "stranger", spare: "stranger"},
		{leg: memberToCoordinator, client: "c", doubted: true},
		{leg: relayToMember, client: "stranger", member: "a", preferred: "a"},
		{leg: memberToCoordinator, client: "stranger"},
	} {
		e.packet = lockPacket
		_, err := s.Open(0, "d", encoded(&e))
		require.NoError(t, err)
		require.Empty(t, host.sentTo, "%+v", e)
	}
}

func TestOnlyPacketsStraightFromAClientCountAsAClients(t *testing.T) {
	isFromClient := func(channel wire.Channel, body []byte) bool {
		return IsFromClient(wire.NewReader(nil), encodedPacket(wire.Packet{Channel: channel, Body: body}))
	}
	require.True(t, isFromClient(wire.Relay, callMessage(1, "")))
	require.False(t, isFromClient(wire.Raft, callMessage(1, "")))
	require.False(t, isFromClient(wire.Envelopes, nil))
	for l := clientToRelay; l <= relayToClient; l++ {
		require.Equal(t, l == clientToRelay, isFromClient(wire.Envelopes, encoded(&envelope{leg: l, packet: lockPacket})))
	}
}

func encodedPacket(p wire.Packet) []byte {
	w := wire.NewWriter()
	p.Encode(w)
	return w.Record()
}

func TestTheStoreIsGivenOnlySoManyWritesAtATimeAndNoneThatIsStale(t *testing.T) {
	s, host := newTestServer()
	for id := range uint64(4 * writeWindow) {
		require.NoError(t, s.Receive(0, "c", callMessage(id+1, processKey), true))
	}
	require.Len(t, host.calls, writeWindow)
	s.Result(0, storecall.Result{ID: host.calls[0].ID, Err: errStale}, 0)
	require.Len(t, host.calls, writeWindow+1)

	require.Equal(t, timing.Lease(lease).StoreOverlap(), s.Deadline(), "writes that hang make room")
	s.Tick(s.Deadline())
	require.Len(t, host.calls, 2*writeWindow+1)

	s.Tick(timing.Lease(lease).StoreTimeout())
	require.Len(t, host.calls, 2*writeWindow+1)
	require.Len(t, host.messages, 2*writeWindow, "the one result, and a failure for each of the rest")
}

func TestStaleCreationsFailThoughRenewalsFillTheWindow(t *testing.T) {
	s, host := newTestServer()
	timeout := timing.Lease(lease).StoreTimeout()
	for id := range uint64(8 * writeWindow) {
		require.NoError(t, s.Receive(0, "c", callMessage(id+1, processKey), true))
	}
	s.proxy.creations = []queuedWrite{s.proxy.queued[0]}
	for i := range s.proxy.queued {
		s.proxy.queued[i].startBy = 2 * timeout
	}
	s.Tick(timeout / 2)
	require.NotEmpty(t, s.proxy.queued)
	require.Empty(t, s.proxy.creations)
	require.Len(t, host.messages, 1)
}

func TestAnEnvelopeThatWasOvertakenDoesNotChangeTheWayToItsClient(t *testing.T) {
	s, host := newTestServer()
	wayAfter := func(sender string, serial uint64, relay string) []string {
		_, err := s.Open(0, "b", encoded(&envelope{
			leg: relayToMember, client: "c", member: "a", packet: lockPacket, process: sender, serial: serial, preferred: relay,
		}))
		require.NoError(t, err)
		host.sentTo = nil
		s.Send(0, "c", lockPacket, 0)
		return host.sentTo
	}
	require.Equal(t, []string{"b"}, wayAfter(process, 5, "b"))
	require.Equal(t, []string{"b"}, wayAfter(process, 4, "a"))
	require.Equal(t, []string{"c"}, wayAfter(process, 6, "a"), "this member is the relay")
	require.Equal(t, []string{"b"}, wayAfter("member-d-", 1, "b"), "a new process at the address counts from the start")
}
