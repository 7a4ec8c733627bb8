package status

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/internal/wire"
	"github.com/godmutex/go-dmutex/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 5 * time.Second

// A world is a network whose messages take up to 10 ms, and of which a share is lost and the same share repeated.
type world struct {
	t       *testing.T
	network *transport.Network
	faults  float64
}

type endpoint struct {
	transport.Transport
	faults float64
}

func (e endpoint) Send(to string, msg []byte) {
	copies := 1
	if fate := rand.Float64(); fate < e.faults {
		copies = 0
	} else if fate < 2*e.faults {
		copies = 2
	}
	late := slices.Clone(msg)
	for range copies {
		time.AfterFunc(1+rand.N(10*time.Millisecond), func() { e.Transport.Send(to, late) })
	}
}

func simulate(t *testing.T, faults float64, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) { test(t, world{t, transport.NewNetwork(), faults}) })
}

func (w world) listen(addr string) transport.Transport {
	listener, err := w.network.Listen(addr)
	assert.NoError(w.t, err)
	w.t.Cleanup(func() { _ = listener.Close() })
	return endpoint{listener, w.faults}
}

// A senderHost is a Host that can only send.
type senderHost struct {
	Host
	sender Sender
}

func (h senderHost) Send(to string, packet []byte) { h.sender.Send(to, packet) }

func receiveBodies(t transport.Transport, handle func(from string, body []byte)) {
	t.Receive(func(from string, packet []byte) { handle(from, wire.DecodePacket(wire.NewReader(packet)).Body) })
}

func (w world) serve(report func(Query) *Report) *Exchange {
	listener := w.listen("member")
	e := NewExchange(w.t.Context(), Config{Group: "shop"}, senderHost{sender: listener})
	for _, r := range e.responders {
		r.report = report
	}
	receiveBodies(listener, func(from string, body []byte) { assert.NoError(w.t, e.Receive(from, body)) })
	return e
}

func (w world) ask(group string) (*Report, error) {
	return NewOutsider(w.listen(fmt.Sprint(rand.Uint64())), group).Ask(w.t.Context(), "member", Query{}, patience)
}

// numbered returns a maker of reports in which every entry shows which report it is from.
func numbered(entries int) func(Query) *Report {
	var made int64
	padding := strings.Repeat("x", 1000)
	return func(Query) *Report {
		made++
		report := &Report{Coordinator: "member", Entries: make([]*Entry, entries)}
		for i := range report.Entries {
			report.Entries[i] = &Entry{Lock: padding, Claim: Claim{Token: made, Age: time.Duration(i)}}
		}
		return report
	}
}

func TestCrowdOnAFaultyNetworkEachGetOneWholeReport(t *testing.T) {
	simulate(t, 0.05, func(t *testing.T, w world) {
		const entries = 1500
		responder := w.serve(numbered(entries)).responders[Group]
		var askers sync.WaitGroup
		for range 4 * maxSnapshots {
			time.Sleep(15 * time.Millisecond)
			askers.Go(func() {
				report, err := w.ask("shop")
				if assert.NoError(t, err) && assert.Equal(t, entries, len(report.Entries)) {
					assert.Equal(t, "member", report.Coordinator)
					for i, e := range report.Entries {
						assert.True(t, e.Claim == Claim{Token: report.Entries[0].Token, Age: time.Duration(i)})
					}
				}
			})
		}
		askers.Wait()
		kept := func() int {
			responder.mu.Lock()
			defer responder.mu.Unlock()
			return len(responder.snapshots)
		}
		assert.Equal(t, maxSnapshots, kept())
		time.Sleep(keepSnapshot + time.Second)
		assert.Zero(t, kept())
	})
}

func TestFloodOfQuestionsCostsOneReportAtATime(t *testing.T) {
	simulate(t, 0, func(t *testing.T, w world) {
		var reports atomic.Int32
		e := w.serve(func(Query) *Report {
			reports.Add(1)
			time.Sleep(time.Second)
			return &Report{}
		})
		for id := range uint64(3 * maxQuestions) {
			require.NoError(t, e.Receive("crowd", (&message{id: id, group: "shop", snapshot: id % 2, offset: 99}).encode()))
		}
		synctest.Wait()
		responder := e.responders[Own]
		responder.mu.Lock() // Wait orders the read after the worker's past, and not before its future
		assert.Equal(t, maxQuestions, len(responder.waiting))
		responder.mu.Unlock()
		time.Sleep(time.Minute)
		assert.LessOrEqual(t, reports.Load(), int32(2))
	})
}

