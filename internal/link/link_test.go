package link

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A pair is two ends, and the packets between them.
type pair struct {
	now      time.Duration
	ends     [2]*end
	inFlight []flight
}

type flight struct {
	to      int
	encoded []byte
}

type end struct {
	*Link
	pair             *pair
	self             int
	sent, delivered  []string
	packets, resends int
}

func newPair() *pair {
	p := new(pair)
	for i := range p.ends {
		p.ends[i] = &end{pair: p, self: i}
		p.ends[i].Link = New(p.ends[i], Config{Self: i, Lease: timing.Lease(1600 * time.Millisecond)})
	}
	return p
}

func (e *end) Transmit(to int, packet Packet) {
	w := wire.NewWriter()
	packet.Encode(w)
	e.packets++
	e.pair.inFlight = append(e.pair.inFlight, flight{to: to, encoded: w.Record()})
}

func (e *end) Deliver(_ int, message []byte) error {
	if string(message) == "nonsense" {
		return errors.New("nonsense")
	}
	e.delivered = append(e.delivered, string(message))
	return nil
}

func (e *end) Resent(int, time.Duration) { e.resends++ }

func (e *end) say(size int) {
	message := fmt.Appendf(bytes.Repeat([]byte{'.'}, size), "%d", len(e.sent))
	e.sent = append(e.sent, string(message))
	e.Send(1-e.self, message)
}

func (p *pair) arrive(t require.TestingT, f flight) {
	require.NoError(t, p.ends[f.to].Receive(p.now, 1-f.to, DecodePacket(wire.NewReader(f.encoded))))
}

func (p *pair) pass(d time.Duration) {
	p.now += d
	for _, e := range p.ends {
		e.Flush(p.now)
		if e.Deadline() <= p.now {
			e.Tick(p.now)
		}
	}
}

// run lets a millisecond pass at a time, on a network that loses nothing.
func (p *pair) run(t require.TestingT, d time.Duration) {
	for until := p.now + d; p.now < until; p.pass(time.Millisecond) {
		flights := p.inFlight
		p.inFlight = nil
		for _, f := range flights {
			p.arrive(t, f)
		}
	}
}

func TestMessagesArriveInOrderAndOnceWhateverTheNetworkDoes(t *testing.T) {
	testflag.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		p := newPair()
		anyEnd := func(t *rapid.T) *end { return rapid.SampledFrom(p.ends[:]).Draw(t, "end") }
		take := func(t *rapid.T) flight {
			if len(p.inFlight) == 0 {
				t.Skip("no packet is in flight")
			}
			at := rapid.IntRange(0, len(p.inFlight)-1).Draw(t, "packet")
			f := p.inFlight[at]
			p.inFlight = slices.Delete(p.inFlight, at, at+1)
			return f
		}
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) { anyEnd(t).say(rapid.IntRange(0, 40).Draw(t, "size")) },
			"burst": func(t *rapid.T) {
				e := anyEnd(t)
				for range rapid.IntRange(1, 40).Draw(t, "count") {
					e.say(9000)
				}
			},
			"flush":   func(t *rapid.T) { anyEnd(t).Flush(p.now) },
			"wait":    func(t *rapid.T) { p.pass(time.Duration(rapid.IntRange(1, 30).Draw(t, "ms")) * time.Millisecond) },
			"deliver": func(t *rapid.T) { p.arrive(t, take(t)) },
			"drop":    func(t *rapid.T) { take(t) },
			"repeat": func(t *rapid.T) {
				f := take(t)
				p.arrive(t, f)
				p.inFlight = append(p.inFlight, f)
			},
			"": func(t *rapid.T) {
				for i, e := range p.ends {
					sent := p.ends[1-i].sent
					require.True(t, slices.Equal(sent[:min(len(sent), len(e.delivered))], e.delivered))
				}
			},
		})

		p.run(t, time.Second)
		for i, e := range p.ends {
			require.True(t, slices.Equal(p.ends[1-i].sent, e.delivered))
			require.Equal(t, never, e.Deadline(), "a link at rest needs no timer")
			require.Empty(t, e.Congested())
		}
	})
}

func TestAcknowledgementsRideOnReplies(t *testing.T) {
	p := newPair()
	for i := range 100 {
		p.ends[i%2].say(10)
		p.ends[i%2].Flush(p.now)
		p.run(t, time.Millisecond)
	}
	p.run(t, time.Second)
	require.Equal(t, 101, p.ends[0].packets+p.ends[1].packets)
}

func TestASilentPeerCongestsTheLinkAndIsTriedAtABoundedRate(t *testing.T) {
	p := newPair()
	sender := p.ends[0]
	for !sender.IsCongested(1) {
		sender.say(1000)
	}
	sender.Flush(p.now)
	window := sender.packets
	require.Less(t, window*maxPacketBytes, congestedBytes)
	for range 1000 {
		p.inFlight = nil
		p.pass(time.Millisecond)
	}
	require.Equal(t, time.Second, sender.Silence(p.now, 1))
	require.LessOrEqual(t, sender.packets, window+15, "one packet for each resend")

	p.run(t, time.Second)
	require.False(t, sender.IsCongested(1))
	require.Zero(t, sender.Silence(p.now, 1))
	require.Len(t, p.ends[1].delivered, len(sender.sent))
}

