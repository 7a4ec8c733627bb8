package algorithm_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
	"github.com/godmutex/go-dmutex/internal/algorithm/ricart"
	"github.com/godmutex/go-dmutex/internal/algorithm/tokenring"
	"github.com/godmutex/go-dmutex/internal/wire"
)

type (
	member = algorithm.Member
	kinds  = map[algorithm.Kind]string
)

const (
	exclusive = algorithm.Exclusive
	shared    = algorithm.Shared

	// lock is the name that tests use when one is enough.
	lock = "x"
)

// A subject is an algorithm under test.
type subject struct {
	name    string
	start   func(host algorithm.Host, self member, members int) algorithm.Algorithm
	kinds   kinds
	stamped bool // whether stamps decide the order
}

var (
	centralized = subject{
		name:  "centralized",
		start: func(h algorithm.Host, _ member, _ int) algorithm.Algorithm { return central.New(h, 0) },
		kinds: kinds{central.Request: "request", central.Grant: "grant", central.Release: "release", central.Notice: "notice"},
	}
	tokenRing = subject{
		name:  "token-ring",
		start: func(h algorithm.Host, self member, n int) algorithm.Algorithm { return tokenring.New(h, self, n) },
		kinds: kinds{tokenring.Token: "token", tokenring.Wake: "wake", tokenring.Done: "done", tokenring.Notice: "notice"},
	}
	ricartAgrawala = subject{
		name:    "ricart-agrawala",
		start:   func(h algorithm.Host, self member, n int) algorithm.Algorithm { return ricart.New(h, self, n) },
		kinds:   kinds{ricart.Request: "request", ricart.Reply: "reply", ricart.Withdraw: "withdraw"},
		stamped: true,
	}
	maekawaVoting = subject{
		name:  "maekawa",
		start: func(h algorithm.Host, self member, n int) algorithm.Algorithm { return maekawa.New(h, self, n) },
		kinds: kinds{
			maekawa.Request: "request", maekawa.Vote: "vote", maekawa.Release: "release",
			maekawa.Inquire: "inquire", maekawa.Yield: "yield", maekawa.Notice: "notice",
		},
		stamped: true,
	}
	subjects = []subject{centralized, tokenRing, ricartAgrawala, maekawaVoting}
)

