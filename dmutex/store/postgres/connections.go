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

var errClosed = errors.New("the store is closed")

// connections lends out connections of a pool, and keeps one back between calls.
type connections struct {
	db     *sql.DB
	pinned chan *sql.Conn // holds the connection that is kept back, while no call uses it
	slots  slots

	mu     sync.Mutex
	closed bool // once it is set, pinned stays empty
}

func newConnections(db *sql.DB) *connections {
	return &connections{db: db, pinned: make(chan *sql.Conn, 1)}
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

	borrowing, cancel := context.WithCancel(ctx)
	defer cancel()
	wait := borrowDelay
	if c.slots.allFree() {
		wait = 0 // there is no connection to wait for
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	borrowed := make(chan error, 1)
	for {
		select {
		case conn := <-c.pinned:
			return conn, nil
		case <-timer.C:
			if c.slots.take() {
				go func() { borrowed <- c.borrow(borrowing) }()
			} else {
				timer.Reset(borrowDelay)
			}
		case err := <-borrowed:
			if err != nil {
				return nil, withDeadline(ctx, err)
			}
			timer.Reset(borrowDelay) // a call that has waited longer may get the new connection
		case <-ctx.Done():
			return nil, fmt.Errorf("no connection: the server is unreachable or the pool is exhausted: %w", ctx.Err())
		}
	}
}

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

// release hands conn to a waiting call, or pins it, or returns it to the pool, as it always does with a connection that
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

func (c *connections) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	select {
	case conn := <-c.pinned:
		c.slots.free()
		return conn.Close()
	default:
		return nil
	}
}
