package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// timedOutDialer fails as a socket does at its deadline.
type timedOutDialer struct{ driver.Connector }

func (timedOutDialer) Connect(context.Context) (driver.Conn, error) {
	return nil, os.ErrDeadlineExceeded
}

// unfired has a deadline, and a timer that has yet to fire.
type unfired struct {
	context.Context
	deadline time.Time
}

func (u unfired) Deadline() (time.Time, bool) { return u.deadline, true }

func TestDialThatEndsAtTheDeadlineNamesIt(t *testing.T) {
	db := sql.OpenDB(timedOutDialer{})
	defer db.Close()

	_, err := newConnections(db).acquire(unfired{t.Context(), time.Now()})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)

	_, err = newConnections(db).acquire(unfired{t.Context(), time.Now().Add(time.Hour)})
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
