package driver

import (
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/transport"
)

// quickReturn is how soon after one wait for a lock the next must begin for a caller to read its own answers.
const quickReturn = 200 * time.Microsecond

// borrowing decides when a waiting caller reads from the transport itself. While the reading is lent and the caller is
// elsewhere, messages wait. So a caller borrows only if it has just come back quickly, and nobody else waits for a lock.
type borrowing struct {
	lender   transport.Lender // nil if the transport is none
	answered atomic.Bool      // the latest borrower's request has been answered

	// The rest is guarded by the driver's mutex.
	waiters     int
	lastWaitEnd time.Duration
}

// beginWait counts a waiting caller, and reports whether it should borrow. The caller has the mutex.
func (b *borrowing) beginWait(now time.Duration) (borrow bool) {
	b.waiters++
	borrow = b.waiters == 1 && now-b.lastWaitEnd < quickReturn
	if borrow {
		b.answered.Store(false)
	}
	return borrow
}

// read acts on what beginWait has decided. The caller must not have the mutex.
func (b *borrowing) read(borrow bool) {
	if borrow && b.lender != nil {
		b.lender.Borrow(&b.answered)
	} else {
		b.recall()
	}
}

// recall ends any loan. A caller whose lock was cached does so too: it would never read that another member wants the lock.
// The caller must not have the mutex.
func (b *borrowing) recall() {
	if b.lender != nil {
		b.lender.Recall()
	}
}

// endWait undoes beginWait. The caller has the mutex.
func (b *borrowing) endWait(now time.Duration) {
	b.waiters--
	b.lastWaitEnd = now
}
