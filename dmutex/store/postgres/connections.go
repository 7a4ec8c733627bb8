package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	maxConnections = 16

	// patience is how long a call waits for the pinned connection before it asks the pool as well.
	patience = 50 * time.Millisecond

	// grace is how long a statement may run on when its caller has gone. Cancelling one costs its connection, and a
	// busy pool may not give another.
	grace = 250 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// connections lends out connections of a pool, and keeps one back between calls.
type connections struct {
	db     *sql.DB
	pinned chan *sql.Conn // holds the idle one
	taken  chan struct{}  // an item for each that is out of the pool or asked of it, the idle one included

	mu     sync.Mutex
	closed bool // and then pinned stays empty
}

func newConnections(db *sql.DB) *connections {
	return &connections{db: db, pinned: make(chan *sql.Conn, 1), taken: make(chan struct{}, maxConnections)}
}

// use runs f on a connection. It returns when ctx ends even if the driver does not, so after an error f may still run.
func (c *connections) use(ctx context.Context, f func(context.Context, *sql.Conn) error) error {
	conn, err := c.acquire(ctx)
	if err != nil {
		return err
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() {
		defer cancel()
		err := f(lingering, conn)
		for isSerializationFailure(err) && ctx.Err() == nil {
			err = f(lingering, conn)
		}
		if err == nil {
			c.release(conn)
		} else {
			c.discard(conn)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		time.AfterFunc(grace, cancel)
		return fmt.Errorf("no answer from the server: %w", ctx.Err())
	}
}

// isSerializationFailure recognizes a statement that was rolled back for meeting another, as happens where the default
// isolation level is above read committed.
func isSerializationFailure(err error) bool {
	var coded interface{ SQLState() string }
	return errors.As(err, &coded) && coded.SQLState() == "40001"
}

// acquire takes the first connection to come free, and sends for another if that takes long.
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
	wait := patience
	if len(c.taken) == 0 {
		wait = 0 // there is none to wait for
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	var room chan<- struct{} // c.taken, while this call wants to borrow
	borrowed := make(chan error, 1)
	for {
		select {
		case conn := <-c.pinned:
			return conn, nil
		case <-timer.C:
			room = c.taken
		case room <- struct{}{}:
			room = nil
			go func() { borrowed <- c.borrow(borrowing) }()
		case err := <-borrowed:
			if err != nil {
				return nil, withDeadline(ctx, err)
			}
			timer.Reset(patience) // a call that had waited longer may have got it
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

// borrow takes a connection from the pool, for whichever call has waited longest. The caller has added to c.taken.
func (c *connections) borrow(ctx context.Context) error {
	conn, err := c.db.Conn(ctx)
	if err != nil {
		<-c.taken
		return err
	}
	if !c.release(conn) {
		return errClosed
	}
	return nil
}

// release hands conn to a waiting call, or pins it, or returns it to the pool. It reports whether c is still open.
func (c *connections) release(conn *sql.Conn) (open bool) {
	c.mu.Lock()
	open = !c.closed
	kept := false
	if open {
		select {
		case c.pinned <- conn:
			kept = true
		default:
		}
	}
	c.mu.Unlock()
	if !kept {
		_ = conn.Close() // fails only if it is closed already
		<-c.taken
	}
	return open
}

// discard closes a connection for good. One that works may still lead to a server that is no longer the primary.
func (c *connections) discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	<-c.taken
}

func (c *connections) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	select {
	case conn := <-c.pinned:
		<-c.taken
		return conn.Close()
	default:
		return nil
	}
}
