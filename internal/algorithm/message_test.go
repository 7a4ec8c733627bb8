package algorithm_test

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
	"github.com/godmutex/go-dmutex/internal/algorithm/ricart"
	"github.com/godmutex/go-dmutex/internal/algorithm/tokenring"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/wire"
)

type message = algorithm.Message

func setOf(members ...member) (set algorithm.Set) {
	for _, m := range members {
		set.Add(m)
	}
	return set
}

var (
	fullMessage = message{
		Kind: math.MaxUint8, Mode: shared, Wanted: true, Name: lock, Stamp: math.MaxUint64,
		Origin: 9, Waiters: setOf(0, 9), Readers: setOf(7, 8),
	}
	bareMessage = message{Name: strings.Repeat("n", names.MaxBytes)}
)

func TestSetShrinksToNothing(t *testing.T) {
	set := setOf(1023, 8, 0)
	require.Equal(t, []member{0, 8, 1023}, slices.Collect(set.All()))
	require.True(t, set.Valid(1024))
	require.False(t, set.Valid(1023))
	for _, m := range []member{-1, 5, 4096, 8, 1023} {
		set.Remove(m)
	}
	require.Equal(t, setOf(0), set)
	set.Remove(0)
	require.True(t, set.Empty())
}

func TestDecodeOverwritesEveryField(t *testing.T) {
	var got message
	for _, want := range []message{fullMessage, bareMessage} {
		r := wire.NewReader(newCodec(10).encode(want))
		got.Decode(r, 10, func(name []byte) string { return string(name) })
		require.NoError(t, r.Err())
		require.Equal(t, want, got)
	}
}

func TestDecodeRefusesWhatNoMemberSends(t *testing.T) {
	c := newCodec(10)
	for fault, m := range map[string]message{
		"no name":          {},
		"a long name":      {Name: bareMessage.Name + "n"},
		"an unknown mode":  {Name: lock, Mode: shared + 1},
		"a strange origin": {Name: lock, Origin: 10},
		"a strange waiter": {Name: lock, Waiters: setOf(10)},
		"a padded set":     {Name: lock, Readers: algorithm.Set{1, 0}},
	} {
		_, err := c.decode(c.encode(m))
		require.ErrorIs(t, err, wire.ErrMalformed, fault)
	}
	whole := c.encode(fullMessage)
	for length := range whole {
		_, err := c.decode(whole[:length])
		require.ErrorIs(t, err, wire.ErrMalformed, "cut to %d bytes", length)
	}
}