func forEachSubject(t *testing.T, test func(*testing.T, subject)) {
	for _, s := range subjects {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

// describe puts a message into words.
func (s subject) describe(from, to member, m algorithm.Message) string {
	words := []string{fmt.Sprintf("%d -> %d", from, to), s.kinds[m.Kind]}
	add := func(present bool, format string, args ...any) {
		if present {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(m.Stamp != 0, "@%d", m.Stamp)
	add(m.Mode == shared, "shared")
	add(m.Wanted, "wanted")
	add(s.name == tokenRing.name && m.Kind != tokenring.Token, "from %d", m.Origin)
	add(!m.Waiters.Empty(), "waiters %v", slices.Collect(m.Waiters.All()))
	add(!m.Readers.Empty(), "readers %v", slices.Collect(m.Readers.All()))
	return strings.Join(words, " ")
}

// A packet is a message on its way, encoded as it is between real members.
type packet struct {
	from, to member
	record   []byte
}

// A codec turns messages into packets and back.
type codec struct {
	writer  *wire.Writer
	reader  *wire.Reader
	members int
}

func newCodec(members int) codec { return codec{wire.NewWriter(), wire.NewReader(nil), members} }

func (c codec) encode(m algorithm.Message) []byte {
	c.writer.Reset()
	m.Encode(c.writer)
	return bytes.Clone(c.writer.Record())
}

func (c codec) decode(record []byte) (m algorithm.Message, err error) {
	c.reader.Reset(record)
	m.Decode(c.reader, c.members, func(name []byte) string { return string(name) })
	return m, c.reader.Err()
}

// A group runs one algorithm on every member, delivers messages when the test says so, and checks every grant.
// A message that a member sends itself arrives at once and is not counted.
type group struct {
	codec
	subject
	t        testing.TB
	parts    []algorithm.Algorithm
	clocks   []uint64
	clients  map[string]clients
	flight   []packet // oldest first
	loopback []packet
	sent     int
	entered  []member // who was granted, in order
	forged   bool     // whether the test forges messages, which voids exclusion
	log      func(format string, args ...any)
}

func newGroup(t testing.TB, s subject, members int) *group {
	g := &group{
		codec: newCodec(members), subject: s, t: t,
		clocks: make([]uint64, members), clients: map[string]clients{}, log: func(string, ...any) {},
	}
	for self := range member(members) {
		g.parts = append(g.parts, s.start(groupHost{g, self}, self, members))
	}
	return g
}

func (g *group) client(who member, name string) *client {
	if g.clients[name] == nil {
		g.clients[name] = make(clients, g.members)
	}
	return &g.clients[name][who]
}

func (g *group) holds(who member) bool { return g.client(who, lock).phase == holding }

func (g *group) holders() (holders []member) {
	for who := range member(g.members) {
		if g.holds(who) {
			holders = append(holders, who)
		}
	}
	return holders
}

func (g *group) request(who member, name string, mode algorithm.Mode) {
	require.Equal(g.t, idle, g.client(who, name).phase, "member %d has a request out", who)
	*g.client(who, name) = client{phase: waiting, mode: mode}
	g.clocks[who]++
	g.parts[who].Request(name, mode, g.clocks[who])
	g.loopBack()
}

func (g *group) release(who member, name string) {
	require.NotEqual(g.t, idle, g.client(who, name).phase, "member %d has no request out", who)
	*g.client(who, name) = client{}
	g.parts[who].Release(name)
	g.loopBack()
}

func (g *group) receive(p packet) {
	m, err := g.decode(p.record)
	require.NoError(g.t, err)
	if p.from != p.to {
		g.log("%s", g.describe(p.from, p.to, m))
	}
	g.clocks[p.to] = max(g.clocks[p.to], m.Stamp)
	g.parts[p.to].Receive(p.from, m)
	clear(p.record) // spoils whatever was kept without a copy
}

func (g *group) loopBack() {
	for ; len(g.loopback) > 0; g.loopback = g.loopback[1:] {
		g.receive(g.loopback[0])
	}
}

// deliver hands over the oldest message on one link.
func (g *group) deliver(from, to member) {
	i := slices.IndexFunc(g.flight, func(p packet) bool { return p.from == from && p.to == to })
	require.GreaterOrEqual(g.t, i, 0, "nothing is on its way from %d to %d", from, to)
	p := g.flight[i]
	g.flight = slices.Delete(g.flight, i, i+1)
	g.receive(p)
	g.loopBack()
}

// hop delivers every message now on its way, but none that they cause.
func (g *group) hop() {
	for range len(g.flight) {
		g.deliver(g.flight[0].from, g.flight[0].to)
	}
}

// hopsUntil lets messages travel until done, and counts the hops.
func (g *group) hopsUntil(done func() bool) (hops int) {
	for ; !done(); hops++ {
		require.True(g.t, len(g.flight) > 0, "the group came to rest too soon")
		require.True(g.t, hops < 10*g.members+10, "the group does not come to rest")
		g.hop()
	}
	return hops
}

func (g *group) quiet() bool { return len(g.flight) == 0 }

// settle delivers everything, and checks the group at rest.
func (g *group) settle() {
	g.hopsUntil(g.quiet)
	inUse := false
	for name, clients := range g.clients {
		require.NoError(g.t, clients.checkAtRest(), name)
		inUse = inUse || clients.inUse()
	}
	allIdle := !slices.ContainsFunc(g.parts, func(a algorithm.Algorithm) bool { return !a.Idle() })
	require.Equal(g.t, !inUse, allIdle, "every member is idle exactly when no name is in use")
}

type groupHost struct {
	*group
	self member
}

func (h groupHost) Send(to member, m algorithm.Message) {
	p := packet{h.self, to, h.encode(m)}
	if to == h.self {
		h.loopback = append(h.loopback, p)
		return
	}
	h.flight = append(h.flight, p)
	h.sent++
}

func (h groupHost) Granted(name string) {
	h.log("%d is granted", h.self)
	h.entered = append(h.entered, h.self)
	require.NoError(h.t, h.client(h.self, name).grant())
	if !h.forged {
		require.NoError(h.t, h.clients[name].checkExclusion())
	}
}

func (h groupHost) Wanted(name string, wanted bool) {
	h.log("%d hears wanted: %t", h.self, wanted)
	require.NoError(h.t, h.client(h.self, name).hear(wanted))
}
