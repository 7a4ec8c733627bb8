package transport

import (
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// starve makes the member's wait for a processor last until the returned function is called.
func (m *member) starve(t *testing.T) (endStarvation func()) {
	over := make(chan struct{})
	var watch sync.WaitGroup
	watch.Go(func() { m.watchScheduler(time.Now().Add(-starvedAfter), func() { <-over }) })
	endStarvation = sync.OnceFunc(func() {
		close(over)
		watch.Wait()
	})
	t.Cleanup(endStarvation)
	return endStarvation
}

func (m *member) rotaOf(peer *member) *rota { return m.route(peer.Addr()).socket.rota.Load() }

// awaitPolling waits until the readers of all those peers wait for a turn, and no others do.
func (m *member) awaitPolling(t *testing.T, peers ...*member) {
	t.Helper()
	require.Eventually(t, func() bool {
		r := m.rotaOf(peers[0])
		return r != nil && int(r.waiting.Load()) == len(peers)
	}, patience, time.Millisecond)
}

func TestAStarvedMemberPollsOtherMembersUntilItRecovers(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		m, early, late, client := newMember(t, cfg), newMember(t, cfg), newMember(t, cfg), newClient(t, cfg)
		early.reaches(t, m)
		client.reaches(t, m)
		endStarvation := m.starve(t)
		m.awaitPolling(t, early) // whose reader was waiting for its socket, and has been sent nothing since
		late.reaches(t, m)
		m.awaitPolling(t, early, late)
		assert.Nil(t, m.rotaOf(client))

		for _, peer := range []*member{early, late, client} {
			msgs := []string{"first", strings.Repeat("x", MaxMessage), "last"}
			for _, msg := range msgs {
				peer.Send(m.Addr(), []byte(msg))
			}
			for _, msg := range msgs {
				require.Equal(t, delivery{peer.Addr(), msg}, m.next(t))
			}
		}

		endStarvation()
		require.Eventually(t, func() bool { return m.rotaOf(early) == nil && m.rotaOf(late) == nil }, patience, time.Millisecond)
		early.reaches(t, m)
	})
}

func TestAFrameSurvivesTheBeginningAndTheEndOfPolling(t *testing.T) {
	m := newMember(t, TCPConfig{})
	raw := rawPeer(t, m, "127.0.0.1:1")
	m.awaitConns(t, 1)
	c := m.route("127.0.0.1:1")
	write := func(bytes string) {
		_, err := raw.Write([]byte(bytes))
		require.NoError(t, err)
	}

	write("\xc4\x09one")
	m.await(t, c.liveness.receiving.Load)
	endStarvation := m.starve(t)
	m.await(t, func() bool { r := c.socket.rota.Load(); return r != nil && r.waiting.Load() == 1 })
	write("two")
	endStarvation()
	m.await(t, func() bool { return c.socket.rota.Load() == nil })
	write("six")
	assert.Equal(t, "onetwosix", m.next(t).msg)
}

func TestNoByteIsLostAsPollingBeginsAndEnds(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		m, peer := newMember(t, cfg), newMember(t, cfg)
		peer.reaches(t, m)
		first := m.route(peer.Addr())
		message := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", i*1000)) }
		for i := range 100 {
			peer.Send(m.Addr(), []byte(message(i)))
			r := newRota()
			m.enrolReaders(r)
			peer.Send(m.Addr(), []byte(message(i+1)))
			close(r.ended)
			require.Equal(t, message(i), m.next(t).msg)
			require.Equal(t, message(i+1), m.next(t).msg)
		}
		assert.Same(t, first, m.route(peer.Addr()))
	})
}