// TestSenselessMessagesAreIgnored sends them to member 1 of 7, which waits behind member 2 with stamp 2.
func TestSenselessMessagesAreIgnored(t *testing.T) {
	for fault, c := range map[string]struct {
		subject
		from member
		message
	}{
		"a grant from a bystander":      {centralized, 3, message{Kind: central.Grant, Stamp: 2}},
		"a notice before the grant":     {centralized, 0, message{Kind: central.Notice, Stamp: 2, Wanted: true}},
		"a release of nothing":          {centralized, 3, message{Kind: central.Release, Stamp: 2}},
		"a token from the successor":    {tokenRing, 2, message{Kind: tokenring.Token}},
		"a token that lists a stranger": {tokenRing, 0, message{Kind: tokenring.Token, Waiters: setOf(7)}},
		"a wake-up from nobody":         {tokenRing, 0, message{Kind: tokenring.Wake, Origin: 7}},
		"a wake-up of one's own":        {tokenRing, 0, message{Kind: tokenring.Wake, Origin: 1}},
		"a second reply":                {ricartAgrawala, 3, message{Kind: ricart.Reply, Stamp: 2}},
		"a request to oneself":          {ricartAgrawala, 1, message{Kind: ricart.Request, Stamp: 9}},
		"a withdrawal of nothing":       {ricartAgrawala, 3, message{Kind: ricart.Withdraw, Stamp: 9}},
		"a vote from outside the set":   {maekawaVoting, 3, message{Kind: maekawa.Vote, Stamp: 2}},
		"a request to a non-voter":      {maekawaVoting, 3, message{Kind: maekawa.Request, Stamp: 9}},
		"a second request":              {maekawaVoting, 1, message{Kind: maekawa.Request, Stamp: 9}},
		"an inquiry without a vote":     {maekawaVoting, 2, message{Kind: maekawa.Inquire, Stamp: 2, Wanted: true}},
		"a yield unasked":               {maekawaVoting, 1, message{Kind: maekawa.Yield, Stamp: 2}},
	} {
		t.Run(fault, func(t *testing.T) {
			g := newGroup(t, c.subject, 7)
			g.request(2, lock, exclusive)
			g.settle()
			g.clocks[1] = 1
			g.request(1, lock, exclusive)
			g.settle()

			before := fingerprint(nil, reflect.ValueOf(g.parts[1]))
			c.Name = lock
			g.parts[1].Receive(c.from, c.message)
			require.Equal(t, before, fingerprint(nil, reflect.ValueOf(g.parts[1])))
			require.Empty(t, slices.Concat(g.flight, g.loopback))
		})
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range []message{fullMessage, bareMessage} {
		f.Add(newCodec(10).encode(m), uint16(9))
	}
	f.Fuzz(func(t *testing.T, record []byte, size uint16) {
		c := newCodec(1 + int(size%1024))
		m, err := c.decode(record)
		if err != nil {
			require.ErrorIs(t, err, wire.ErrMalformed)
			return
		}
		for _, who := range slices.Concat(slices.Collect(m.Waiters.All()), slices.Collect(m.Readers.All()), []member{m.Origin}) {
			require.True(t, 0 <= who && int(who) < c.members)
		}
		again, err := c.decode(c.encode(m))
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}

// FuzzReceive mixes forged messages into a working group. A forgery can break exclusion, but it must not cause a
// panic, a message that does not decode, endless traffic, or a call to the host about a request that is not out.
func FuzzReceive(f *testing.F) {
	for seed := range 8 * len(subjects) {
		random, program := seeded(seed), make([]byte, 800)
		for i := range program {
			program[i] = byte(random.Uint32())
		}
		f.Add(uint8(seed), uint8(seed/len(subjects)), program)
	}
	f.Fuzz(func(t *testing.T, which, size uint8, program []byte) {
		g := newGroup(t, subjects[int(which)%len(subjects)], 1+int(size%8))
		g.forged = true
		for ; len(program) >= 8; program = program[8:] {
			who, mode := member(int(program[1])%g.members), algorithm.Mode(program[2]%2)
			switch action := program[0] % 4; {
			case action == 0:
				g.hop()
			case action == 1 && g.client(who, lock).phase == idle:
				g.request(who, lock, mode)
			case action == 1:
				g.release(who, lock)
			default:
				g.parts[who].Receive(member(int(program[3])%g.members), message{
					Kind: algorithm.Kind(program[0] / 4 % 8), Mode: mode, Wanted: program[2]&2 != 0, Name: lock,
					Stamp: g.clocks[who] + uint64(program[4]%4) - 2, Origin: member(program[5]%10) - 1,
					Waiters: program[6 : 6+program[2]>>2&1], Readers: program[7 : 7+program[2]>>3&1],
				})
				g.loopBack()
			}
		}
		g.hopsUntil(g.quiet)
	})
}

func TestAMessageHasItsGoldenBytesAndCostsNoAllocation(t *testing.T) {
	const golden, laterField = "\x02\xa1x\x01\x07\xc3\x09\xc4\x02\x01\x02\xc4\x00", "\xa1l"
	m := message{Kind: 2, Name: "x", Mode: shared, Stamp: 7, Wanted: true, Origin: 9, Waiters: setOf(0, 9)}
	w, r, extended := wire.NewWriter(), wire.NewReader(nil), []byte(golden+laterField)
	var decoded message
	require.Zero(t, testing.AllocsPerRun(10, func() {
		w.Reset()
		m.Encode(w)
		r.Reset(extended)
		decoded.Decode(r, 10, func([]byte) string { return "x" })
	}))
	require.Equal(t, golden, string(w.Record()))
	require.NoError(t, r.Err())
	require.Equal(t, m, decoded)
}

func TestKindsKeepTheirNumbers(t *testing.T) {
	for _, kinds := range [][]algorithm.Kind{
		{central.Request, central.Grant, central.Release, central.Notice},
		{tokenring.Token, tokenring.Wake, tokenring.Done, tokenring.Notice},
		{ricart.Request, ricart.Reply, ricart.Withdraw},
		{maekawa.Request, maekawa.Vote, maekawa.Release, maekawa.Inquire, maekawa.Yield, maekawa.Notice},
	} {
		require.Equal(t, []algorithm.Kind{1, 2, 3, 4, 5, 6}[:len(kinds)], kinds)
	}
}
