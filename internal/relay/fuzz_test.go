package relay

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// FuzzBothEnds gives a live server and a live client a series of messages, each on both channels. A series is a record
// of pairs: a number that picks the sender and what else happens, and the message.
func FuzzBothEnds(f *testing.F) {
	series := wire.NewWriter()
	for i, m := range []encoder{
		&greeting{process: process, via: "a"},
		&call{process: process, Call: storecall.Call{ID: 1, Timeout: lease}},
		&call{process: process, Call: storecall.Call{ID: 2, Key: processKey, Old: 1, Timeout: lease}},
		&result{process: process, id: 3, storeID: 1, termEpoch: 3},
		&welcome{greeting: greeting{process: process, via: "a"}, lease: lease / 2, termEpoch: 4, coordinates: true},
		&welcome{greeting: greeting{process: process, via: "b"}, lease: lease, refusal: Refusal{Reason: NoMember}},
		&envelope{leg: clientToRelay, process: process, member: "b", packet: lockPacket, preferred: "a", spare: "b"},
		&envelope{leg: relayToMember, client: "c", member: "a", preferred: "b", spare: "a"},
		&envelope{leg: memberToCoordinator, client: "c", member: "b", packet: lockPacket, doubted: true},
		&envelope{leg: relayToClient, client: "c", member: "b"},
	} {
		series.Count(7 * i)
		series.Bytes(encoded(m))
		f.Add(slices.Clone(series.Record()))
	}
	senders := []string{"a", "b", "c", "d"}

	f.Fuzz(func(t *testing.T, series []byte) {
		s, serverHost := newTestServer()
		c, clientHost := newTestClient(t)
		now, calls, answered := time.Duration(0), 0, 0
		for r := wire.NewReader(series); r.More() && r.Err() == nil; calls++ {
			choice, message := r.Uint(), r.Bytes()
			from, sameGroup := senders[choice%4], choice&64 == 0
			now += time.Duration(choice>>2&3) * lease / 10
			s.Tick(now)
			c.Call(now, storecall.Call{ID: uint64(calls), Timeout: lease / 2})

			// Most of these fail, as no message is right for both channels.
			_, _ = s.Receive(now, from, message, sameGroup), c.Receive(now, from, message, sameGroup)
			_, _ = s.Open(now, from, message)
			_, _ = c.Open(now, from, message)
			if m, err := decodeMessage(message); m != nil && err == nil {
				again, err := decodeMessage(encoded(m))
				require.NoError(t, err)
				require.Equal(t, m, again)
			}

			s.Send(now, "c", lockPacket, now)
			c.Send(now, "b", lockPacket, now)
			if choice&16 != 0 {
				s.Reset(from)
				c.Reset(now, from)
			}
			for ; choice&32 != 0 && answered < len(serverHost.calls); answered++ {
				s.Result(now, storecall.Result{ID: serverHost.calls[answered].ID}, 0)
			}
			require.LessOrEqual(t, len(c.Relays()), maxRelays)
			require.Greater(t, min(s.Deadline(), c.Deadline()), now, "a timer would spin")
		}

		c.Tick(now + lease)
		require.Len(t, clientHost.results, calls, "each call gets one result")
		for _, to := range slices.Concat(serverHost.sentTo, clientHost.sentTo) {
			require.True(t, address.NewList(senders).Contains(address.New(to)), "a message to %q", to)
		}
		for _, made := range serverHost.calls {
			require.True(t, made.IsList() || strings.HasPrefix(made.Key, "member-") && strings.Contains(made.Key, "-l"), "a write of %q", made.Key)
		}
	})
}
