package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"
)

// borrowDelay is how long a call waits for the pinned connection before it asks the pool as well.
const borrowDelay = 50 * time.Millisecond

// borrowGrace is how long the pool may go on opening a connection for a call that has got another meanwhile. Opening one
// costs the server a process and a login. If each were cancelled half-way, a busy store would never get more
// connections, and would keep the server busy with trying.
const borrowGrace = time.Second

// spareTime is how long a connection other than the pinned one waits for another call before it goes back to the pool.
// By default a pool closes all but two idle connections, so every lull in a busy store would cost a dozen logins.
const spareTime = 500 * time.Millisecond

var errClosed = errors.New("the store is closed")

// connections lends out connections of a pool, and keeps one back between calls.
type connections struct {
	db     *sql.DB
	pinned chan *sql.Conn // holds the connection that is kept back, while no call uses it
	slots  slots

	spare   chan *sql.Conn // on which the other idle connections are offered, each by a goroutine in offers
	offers  sync.WaitGroup
	closing chan struct{} // ends the offers

	mu     sync.Mutex
	closed bool // once it is set, pinned stays empty
}

func newConnections(db *sql.DB) *connections {
	return &connections{db: db, pinned: make(chan *sql.Conn, 1), spare: make(chan *sql.Conn), closing: make(chan struct{})}
}

// use runs f on a connection. It returns when ctx ends even if the driver does not, so after an error f may still run.
// The context of f ends grace later than ctx.
func (c *connections) use(ctx context.Context, grace time.Duration, f func(context.Context, *sql.Conn) error) error {
	conn, err := c.acquire(ctx)
	if err != nil {
		return err
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	finish := c.slots.track(ctx)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		// A cancelled commit reports success, and lib/pq has closed its connection all the same.
		err := cmp.Or(f(lingering, conn), lingering.Err())
		if err == nil {
			c.slots.noteSuccess()
			c.release(conn, finish())
		} else {
			// Close it for good. It may be inside a transaction, or lead to a server that is no longer the primary.
			_ = conn.Raw(func(any) error { return driver.ErrBadConn })
			if finish() {
				c.slots.free()
			}
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		timer := time.AfterFunc(grace, cancel)
		context.AfterFunc(lingering, func() { timer.Stop() })
		return fmt.Errorf("no answer from the server, or from its synchronous standby: %w", ctx.Err())
	}
}

// acquire takes the first connection to come free, and asks the pool for another if that takes long.
func (c *connections) acquire(ctx context.Context) (*sql.Conn, error) {
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed {
		return nil, errClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	select {
	case conn := <-c.pinned:
		return conn, nil // before any spare one, so that those run out when they are not needed
	default:
	}

	borrowing, cancel := context.WithCancel(detached{Context: context.WithoutCancel(ctx), call: ctx})
	isBorrowing, keepBorrowing := false, false
	defer func() {
		if keepBorrowing {
			time.AfterFunc(borrowGrace, cancel)
		} else {
			cancel()
		}
	}()
	timer := time.NewTimer(borrowDelay)
	defer timer.Stop()
	borrowed := make(chan error, 1)
	askPool := func() {
		if isBorrowing = c.slots.take(); isBorrowing {
			timer.Stop()
			go func() { borrowed <- c.borrow(borrowing) }()
		} else {
			timer.Reset(borrowDelay)
		}
	}
	if c.slots.allFree() {
		askPool() // there is no connection to wait for
	}
	for {
		select {
		case conn := <-c.pinned:
			keepBorrowing = isBorrowing
			return conn, nil
		case conn := <-c.spare:
			keepBorrowing = isBorrowing
			return conn, nil
		case <-timer.C:
			askPool()
		case err := <-borrowed:
			if isBorrowing = false; err != nil {
				return nil, withDeadline(ctx, err)
			}
			timer.Reset(borrowDelay) // a call that has waited longer may get the new connection
		case <-ctx.Done():
			return nil, fmt.Errorf("no connection: the server is unreachable or the pool is exhausted: %w", ctx.Err())
		}
	}
}

// A detached context does not end with its call, but tells the call's deadline to drivers that heed nothing else.
type detached struct {
	context.Context
	call context.Context
}

func (d detached) Deadline() (time.Time, bool) { return d.call.Deadline() }

// withDeadline adds to err that ctx's deadline has passed, if it has. A dial copies the deadline to its socket, which
// can time out before ctx does, with an error of its own.
func withDeadline(ctx context.Context, err error) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	}
	return err
}

// borrow takes a connection from the pool, for whichever call has waited longest. The caller has taken a slot.
func (c *connections) borrow(ctx context.Context) error {
	finish := c.slots.track(ctx)
	conn, err := c.db.Conn(ctx)
	hasSlot := finish()
	if err != nil {
		if hasSlot {
			c.slots.free()
		}
		return err
	}
	if !c.release(conn, hasSlot) {
		return errClosed
	}
	return nil
}

// release hands conn to a waiting call, or keeps it, or returns it to the pool, as it always does with a connection that
// has lost its slot. It reports whether c is still open.
func (c *connections) release(conn *sql.Conn, hasSlot bool) (open bool) {
	c.mu.Lock()
	open = !c.closed
	kept := false
	if open && hasSlot {
		select {
		case c.pinned <- conn:
			kept = true
		default:
			if kept = !c.poolIsExhausted(); kept {
				c.offers.Go(func() { c.offer(conn) })
			}
		}
	}
	c.mu.Unlock()
	if !kept {
		_ = conn.Close() // fails only if it is closed already
		if hasSlot {
			c.slots.free()
		}
	}
	return open
}

// poolIsExhausted reports whether the pool's other users may be waiting for a connection.
func (c *connections) poolIsExhausted() bool {
	stats := c.db.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// offer gives conn to a call that comes within spareTime, or else to the pool.
func (c *connections) offer(conn *sql.Conn) {
	select {
	case c.spare <- conn:
		return
	case <-time.After(spareTime):
	case <-c.closing:
	}
	_ = conn.Close() // fails only if it is closed already
	c.slots.free()
}

func (c *connections) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed = true
		close(c.closing)
	}
	c.offers.Wait()
	select {
	case conn := <-c.pinned:
		c.slots.free()
		return conn.Close()
	default:
		return nil
	}
}
