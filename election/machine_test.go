package election

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/wire"
)

func TestAlgorithmNamesParseAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[Algorithm][]string{Bully: {"bully", "BULLY"}, Ring: {"ring", " Ring\n"}} {
		for _, text := range texts {
			got := Algorithm(-1)
			require.NoError(t, got.UnmarshalText([]byte(text)))
			assert.Equal(t, want, got)
		}
	}
	text, err := Ring.MarshalText()
	require.NoError(t, err)
	assert.Equal(t, "ring", string(text))

	got := Ring
	assert.ErrorContains(t, got.UnmarshalText([]byte("raft")), `"raft": use "bully" or "ring"`)
	assert.Equal(t, Ring, got)
	_, err = Algorithm(2).MarshalText()
	assert.Error(t, err)
	assert.Equal(t, "Algorithm(2)", Algorithm(2).String())
}

func TestPriorityOutranksAddress(t *testing.T) {
	assert.True(t, Peer{"a", 1}.Outranks(Peer{"b", 0}))
	assert.False(t, Peer{"b", -1}.Outranks(Peer{"a", 0}))
	assert.True(t, Peer{"b", 0}.Outranks(Peer{"a", 0}))
	assert.False(t, Peer{"a", 0}.Outranks(Peer{"a", 0}))
}

// elect has one peer start, checks that all come to follow the highest, and counts the messages.
func elect(t *testing.T, g *group, starter int) (messages int) {
	t.Helper()
	g.machines[starter].Start()
	for ; len(g.inFlight) > 0; messages++ {
		p := g.takeOldest()
		require.Less(t, len(p.msg), 256)
		require.NoError(t, g.deliver(p))
	}
	for _, m := range g.machines {
		peer, ok := m.Coordinator()
		require.True(t, ok)
		require.Equal(t, len(g.peers), g.peers[peer].Priority)
	}
	return messages
}

func TestMessageCounts(t *testing.T) {
	for _, n := range []int{2, 3, 7, 8, 9, 1024} {
		peers := numbered(n)
		rand.New(rand.NewPCG(1, 2)).Shuffle(n, func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
		top := NewMachine(Bully, peers, 0, nil).favourite
		assert.Equal(t, n-1, elect(t, newGroup(Bully, peers), top), "Bully from the top of %d", n)
		assert.Equal(t, 2*n-1, elect(t, newGroup(Ring, peers), top), "Ring from the top of %d", n)
		assert.Equal(t, 2*n-1, elect(t, newGroup(Ring, peers), (top+1)%n), "Ring from elsewhere among %d", n)
	}
	for _, n := range []int{2, 7, 64} {
		assert.Equal(t, n*n-1, elect(t, newGroup(Bully, numbered(n)), 0), "Bully from the bottom of %d", n)
	}
	eachAlgorithm(t, func(t *testing.T, algorithm Algorithm) {
		assert.Zero(t, elect(t, newGroup(algorithm, numbered(1)), 0))
	})
}

func encode(fields ...any) []byte {
	w := wire.NewWriter()
	for _, field := range fields {
		switch field := field.(type) {
		case kind:
			w.Uint(uint64(field))
		case int:
			w.Count(field)
		case []byte:
			w.Bytes(field)
		}
	}
	return w.Record()
}

func TestALateAnnouncementDeposesNobody(t *testing.T) {
	m := NewMachine(Bully, numbered(3), 0, nil)
	require.NoError(t, m.Receive(2, encode(victory)))
	require.NoError(t, m.Receive(1, encode(victory)))
	peer, _ := m.Coordinator()
	assert.Equal(t, 2, peer)

	m.SetDown(2, true) // so the announcement was not late, but early
	peer, _ = m.Coordinator()
	assert.Equal(t, 1, peer)
}

func TestSenselessMessagesAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		algorithm Algorithm
		from      int
		msg       []byte
	}{
		"empty":                     {Bully, 2, nil},
		"from itself":               {Bully, 1, encode(victory)},
		"from no peer":              {Bully, 3, encode(victory)},
		"of the other algorithm":    {Ring, 2, encode(victory)},
		"a challenge from above":    {Bully, 2, encode(challenge)},
		"a victory from below":      {Bully, 0, encode(victory)},
		"a roll of another length":  {Ring, 0, encode(rollCall, []byte{1, 1})},
		"a winner who is no peer":   {Ring, 0, encode(result, 0, 3)},
		"a result that's cut short": {Ring, 0, encode(result, 0)},
	} {
		g := newGroup(c.algorithm, numbered(3))
		before := g.key()
		assert.Error(t, g.machines[1].Receive(c.from, c.msg), name)
		assert.Equal(t, before, g.key(), name)
	}
}

func TestNewMachinePanicsOnMisuse(t *testing.T) {
	assert.Panics(t, func() { NewMachine(2, numbered(1), 0, nil) })
	assert.Panics(t, func() { NewMachine(Bully, numbered(1), 1, nil) })
}

// FuzzReceive gives one machine any message. What follows must die down, and the next election must still work.
func FuzzReceive(f *testing.F) {
	f.Add(false, 0, uint16(0), encode(challenge))
	f.Add(false, 7, uint16(0x100), encode(victory))
	f.Add(false, 8, uint16(0), encode(answer))
	f.Add(true, 3, uint16(0x21), encode(rollCall, []byte{0xff, 0xff}))
	f.Add(true, 3, uint16(0), encode(result, 5, 2))
	f.Fuzz(func(t *testing.T, ring bool, from int, down uint16, msg []byte) {
		g := newGroup(map[bool]Algorithm{false: Bully, true: Ring}[ring], numbered(9))
		m := g.machines[4]
		for peer := range g.peers {
			m.SetDown(peer, down>>peer&1 == 1)
		}
		before := g.key()
		if m.Receive(from, msg) != nil {
			require.Equal(t, before, g.key())
		}
		for count := 0; len(g.inFlight) > 0; count++ {
			require.Less(t, count, 100)
			require.NoError(t, g.deliver(g.takeOldest()))
		}
		for peer := range g.peers {
			m.SetDown(peer, false)
		}
		elect(t, g, 8)
	})
}
