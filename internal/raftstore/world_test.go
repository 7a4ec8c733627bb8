package raftstore

import (
	"bytes"
	"cmp"
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	lease     = 5 * time.Second
	latency   = time.Millisecond
	roundTrip = 2 * latency
	maxBody   = 1<<20 - 64
)

// effort picks the size of a test: under -short, as usual, or under -long.
func effort[T any](short, usual, long T) T {
	if testing.Short() {
		return short
	}
	return testflag.Size(usual, long)
}

// A world runs members on simulated time. The voters come first.
type world struct {
	t       testing.TB
	random  *rand.Rand
	lease   time.Duration
	now     time.Duration
	voters  []string
	members []*member
	events  events
	serial  uint64
	past    Counters // of the nodes that have stopped

	// route returns the delay of each copy of a packet. By default there is one copy, after latency.
	route func(p *packet) []time.Duration
	// afterEvent, if set, sees each member that has handled an event.
	afterEvent func(*member)
	// logger, if set, is given to the members that start.
	logger *zap.Logger
	// hostile allows a node to refuse a packet.
	hostile bool
}

type member struct {
	*Node   // nil while stopped
	address string
	rate    float64       // of its clock
	origin  time.Duration // its clock's reading at time zero
	wakeAt  time.Duration // it is paused until then
	tickAt  time.Duration
	waiting map[uint64]func(storecall.Result)
	results []storecall.Result
	sent    int

	// What its next process is started with. The world's voters and lease stand in for zero.
	voters, former []string
	lease          time.Duration
	level          int

	// How long after it is due a member that is short of CPU handles a packet or a timer.
	packetLag, timerLag time.Duration
}

type packet struct {
	from, to int
	body     []byte
	sender   *settings // nil if the packet is forged
}

type event struct {
	at     time.Duration
	serial uint64
	do     func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].serial < e[j].serial
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = slices.Delete(*e, len(*e)-1, len(*e))
	return last
}

// newWorld returns a world in which nobody has started.
func newWorld(t testing.TB, seed uint64, voters, clients int) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), lease: lease}
	for i := range voters + clients {
		m := &member{address: fmt.Sprintf("%c:1", 'a'+i), rate: 1, level: 2}
		w.members = append(w.members, m)
		if i < voters {
			w.voters = append(w.voters, m.address)
		}
	}
	return w
}

// openWorld returns a world whose store is serving.
func openWorld(t testing.TB, voters, clients int) *world { return openWorldAt(t, 2, voters, clients) }

func openWorldAt(t testing.TB, level, voters, clients int) *world {
	w := newWorld(t, 1, voters, clients)
	w.setLevel(level)
	w.startAll()
	w.run(lease + 10*roundTrip)
	return w
}

func (w *world) clock(m *member) time.Duration {
	return m.origin + time.Duration(float64(w.now)*m.rate)
}

func (w *world) after(d time.Duration, do func()) {
	w.serial++
	heap.Push(&w.events, event{w.now + d, w.serial, do})
}

func (w *world) startAll() {
	for i := range w.members {
		w.start(i)
	}
}

// start starts a member, or restarts it with nothing remembered.
func (w *world) start(i int) {
	w.stop(i)
	m := w.members[i]
	m.origin = time.Duration(w.random.Int64N(int64(time.Hour))) - w.now
	m.wakeAt, m.tickAt, m.waiting, m.results = 0, never, make(map[uint64]func(storecall.Result)), nil
	voters := m.voters
	if voters == nil {
		voters = w.voters
	}
	m.Node = New(Config{
		Self: m.address, Voters: voters, FormerVoters: m.former, Lease: cmp.Or(m.lease, w.lease), Level: m.level,
		Rand: rand.New(rand.NewPCG(w.random.Uint64(), 0)), Logger: w.logger,
		Send: func(to string, body []byte) { w.send(i, to, body) },
		Done: func(r storecall.Result) { m.results = append(m.results, r) },

		QueueDelay: func() time.Duration { return m.packetLag },
	}, w.clock(m))
	w.finish(m)
}

func (w *world) stop(i int) {
	w.past = sum(w.past, w.members[i])
	w.members[i].Node = nil
}

func sum(c Counters, m *member) Counters {
	if m.Node != nil {
		more := m.Counters()
		c.Founded += more.Founded
		c.FoundedAnew += more.FoundedAnew
		c.VotersReplaced += more.VotersReplaced
		c.SnapshotsRestored += more.SnapshotsRestored
		c.Shrinks += more.Shrinks
		c.ShrinksProposed += more.ShrinksProposed
		c.ListsChanged += more.ListsChanged
		c.Panics += more.Panics
	}
	return c
}

func (w *world) counters() Counters {
	c := w.past
	for _, m := range w.members {
		c = sum(c, m)
	}
	return c
}

func (w *world) send(from int, address string, body []byte) {
	to := slices.IndexFunc(w.members, func(m *member) bool { return m.address == address })
	if to == from || len(body) >= maxBody {
		w.t.Fatalf("member %d sent %d bytes to %s", from, len(body), address)
	}
	w.members[from].sent++
	if to < 0 {
		return
	}
	p := &packet{from: from, to: to, body: bytes.Clone(body), sender: &w.members[from].own}
	delays := []time.Duration{latency}
	if w.route != nil {
		delays = w.route(p)
	}
	for _, delay := range delays {
		w.after(delay+w.members[to].packetLag, func() { w.deliver(p) })
	}
}

