package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// These say how long a statement may run on after its caller has given up, before it is cancelled.
const (
	// Cancelling a statement costs its connection, and a busy pool may not give another.
	readGrace = 250 * time.Millisecond

	// Cancelling a commit that waits for a standby makes its row visible without a copy. Our listings guard against
	// that, but those of earlier releases do not, so a write is cancelled only once the usual leases have run out.
	// It must be cancelled in the end, or a connection to a server that has vanished would stay in the pool.
	commitGrace = 30 * time.Second
)

// Config says where the records are. The zero value works. Names are taken as they are, letter case included, and need
// no quotes.
type Config struct {
	// Table is "dmutex_records" by default.
	Table string

	// Schema is by default left to the connection's search path. Set it if members connect as different roles: [New]
	// fails when the search path could lead two roles to different tables.
	Schema string
}

// A Store is a [store.Store] in PostgreSQL. Any number of nodes and groups may share one.
type Store struct {
	connections *connections
	table       table
}

var _ store.Store = (*Store)(nil)

var errStandby = errors.New("the server is a standby, whose rows may be stale: connect to the primary")

// New returns a Store over db, which stays the caller's to close. It creates the table if it is missing, and checks
// that the role may read and write it.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("postgres: the database is nil: pass the result of sql.Open")
	}
	cfg, err := cfg.normalized()
	if err != nil {
		return nil, err
	}
	s, settings := &Store{connections: newConnections(db)}, transactionSettings(ctx)
	err = s.connections.use(ctx, readGrace, func(ctx context.Context, conn *sql.Conn) (err error) {
		s.table, err = setUp(ctx, conn, cfg, settings)
		return err
	})
	if err != nil {
		_ = s.Close() // err says more
		return nil, fmt.Errorf("postgres: prepare table %s: %w", cfg.table(), err)
	}
	return s, nil
}

// Close gives the store's connection back to the pool, and later calls fail. Close the nodes that use the store first.
// It is safe to repeat.
func (s *Store) Close() error { return s.connections.close() }

// List implements [store.Store].
func (s *Store) List(ctx context.Context, group string) ([]store.Record, error) {
	var records []store.Record
	settings := transactionSettings(ctx)
	err := s.connections.use(ctx, readGrace, func(ctx context.Context, conn *sql.Conn) error {
		tx, err := begin(ctx, conn, settings)
		if err != nil {
			return err
		}
		var hasStandby bool
		if records, hasStandby, err = readGroup(ctx, tx, s.table, group); err != nil {
			return err
		}
		if hasStandby {
			return tx.exec(ctx, s.table.awaitStandby()+"COMMIT")
		}
		return tx.exec(ctx, "COMMIT")
	})
	if err != nil {
		return nil, fmt.Errorf("postgres: list group %q in %s: %w", group, s.table, err)
	}
	return records, nil
}

func readGroup(ctx context.Context, tx transaction, t table, group string) (records []store.Record, hasStandby bool, err error) {
	err = tx.query(ctx, t.list(), []byte(group), func(rows *sql.Rows) error {
		var record store.Record
		if err := rows.Scan(&record.Key, &record.Version, &record.Value); err != nil {
			return err
		}
		switch record.Version {
		case serverIsStandby:
			return errStandby
		case serverHasStandby:
			hasStandby = true
		default:
			records = append(records, record)
		}
		return nil
	})
	return records, hasStandby, err
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	w := write{group: group, key: key, old: old, next: nextVersion(old, value), value: value}
	// One message is one transaction, so a client that stops half-way leaves no row locked.
	statements := transactionSettings(ctx) + s.table.swap(w)
	var written int64
	err := s.connections.use(ctx, commitGrace, func(ctx context.Context, conn *sql.Conn) error {
		result, err := conn.ExecContext(ctx, statements)
		if err == nil {
			written, err = result.RowsAffected() // by the last statement
		}
		return err
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("postgres: write %q of group %q in %s: %w", key, group, s.table, err)
	case written == 0:
		return 0, store.ErrConflict
	}
	return w.next, nil
}

// nextVersion chooses the version that a write gives its record, since an Exec cannot return one. A new record starts
// at random, so that a row which is deleted and created again does not repeat a version. The range lies above the
// transaction IDs that earlier releases use as versions, and leaves room to count up.
func nextVersion(old int64, value []byte) int64 {
	switch {
	case value == nil:
		return 0
	case old == 0:
		return 1<<61 + rand.Int64N(1<<61)
	}
	return old + 1
}
