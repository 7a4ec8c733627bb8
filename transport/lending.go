package transport

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A Lender is a [Transport] that lets a goroutine read for itself the message that it waits for. [TCP] is one.
//
// When the transport's goroutine reads a grant and wakes the caller of Lock, Go wakes a second thread, which can take as
// long as the round trip did. So a node borrows the reading for a caller that takes one lock right after another.
type Lender interface {
	Transport

	// Borrow says that its caller is about to wait until the handler has set answered. It may run the handler on this
	// goroutine meanwhile. It returns within about a millisecond, whether or not answered is set, unless the process is
	// short of processor time.
	//
	// It also says that the next Borrow will probably follow the answer at once, so the transport may leave messages
	// unread for up to a millisecond.
	Borrow(answered *atomic.Bool)

	// Recall has the transport read all messages itself again. It never blocks.
	Recall()
}

var _ Lender = (*TCP)(nil)

// loanPeriod is how long a connection's reader stands aside. Go's timers are no finer than this in an idle process.
const loanPeriod = time.Millisecond

// lending lends the connection that brought a borrower's last answer, as the next is likely to come the same way.
type lending struct {
	period  time.Duration               // loanPeriod, except in tests
	awaited atomic.Pointer[atomic.Bool] // the argument of the latest Borrow, until it is answered; written under mu
	loan    atomic.Pointer[loan]        // nil unless a reader stands aside; written under mu
	mu      sync.Mutex
}

// A loan lasts while one connection's reader stands aside.
type loan struct {
	conn     *conn
	turn     chan struct{} // holds a value while nobody reads conn
	recalled chan struct{} // gets a value to end the loan early
}

func (l *loan) recall() {
	select {
	case l.recalled <- struct{}{}:
	default:
	}
}

// Borrow implements [Lender].
func (t *TCP) Borrow(answered *atomic.Bool) {
	t.lending.mu.Lock()
	t.lending.awaited.Store(answered)
	l := t.lending.loan.Load()
	t.lending.mu.Unlock()
	if l == nil {
		return
	}
	select {
	case <-l.turn:
	default:
		return // the loan is ending
	}
	defer func() { l.turn <- struct{}{} }()

	for !answered.Load() {
		// A borrower may be interrupted, so it takes nothing from the stream until it can take a whole frame.
		buffered, err := l.conn.frames.awaitWholeFrame()
		if buffered {
			err = t.receiveMessage(l.conn)
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			l.conn.socket.abort(err)
		}
		if err != nil || !buffered {
			l.recall()
			return
		}
	}
}

// Recall implements [Lender].
func (t *TCP) Recall() {
	if t.lending.awaited.Load() == nil && t.lending.loan.Load() == nil {
		return
	}
	t.lending.mu.Lock()
	defer t.lending.mu.Unlock()
	t.lending.awaited.Store(nil)
	if l := t.lending.loan.Load(); l != nil {
		l.recall()
	}
}

// maybeStandAside is called by the reader of c after each message. If that message answered a borrower, it lends c, and
// returns when it has c back.
func (s *lending) maybeStandAside(c *conn) {
	if answered := s.awaited.Load(); answered == nil || !answered.Load() {
		return
	}
	l := s.begin(c)
	if l == nil {
		return
	}
	timer := time.NewTimer(s.period)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-l.recalled:
	}
	c.socket.setInterrupted(true)
	<-l.turn
	c.socket.setInterrupted(false)
	s.loan.Store(nil)
}

// begin returns a loan of c, or nil if its reader should go on reading.
func (s *lending) begin(c *conn) *loan {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answered := s.awaited.Load(); answered == nil || !answered.Load() {
		return nil
	}
	s.awaited.Store(nil)
	if other := s.loan.Load(); other != nil {
		other.recall() // the borrower waits at the wrong connection
		return nil
	}
	if c.frames.stream.Buffered() > 0 {
		return nil
	}
	l := &loan{conn: c, turn: make(chan struct{}, 1), recalled: make(chan struct{}, 1)}
	l.turn <- struct{}{}
	s.loan.Store(l)
	return l
}