func (w *world) deliver(p *packet) {
	m := w.members[p.to]
	w.whenAwake(m, func() {
		if s := p.sender; s != nil && min(s.level, m.own.level) < 2 && s.hash() != m.own.hash() {
			return // a member refuses the packet's fingerprint
		}
		body := bytes.Clone(p.body)
		if err := m.Receive(w.clock(m), w.members[p.from].address, body); err != nil && !w.hostile {
			w.t.Fatalf("%s refused a packet: %v", m.address, err)
		}
		clear(body) // a node that kept it finds out
		w.finish(m)
	})
}

// whenAwake runs do now or after m's pause, unless m stops first.
func (w *world) whenAwake(m *member, do func()) {
	switch node := m.Node; {
	case node == nil:
	case m.wakeAt <= w.now:
		do()
	default:
		w.after(m.wakeAt-w.now, func() {
			if m.Node == node {
				w.whenAwake(m, do)
			}
		})
	}
}

// finish hands out m's results and sets its timer.
func (w *world) finish(m *member) {
	if w.afterEvent != nil {
		w.afterEvent(m)
	}
	for len(m.results) > 0 {
		result := m.results[0]
		m.results = m.results[1:]
		then, ok := m.waiting[result.ID]
		if !ok {
			w.t.Fatalf("%s: a second result for call %d", m.address, result.ID)
		}
		delete(m.waiting, result.ID)
		then(result)
	}
	deadline, node := m.Deadline(), m.Node
	if deadline >= m.tickAt {
		return
	}
	m.tickAt = deadline
	w.after(max(0, time.Duration(float64(deadline-w.clock(m))/m.rate)+2)+m.timerLag, func() {
		w.whenAwake(m, func() {
			if m.Node != node || m.tickAt != deadline {
				return
			}
			m.tickAt = never
			if now := w.clock(m); m.Deadline() <= now {
				if m.Tick(now); m.Deadline() <= now {
					w.t.Fatalf("%s is still due after a tick", m.address)
				}
			}
			w.finish(m)
		})
	})
}

// runUntil reports whether done came true within limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	end := w.now + limit
	for !done() {
		if len(w.events) == 0 || w.events[0].at > end {
			w.now = end
			return false
		}
		next := heap.Pop(&w.events).(event)
		w.now = next.at
		next.do()
	}
	return true
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

func (w *world) await(limit time.Duration, what string, done func() bool) {
	w.t.Helper()
	require.True(w.t, w.runUntil(limit, done), "waited %v for %s", limit, what)
}

func (w *world) begin(i int, c storecall.Call, then func(storecall.Result)) {
	m := w.members[i]
	w.serial++
	c.ID = w.serial
	if c.Timeout == 0 {
		c.Timeout = w.lease / 2
	}
	m.waiting[c.ID] = then
	m.Call(w.clock(m), c)
	w.finish(m)
}

// call runs the world until the call has its result.
func (w *world) call(i int, c storecall.Call) storecall.Result {
	w.t.Helper()
	var result *storecall.Result
	w.begin(i, c, func(r storecall.Result) { result = &r })
	limit := time.Duration(float64(max(c.Timeout, w.lease/2)+2*w.members[i].packetLag)/w.members[i].rate) + time.Microsecond
	w.await(limit, "a result", func() bool { return result != nil })
	return *result
}

func (w *world) mustSwap(i int, key string, old int64, value []byte) int64 {
	w.t.Helper()
	result := w.call(i, storecall.Call{Key: key, Old: old, Value: value})
	require.NoError(w.t, result.Err)
	return result.Version
}

func (w *world) mustList(i int) []store.Record {
	w.t.Helper()
	result := w.call(i, storecall.Call{})
	require.NoError(w.t, result.Err)
	return result.Records
}

func (w *world) retire(i int) {
	m := w.members[i]
	m.Retire(w.clock(m))
	w.finish(m)
}

func (w *world) leader() int {
	return slices.IndexFunc(w.members, func(m *member) bool { return m.Node != nil && m.Leading() })
}

func (w *world) allVoting() bool {
	return !slices.ContainsFunc(w.members, func(m *member) bool {
		return slices.Contains(w.voters, m.address) && (m.Node == nil || !m.Voting())
	})
}

// drop loses the packets that match, until the route is set again.
func (w *world) drop(match func(p *packet, m *message) bool) {
	reader := wire.NewReader(nil)
	w.route = func(p *packet) []time.Duration {
		var m message
		require.NoError(w.t, m.decode(reader, p.body, p.sender))
		if match(p, &m) {
			return nil
		}
		return []time.Duration{latency}
	}
}

// isolate cuts the given members off from the rest.
func (w *world) isolate(side ...int) {
	w.drop(func(p *packet, _ *message) bool { return slices.Contains(side, p.from) != slices.Contains(side, p.to) })
}

// settingsAt returns the settings of a process at the given level with three voters.
func settingsAt(level int) *settings {
	voters := address.NewList([]string{"a:1", "b:1", "c:1"})
	return &settings{voterLists: voterLists{voters: voters}, lease: lease, level: level}
}

// withhold drops the packets that match, and collects them to be delivered later.
func (w *world) withhold(match func(p *packet, m *message) bool) *[]*packet {
	held := new([]*packet)
	w.drop(func(p *packet, m *message) bool {
		if !match(p, m) {
			return false
		}
		*held = append(*held, p)
		return true
	})
	return held
}

func (w *world) deliverAll(packets []*packet) {
	w.t.Helper()
	require.NotEmpty(w.t, packets)
	for _, p := range packets {
		w.deliver(p)
	}
}
