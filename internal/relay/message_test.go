package relay

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

type encoder interface{ encode(*wire.Writer) }

func encoded(m encoder) []byte {
	w := wire.NewWriter()
	m.encode(w)
	return w.Record()
}

// decodeMessage decodes a message of the Relay channel. It returns nil for a kind that it does not know.
func decodeMessage(message []byte) (m encoder, err error) {
	r := wire.NewReader(message)
	switch kind(r.Uint()) {
	case kindGreeting:
		m = pointerTo(decodeGreeting(r))
	case kindWelcome:
		m = pointerTo(decodeWelcome(r))
	case kindCall:
		m = pointerTo(decodeCall(r))
	case kindResult:
		m = pointerTo(decodeResult(r))
	}
	return m, r.Err()
}

func pointerTo[T any](v T) *T { return &v }

const laterField = "\xa5later"

func TestMessagesHaveTheirGoldenBytesAndMayGainFields(t *testing.T) {
	for want, m := range map[string]encoder{
		"01a170a176": &greeting{process: "p", via: "v"},
		"02a170a17602a167ce3b9aca0007c3": &welcome{
			greeting: greeting{process: "p", via: "v"}, refusal: Refusal{Reason: OtherGroup, Detail: "g"},
			lease: time.Second, termEpoch: 7, coordinates: true,
		},
		"03a1700905a16b04c40178c3": &call{
			process: "p", Call: storecall.Call{ID: 9, Timeout: 5, Key: "k", Old: 4, Value: []byte("x"), Renewal: true},
		},
		"04a1700902a1650405060703020803c301a16b02c40178": &result{
			process: "p", id: 9, outcome: failed, problem: "e", version: 4, leaseCap: 5, storeID: 6, termEpoch: 7,
			servers: 3, guests: 2,
			excerpt: membership.Excerpt{Epoch: 8, Members: 3, Full: true, Records: []store.Record{{Key: "k", Version: 2, Value: []byte("x")}}},
		},
	} {
		require.Equal(t, want, hex.EncodeToString(encoded(m)))
		decoded, err := decodeMessage(append(encoded(m), laterField...))
		require.NoError(t, err)
		require.Equal(t, m, decoded)
	}

	e := envelope{
		leg: relayToMember, client: "c", member: "m", packet: []byte{1, 1}, preferred: "a", spare: "b", process: "p", doubted: true,
		serial: 7,
	}
	require.Equal(t, "02a163a16dc4020101a161a162a170c307", hex.EncodeToString(encoded(&e)))
	r := wire.NewReader(append(encoded(&e), laterField...))
	require.Equal(t, e, decodeEnvelope(r))
	require.NoError(t, r.Err())
}

func TestAnEnvelopeCarriesNeitherRaftNorAnotherEnvelope(t *testing.T) {
	for _, channel := range []byte{byte(wire.Raft), byte(wire.RollCall), byte(wire.Relay), byte(wire.Envelopes)} {
		// The second spells the version in two bytes, so that the version stands where the channel usually does.
		for _, packet := range [][]byte{{wire.Version, channel}, {0xcc, wire.Version, channel}} {
			r := wire.NewReader(encoded(&envelope{leg: clientToRelay, packet: packet}))
			decodeEnvelope(r)
			require.ErrorIs(t, r.Err(), wire.ErrMalformed, "%x", packet)
		}
	}
}

func TestMessagesBeyondTheLimitsAreRefused(t *testing.T) {
	for name, m := range map[string]encoder{
		"a long process":     &greeting{process: strings.Repeat("p", maxProcessBytes+1)},
		"a long address":     &greeting{via: strings.Repeat("v", maxAddressBytes+1)},
		"a short lease":      &welcome{lease: time.Nanosecond},
		"a long lease":       &welcome{lease: longestLease + 1},
		"a large record":     &call{Call: storecall.Call{Key: "k", Value: make([]byte, maxValueBytes+1)}},
		"a negative version": &call{Call: storecall.Call{Key: "k", Old: -1}},
		"many records":       &result{excerpt: membership.Excerpt{Records: make([]store.Record, maxRecords+1)}},
	} {
		_, err := decodeMessage(encoded(m))
		require.ErrorIs(t, err, wire.ErrMalformed, name)
	}
}