// With one processor, this many goroutines make each of the others wait for at least a fifth of a second.
func TestBusyGoroutinesBeginPolling(t *testing.T) {
	const busy = 20
	m, peer := newMember(t, TCPConfig{}).inRealTime(time.Second), newMember(t, TCPConfig{}).inRealTime(time.Second)
	peer.reaches(t, m)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var (
		stop     atomic.Bool
		spinners sync.WaitGroup
	)
	socket := m.route(peer.Addr()).socket
	giveUp := time.AfterFunc(patience, func() { stop.Store(true) })
	for range busy {
		spinners.Go(func() {
			for !stop.Load() {
				if socket.rota.Load() != nil {
					stop.Store(true)
				}
			}
		})
	}
	spinners.Wait()
	require.True(t, giveUp.Stop(), "the member never polled")
	m.await(t, func() bool { return socket.rota.Load() == nil })
	peer.reaches(t, m)
}

func TestAPollingMemberHearsOfAReset(t *testing.T) {
	m, peer := newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	resets := m.resets()
	peer.reaches(t, m)
	m.starve(t)
	m.awaitPolling(t, peer)
	require.NoError(t, peer.Close())
	assert.Equal(t, peer.Addr(), <-resets)
}

func TestABorrowerPollsToo(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		b, peer := newBorrower(t, cfg, time.Hour), newMember(t, cfg)
		b.getLoan(t, b.answerFrom(peer))
		b.starve(t)
		var borrowing sync.WaitGroup
		borrowing.Go(b.borrow)
		b.awaitPolling(t, peer)
		b.answerFrom(peer)()
		borrowing.Wait()
		assert.Equal(t, "answer", b.next(t).msg)

		borrowing.Go(b.borrow) // no answer comes
		b.awaitPolling(t, peer)
		b.Recall()
		borrowing.Wait()
		peer.reaches(t, b.member)
		assert.EqualValues(t, 1, b.ownReads.Load())
	})
}

func isOpen(r *rota) bool {
	if r == nil {
		return false
	}
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

func TestPollingFollowsTheWaitsForAProcessor(t *testing.T) {
	for _, c := range []struct {
		name         string
		monitorLate  time.Duration
		waits        []time.Duration
		pollsAtEndOf []bool // each wait
	}{
		{"short", 0, []time.Duration{starvedAfter - 1}, []bool{false}},
		{"long", 0, []time.Duration{time.Second, time.Second, 1}, []bool{true, true, true}},
		{"after a late tick", time.Second, []time.Duration{1, 1}, []bool{true, true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSocket(new(net.TCPConn))
				tcp := &TCP{ctx: t.Context(), conns: map[*conn]bool{{socket: s}: true}}
				var polls []bool
				tcp.watchScheduler(time.Now().Add(-c.monitorLate), func() {
					time.Sleep(c.waits[len(polls)])
					polls = append(polls, isOpen(s.rota.Load()))
				})
				assert.Equal(t, c.pollsAtEndOf, polls)
				assert.False(t, isOpen(s.rota.Load()))
			})
		})
	}
}

func TestARoundGivesEachReaderOneTurnUnlessOneIsHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, turns := newRota(), make(chan string, 100)
		defer close(r.ended)
		var holdUp sync.Map
		for _, reader := range []string{"a", "b", "c"} {
			go func() {
				var lastTurn time.Time
				for r.awaitTurn(lastTurn) {
					lastTurn = time.Now()
					turns <- reader
					if _, held := holdUp.LoadAndDelete(reader); held {
						time.Sleep(pollInterval)
					}
				}
			}()
			synctest.Wait()
		}
		round := func() (order string) {
			r.beginRound()
			time.Sleep(2 * pollInterval)
			for len(turns) > 0 {
				order += <-turns
			}
			return order
		}
		assert.ElementsMatch(t, []rune("abc"), []rune(round()))
		assert.ElementsMatch(t, []rune("abc"), []rune(round()))

		for _, reader := range []string{"a", "b", "c"} {
			holdUp.Store(reader, true)
		}
		first := round()
		require.Len(t, first, 1)
		assert.Subset(t, []rune(first+round()), []rune("abc"), "the next round makes up for it")
	})
}
