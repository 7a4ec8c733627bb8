package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// timedOutDialer fails as a socket does at its deadline.
type timedOutDialer struct{ driver.Connector }

func (timedOutDialer) Connect(context.Context) (driver.Conn, error) {
	return nil, os.ErrDeadlineExceeded
}

// lateTimerContext has a deadline, and a timer that has yet to fire.
type lateTimerContext struct {
	context.Context
	deadline time.Time
}

func (c lateTimerContext) Deadline() (time.Time, bool) { return c.deadline, true }

func TestDialThatEndsAtTheDeadlineNamesIt(t *testing.T) {
	db := sql.OpenDB(timedOutDialer{})
	defer db.Close()

	_, err := newConnections(db).acquire(lateTimerContext{t.Context(), time.Now()})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)

	_, err = newConnections(db).acquire(lateTimerContext{t.Context(), time.Now().Add(time.Hour)})
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

// A hangingDriver ignores contexts, as lib/pq does when the server is silent. What starts during an outage hangs until
// the end of the test.
type hangingDriver struct {
	driver.Connector
	driver.Conn
	testOver <-chan struct{}
	outage   atomic.Bool
	hung     atomic.Int64
}

func (d *hangingDriver) hangInOutage() {
	if d.outage.Load() {
		d.hung.Add(1)
		<-d.testOver
	}
}

func (d *hangingDriver) Close() error { return nil }

type hangingConnector struct {
	*hangingDriver
	inConnect bool // or else only in statements
}

func (c hangingConnector) Connect(context.Context) (driver.Conn, error) {
	if c.inConnect {
		c.hangInOutage()
	}
	return c, nil
}

func TestHungOperationsGrowSlowlyAndDoNotOutlastTheOutage(t *testing.T) {
	for name, inConnect := range map[string]bool{"connection attempts": true, "statements": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &hangingDriver{testOver: t.Context().Done()}
				db := sql.OpenDB(hangingConnector{d, inConnect})
				defer db.Close()
				c := newConnections(db)
				defer func() { assert.NoError(t, c.close()) }()
				call := func() error {
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					return c.use(ctx, readGrace, func(context.Context, *sql.Conn) error {
						d.hangInOutage()
						return nil
					})
				}
				// outage returns how many operations it left hanging, and how long the store took to recover.
				outage := func(length time.Duration) (hung int64, recovery time.Duration) {
					d.outage.Store(true)
					for end := time.Now().Add(length); time.Now().Before(end); {
						require.ErrorIs(t, call(), context.DeadlineExceeded)
					}
					d.outage.Store(false)
					start := time.Now()
					for call() != nil {
						require.Less(t, time.Since(start), time.Hour, "the store stays dead")
					}
					return d.hung.Swap(0), time.Since(start)
				}

				hung, recovery := outage(time.Hour)
				assert.Less(t, hung, int64(300))
				assert.Less(t, recovery, 30*time.Second)

				hung, recovery = outage(time.Minute) // a success has reset the pace
				assert.Less(t, hung, int64(50))
				assert.Less(t, recovery, 4*time.Second)
			})
		})
	}
}

// A slowDriver takes long to log in, and counts the attempts.
type slowDriver struct {
	driver.Connector
	driver.Conn
	logins atomic.Int64
}

func (d *slowDriver) Close() error { return nil }

func (d *slowDriver) Connect(ctx context.Context) (driver.Conn, error) {
	d.logins.Add(1)
	select {
	case <-time.After(200 * time.Millisecond):
		return d, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestABusyStoreLogsInOnceForEachConnectionAndGivesThemBackAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := new(slowDriver)
		db := sql.OpenDB(d)
		defer db.Close()
		c := newConnections(db)
		defer func() { assert.NoError(t, c.close()) }()
		for range 20 {
			var calls sync.WaitGroup
			for range 4 * maxConnections {
				calls.Go(func() {
					assert.NoError(t, c.use(t.Context(), readGrace, func(context.Context, *sql.Conn) error {
						time.Sleep(2 * time.Millisecond)
						return nil
					}))
				})
			}
			calls.Wait()
			time.Sleep(spareTime / 2)
		}
		assert.LessOrEqual(t, d.logins.Load(), int64(maxConnections))
		time.Sleep(2 * borrowGrace)
		assert.Equal(t, 1, db.Stats().InUse)
	})
}
