package transport

import (
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A borrower is a member whose handler takes any message that starts with "answer" for the one that it waits for.
type borrower struct {
	*member
	answered atomic.Bool
	ownReads atomic.Int64 // messages whose handler ran inside Borrow
}

func newBorrower(t *testing.T, cfg TCPConfig, loanPeriod time.Duration) *borrower {
	b := &borrower{member: listenAt(t, "127.0.0.1:0", cfg)}
	b.lending.period, b.mailbox = loanPeriod, make(mailbox, 1<<10)
	t.Cleanup(b.Recall)
	b.Receive(func(from string, msg []byte) {
		if strings.Contains(string(debug.Stack()), "(*TCP).Borrow") {
			b.ownReads.Add(1)
		}
		if strings.HasPrefix(string(msg), "answer") {
			b.answered.Store(true)
		}
		b.mailbox <- delivery{from, string(msg)}
	})
	return b
}

func (b *borrower) borrow() {
	b.answered.Store(false)
	b.Borrow(&b.answered)
}

// getLoan has the borrower wait once for an answer, which sendAnswer sends. The connection that brings it is then lent.
func (b *borrower) getLoan(t *testing.T, sendAnswer func()) {
	t.Helper()
	b.borrow()
	sendAnswer()
	require.Equal(t, "answer", b.next(t).msg)
	b.await(t, func() bool { return b.lending.loan.Load() != nil })
}

func (b *borrower) answerFrom(peer *member) func() {
	return func() { peer.Send(b.Addr(), []byte("answer")) }
}

func TestABorrowerReadsUpToItsAnswer(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		b, peer := newBorrower(t, cfg, time.Hour), newMember(t, cfg)
		b.getLoan(t, b.answerFrom(peer))
		for _, msg := range []string{"renewed", "answer", "later"} {
			peer.Send(b.Addr(), []byte(msg))
		}
		b.borrow()
		assert.EqualValues(t, 2, b.ownReads.Load())

		b.Recall()
		for _, msg := range []string{"renewed", "answer", "later"} {
			assert.Equal(t, delivery{peer.Addr(), msg}, b.next(t))
		}
		assert.EqualValues(t, 2, b.ownReads.Load())
	})
}

func TestABorrowerLeavesALargeMessageToTheReader(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		b, peer := newBorrower(t, cfg, time.Hour), newMember(t, cfg)
		b.getLoan(t, b.answerFrom(peer))
		large := strings.Repeat("x", MaxMessage)
		peer.Send(b.Addr(), []byte(large))
		b.borrow()
		assert.Equal(t, large, b.next(t).msg)
		assert.Zero(t, b.ownReads.Load())
	})
}

func TestALoanEndsByItselfWhetherTheBorrowerWaitsOrHasGone(t *testing.T) {
	plainAndSecret(t, func(t *testing.T, cfg TCPConfig) {
		b, peer := newBorrower(t, cfg, loanPeriod), newMember(t, cfg)
		for round := range 50 {
			b.borrow()
			b.answerFrom(peer)()
			require.Equal(t, "answer", b.next(t).msg)
			if round%2 == 0 {
				b.borrow() // no answer comes
			}
			peer.Send(b.Addr(), []byte("renewed"))
			require.Equal(t, "renewed", b.next(t).msg)
		}
	})
}

func TestAnInterruptedBorrowerLosesNoPartOfAFrame(t *testing.T) {
	b := newBorrower(t, TCPConfig{}, time.Hour)
	raw := rawPeer(t, b.member, "peer:1")
	write := func(bytes string) {
		_, err := raw.Write([]byte(bytes))
		require.NoError(t, err)
	}
	b.getLoan(t, func() { write("\xc4\x06answer") })
	write("\xc4\x07ren")
	defer time.AfterFunc(10*time.Millisecond, b.Recall).Stop()
	b.borrow()
	write("ewed")
	assert.Equal(t, "renewed", b.next(t).msg)
}

func TestAnAnswerOnAnotherConnectionFreesTheBorrower(t *testing.T) {
	b, first, second := newBorrower(t, TCPConfig{}, time.Hour), newMember(t, TCPConfig{}), newMember(t, TCPConfig{})
	b.getLoan(t, b.answerFrom(first))
	b.answered.Store(false)
	go func() {
		for b.lending.awaited.Load() == nil {
			time.Sleep(time.Millisecond)
		}
		b.answerFrom(second)()
	}()
	b.Borrow(&b.answered)
	assert.Equal(t, delivery{second.Addr(), "answer"}, b.next(t))
}

func TestAResetOfALentConnectionIsReported(t *testing.T) {
	b, peer := newBorrower(t, TCPConfig{}, time.Hour), newMember(t, TCPConfig{})
	resets := b.resets()
	b.getLoan(t, b.answerFrom(peer))
	peer.route(b.Addr()).socket.abort(assert.AnError)
	b.borrow()
	assert.Equal(t, peer.Addr(), <-resets)
}
