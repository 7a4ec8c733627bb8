package transport

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

// A starved process polls its connections to other members.
//
// When data arrives for a goroutine that waits for a socket, Go queues it behind every other that is ready to run. With
// 50 busy goroutines that takes a second, and a renewal must be read two or three times on its way. A goroutine that is
// woken by a timer, or by the goroutine that is running, usually runs next, and at worst when the goroutines that
// are already on its processor have run. So while the queue is long, the readers do not wait for their sockets. A timer
// wakes the first, which reads what there is and wakes the second, and so on for one round.
const (
	starvedAfter = 100 * time.Millisecond // of waiting for a processor
	pollInterval = starvedAfter / 2       // between rounds
)

// maybeWatchScheduler starts watchScheduler, unless it runs already. The caller has waited for a processor since the
// given time.
func (t *TCP) maybeWatchScheduler(since time.Time) {
	if t.watchingScheduler.CompareAndSwap(false, true) {
		t.goroutines.Go(func() {
			defer t.watchingScheduler.Store(false)
			t.watchScheduler(since, runtime.Gosched)
		})
	}
}

// watchScheduler queues for a processor by calling yield, again and again until a wait is short. The transport polls
// from the moment that the first wait becomes long.
func (t *TCP) watchScheduler(since time.Time, yield func()) {
	r, stoppedPolling := newRota(), make(chan struct{})
	timer := time.AfterFunc(starvedAfter-time.Since(since), func() {
		defer close(stoppedPolling)
		t.poll(r)
	})
	for {
		yield()
		if time.Since(since) < starvedAfter || t.ctx.Err() != nil {
			break
		}
		since = time.Now()
		r.beginRound() // so that the rounds go on, however late the timers are
	}
	close(r.ended)
	if !timer.Stop() {
		<-stoppedPolling
	}
}

// poll begins one round after another, until r has ended.
func (t *TCP) poll(r *rota) {
	for {
		t.enrolReaders(r)
		r.beginRound()
		select {
		case <-time.After(pollInterval): // a ticker that is late would fire again before the first reader had run
		case <-r.ended:
			return
		}
	}
}

// enrolReaders leaves out clients, because a round of a thousand would outlast its time slice.
func (t *TCP) enrolReaders(r *rota) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for c := range t.conns {
		if isDialable(c.peerKey) {
			c.socket.enrol(r)
		}
	}
}

// A rota is the readers that wait for a turn. A channel serves its receivers in order, so they take turns fairly.
type rota struct {
	turns     chan struct{}
	ended     chan struct{}
	waiting   atomic.Int32
	turnsLeft atomic.Int32 // in the latest round
}

func newRota() *rota { return &rota{turns: make(chan struct{}), ended: make(chan struct{})} }

// beginRound wakes the first reader. If the last round was held up, it also wakes all that this left out.
func (r *rota) beginRound() {
	for range r.turnsLeft.Swap(0) {
		r.wake()
	}
	r.turnsLeft.Store(r.waiting.Load())
	r.continueRound()
}

func (r *rota) continueRound() {
	if r.turnsLeft.Add(-1) >= 0 {
		r.wake()
	}
}

func (r *rota) wake() {
	select {
	case r.turns <- struct{}{}:
	default:
	}
}

// awaitTurn ends the turn that a reader was given at lastTurn, and waits for its next. It reports false if the polling has
// ended.
//
// A reader whose turn was long does not continue its round. It has probably queued for a mutex, and has just woken the
// next goroutine in that queue. Waking a reader as well would send that goroutine to the back of Go's queue.
func (r *rota) awaitTurn(lastTurn time.Time) bool {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	if time.Since(lastTurn) < pollInterval {
		r.continueRound()
	}
	select {
	case <-r.turns:
		return true
	case <-r.ended:
		return false
	}
}

// enrol has the socket's reader join r, even if it is waiting for the socket by now.
func (s *socket) enrol(r *rota) {
	if s.rota.Swap(r) != r {
		s.setNudged(true)
	}
}

// setNudged interrupts the reader as setInterrupted does, but only so that it looks at s.rota. It returns the former value.
func (s *socket) setNudged(nudged bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, s.nudged = s.nudged, nudged
	s.applyReadDeadline()
	return was
}

// readOrPoll waits for input: by polling if the socket is in a rota, and otherwise as any socket does.
func (s *socket) readOrPoll(p []byte) (int, error) {
	for {
		r := s.rota.Load()
		n, err := s.direct.read(p, r == nil)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && s.setNudged(false):
			continue // it was only a nudge
		case n > 0 || err != nil:
			return n, err
		case r.awaitTurn(s.lastTurn):
			s.lastTurn = time.Now()
		default:
			s.rota.CompareAndSwap(r, nil)
		}
	}
}