func TestOutsiderWaitsForAMemberThatIsStillGathering(t *testing.T) {
	simulate(t, 0, func(t *testing.T, w world) {
		w.serve(func(Query) *Report {
			time.Sleep(3 * patience)
			return &Report{Problem: "slow"}
		})
		report, err := w.ask("shop")
		require.NoError(t, err)
		assert.Equal(t, "slow", report.Problem)
		time.Sleep(4 * patience) // a repeat that crossed the answer starts one more
	})
}

func TestAskerOfAnotherGroupIsToldSo(t *testing.T) {
	simulate(t, 0, func(t *testing.T, w world) {
		w.serve(numbered(1))
		_, err := w.ask("bank")
		assert.EqualError(t, err, `it is in group "shop", not "bank"`)
	})
}

func TestSilenceEndsAfterThePatience(t *testing.T) {
	simulate(t, 0, func(t *testing.T, w world) {
		began := time.Now()
		_, err := w.ask("shop")
		assert.ErrorIs(t, err, ErrSilent)
		assert.Equal(t, patience, time.Since(began))
	})
}

func TestSenselessPagesEndTheFetch(t *testing.T) {
	one := Report{Entries: []*Entry{{}}}
	for name, c := range map[string]struct {
		page message
		want error
	}{
		"not asked for": {message{offset: 1, total: 9, report: one}, wire.ErrMalformed},
		"empty":         {message{total: 9}, wire.ErrMalformed},
		"without end":   {message{total: 9, report: one}, errTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 0, func(t *testing.T, w world) {
				member, listener := w.listen("member"), w.listen("asker")
				receiveBodies(member, func(from string, body []byte) {
					question, _ := decode(body)
					c.page.kind, c.page.id = kindPage, question.id
					member.Send(from, c.page.packet())
				})
				e := NewExchange(t.Context(), Config{Group: "shop"}, senderHost{sender: listener})
				receiveBodies(listener, func(from string, body []byte) { assert.NoError(t, e.Receive(from, body)) })
				var spent atomic.Int64
				spent.Store(maxBytes - 1000)
				_, err := e.asker.fetch(context.Background(), inquiry{addr: "member", patience: patience, spent: &spent})
				assert.ErrorIs(t, err, c.want)
			})
		})
	}
}

// A slowLink sends one packet after another at a fixed rate, and keeps the longest time that one had to queue.
type slowLink struct {
	Sender
	perByte time.Duration

	mu           sync.Mutex
	freeAt       time.Time
	longestQueue time.Duration
	bytes        int
}

func (l *slowLink) Send(to string, packet []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busy := max(time.Until(l.freeAt), 0) + time.Duration(len(packet))*l.perByte
	l.freeAt, l.longestQueue, l.bytes = time.Now().Add(busy), max(l.longestQueue, busy), l.bytes+len(packet)
	late := slices.Clone(packet)
	time.AfterFunc(busy+100*time.Millisecond, func() { l.Sender.Send(to, late) })
}

func TestPagesLeaveRoomForRenewalsOnASlowLink(t *testing.T) {
	const entries = 3000
	for _, c := range []struct{ bitsPerSecond, askers int }{{4_000_000, 1}, {4_000_000, 8}, {500_000, 1}, {500_000, 3}} {
		simulate(t, 0, func(t *testing.T, w world) {
			listener := w.listen("member")
			link := &slowLink{Sender: listener, perByte: 8 * time.Second / time.Duration(c.bitsPerSecond)}
			e := NewExchange(t.Context(), Config{Group: "shop"}, senderHost{sender: link})
			e.responders[Group].report = numbered(entries)
			receiveBodies(listener, func(from string, body []byte) { assert.NoError(t, e.Receive(from, body)) })

			var askers sync.WaitGroup
			for range c.askers {
				askers.Go(func() {
					if report, err := w.ask("shop"); assert.NoError(t, err) {
						assert.Equal(t, entries, len(report.Entries))
					}
				})
			}
			askers.Wait()
			link.mu.Lock()
			defer link.mu.Unlock()
			t.Logf("%+v: %v, %d bytes", c, link.longestQueue, link.bytes)
			assert.Less(t, link.longestQueue, patience/8, "%+v", c)
			assert.Less(t, link.bytes, c.askers*entries*1200, "%+v", c)
		})
	}
}