func TestNothingIsDeliveredAfterAMessageThatMakesNoSense(t *testing.T) {
	p := newPair()
	for _, message := range []string{"before", "nonsense", "after"} {
		p.ends[0].Send(1, []byte(message))
	}
	p.ends[0].Flush(p.now)
	require.Error(t, p.ends[1].Receive(p.now, 0, DecodePacket(wire.NewReader(p.inFlight[0].encoded))))
	require.True(t, p.ends[1].Broken())

	p.ends[0].say(10)
	p.run(t, time.Second)
	require.Equal(t, []string{"before"}, p.ends[1].delivered)
}

func TestOneSpellOfLossCostsOneResendOnANetworkThatReorders(t *testing.T) {
	p := newPair()
	sender := p.ends[0]
	sender.peer(1).out.window = maxWindowBytes
	random := rand.New(rand.NewPCG(1, 2))
	for range 40_000 {
		sender.say(45)
	}
	sender.Flush(p.now)
	p.inFlight = slices.DeleteFunc(p.inFlight, func(flight) bool { return random.IntN(4) == 0 })
	for len(p.ends[1].delivered) < len(sender.sent) {
		random.Shuffle(len(p.inFlight), reflect.Swapper(p.inFlight))
		p.run(t, time.Millisecond)
	}
	require.Equal(t, 1, sender.resends)
	require.True(t, slices.Equal(sender.sent, p.ends[1].delivered))
}

func TestEarlyPacketsThatOverlapGiveEachByteOnce(t *testing.T) {
	testflag.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		const stream = "abcdefghijklmnop"
		var in inbound
		var arrived [len(stream) + 1]bool
		for range rapid.IntRange(0, 8).Draw(t, "packets") {
			from := rapid.IntRange(1, len(stream)-1).Draw(t, "from")
			to := rapid.IntRange(from+1, len(stream)).Draw(t, "to")
			require.Nil(t, in.accept(Packet{Offset: uint64(from), Messages: []byte(stream[from:to])}))
			for i := from; i < to; i++ {
				arrived[i] = true
			}
		}
		var delivered []byte
		for fresh := in.accept(Packet{Messages: []byte(stream[:1])}); fresh != nil; fresh = in.next() {
			delivered = append(delivered, fresh...)
		}
		require.Equal(t, stream[:1+slices.Index(arrived[1:], false)], string(delivered))
	})
}

func TestASlowConnectionIsNeitherFloodedNorLeftIdle(t *testing.T) {
	const bytesPerSecond, oneWay, payload = 500_000, 50 * time.Millisecond, 2_000_000
	p := newPair()
	p.ends[0].lease = timing.Lease(5 * time.Second)
	for range payload / 100 {
		p.ends[0].say(95)
	}
	type arrival struct {
		flight
		at time.Duration
	}
	var wires [2][]arrival
	var busyUntil [2]time.Duration
	var sent int
	var longestQueue time.Duration
	for len(p.ends[1].delivered) < len(p.ends[0].sent) {
		p.pass(time.Millisecond)
		for _, f := range p.inFlight {
			sent += len(f.encoded)
			busyUntil[f.to] = max(busyUntil[f.to], p.now) + time.Duration(len(f.encoded))*time.Second/bytesPerSecond
			longestQueue = max(longestQueue, busyUntil[f.to]-p.now)
			wires[f.to] = append(wires[f.to], arrival{f, busyUntil[f.to] + oneWay})
		}
		p.inFlight = nil
		for to := range wires {
			for ; len(wires[to]) > 0 && wires[to][0].at <= p.now; wires[to] = wires[to][1:] {
				p.arrive(t, wires[to][0].flight)
			}
		}
	}
	require.Less(t, sent, payload*11/10)
	require.Less(t, p.now, payload*time.Second/bytesPerSecond*5/4)
	require.Less(t, longestQueue, 300*time.Millisecond, "a renewal would wait for so long")
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x00\x00\xc4\x04\xc4\x02hi\x03\x09\xc4\x02\xc4\x00"))
	f.Fuzz(func(t *testing.T, packets []byte) {
		p := newPair()
		e := p.ends[0]
		e.say(10)
		for r := wire.NewReader(packets); r.More(); p.pass(time.Millisecond) {
			if packet := DecodePacket(r); r.Err() == nil {
				_ = e.Receive(p.now, 1, packet)
			}
		}
		require.LessOrEqual(t, len(e.peer(1).in.early), maxEarlyPackets)
		require.LessOrEqual(t, e.peer(1).out.acknowledged, e.peer(1).out.sent)
	})
}
