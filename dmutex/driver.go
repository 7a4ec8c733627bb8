package dmutex

import (
	"context"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// The driver runs the passive member in real time. It has no goroutine of its own: whichever one brings an event, be
// it a caller's, the transport's or a timer's, takes the lock, steps the member, and sends what came out.
type driver struct {
	steppedAt time.Duration // when the lock was last taken
	timer     *time.Timer
	timerAt   time.Duration

	outbox, spare outbox
	sending       bool // some goroutine is sending, and will look at the outbox again
	batch         batch

	spareWakers []chan struct{}
	spareHolds  []*Hold

	watches []*watch
	losses  []loss // to report once the event is over
}

const (
	// A caller sends what others have queued meanwhile this many times, and then leaves it to the timer.
	maxSendRounds = 4

	// A busy node's deadline keeps slipping a little, and its timer is left to fire early. An idle node's jumps.
	timerSlack = 20 * time.Millisecond
)

func (n *Node) now() member.Time {
	now := time.Now()
	return member.Time{Mono: now.Sub(n.origin), Wall: time.Duration(now.UnixNano())}
}

// lock begins an event. It reads the clock last, so that no wait for the lock makes a lease look longer.
func (n *Node) lock() member.Time {
	n.mu.Lock()
	now := n.now()
	n.steppedAt = now.Mono
	return now
}

// unlock ends an event.
func (n *Node) unlock() {
	if n.losses != nil {
		go n.reportLosses(n.losses)
		n.losses = nil
	}
	n.send()
	n.setTimer()
	if len(n.watches) > 0 {
		n.watches = slices.DeleteFunc(n.watches, (*watch).fire)
	}
	n.mu.Unlock()
}

// send sends what is ready unless another goroutine is at it, and reports whether it did.
func (n *Node) send() (sent bool) {
	for round := 0; !n.sending && n.collect() && round < maxSendRounds; round++ {
		n.sendUnlocked()
		sent = true
	}
	return sent
}

// collect moves lock messages to the outbox unless they should wait, and reports whether there is anything to send.
func (n *Node) collect() bool {
	if n.batch.ready(n.steppedAt, n.member.NeedsFlush()) {
		n.member.Flush()
	}
	return !n.outbox.empty()
}

// sendUnlocked gives up the lock while it sends, as a write to a socket takes far longer than any event.
func (n *Node) sendUnlocked() {
	n.outbox, n.spare = n.spare, n.outbox
	n.sending = true
	n.mu.Unlock()
	n.spare.drain(n.config.Transport)
	n.mu.Lock()
	n.sending = false
}

func (n *Node) setTimer() {
	deadline := n.member.Deadline()
	if !n.sending && !n.outbox.empty() {
		deadline = n.steppedAt
	}
	if deadline >= n.timerAt && deadline-n.timerAt < timerSlack || n.running.Err() != nil {
		return
	}
	if n.timerAt = deadline; n.timer == nil {
		n.timer = time.AfterFunc(deadline-n.steppedAt, n.tick)
	} else {
		n.timer.Reset(deadline - n.steppedAt)
	}
}

func (n *Node) tick() {
	now := n.lock()
	n.timerAt = member.Never
	n.member.Tick(now)
	n.unlock()
}

func (n *Node) receive(from string, packet []byte) {
	status := n.member.Receive(n.lock(), from, packet)
	n.unlock()
	if status != nil {
		n.receiveStatus(from, status)
	}
}

// A watch waits for a condition on the node's state.
type watch struct {
	condition func() bool
	met       chan struct{}
}

func (w *watch) fire() bool {
	met := w.condition()
	if met {
		close(w.met)
	}
	return met
}

// await waits until condition, which runs under the lock, holds after some event, and reports whether it did so before
// ctx ended.
func (n *Node) await(ctx context.Context, condition func() bool) bool {
	w := &watch{condition: condition, met: make(chan struct{})}
	n.lock()
	n.watches = append(n.watches, w)
	n.unlock()
	select {
	case <-w.met:
		return true
	case <-ctx.Done():
	}
	n.lock()
	defer n.unlock()
	waiting := len(n.watches)
	n.watches = slices.DeleteFunc(n.watches, func(other *watch) bool { return other == w })
	return len(n.watches) == waiting
}
