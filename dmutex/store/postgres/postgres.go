package postgres

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// Config says where the records are. The zero value works. Names are taken as they are, letter case included, and need
// no quotes.
type Config struct {
	Table  string // "dmutex_records" by default
	Schema string // by default, the connection's search path decides
}

// A Store is a [store.Store] in PostgreSQL. Any number of nodes and groups may share one.
type Store struct {
	connections *connections
	statements  statements
}

var _ store.Store = (*Store)(nil)

var errStandby = errors.New("the server is a standby, whose rows may be stale: connect to the primary")

// New returns a Store over db, which stays the caller's to close. It creates the table if it is missing, and checks
// that the role may read and write it.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("postgres: the database is nil: pass the result of sql.Open")
	}
	table, err := cfg.quotedTable()
	if err != nil {
		return nil, err
	}
	s := &Store{connections: newConnections(db), statements: statementsOn(table)}
	if err := s.connections.use(ctx, s.prepare); err != nil {
		_ = s.Close() // err says more
		return nil, fmt.Errorf("postgres: prepare table %s: %w", table, err)
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, conn *sql.Conn) error {
	exists := func() (found bool) {
		return conn.QueryRowContext(ctx, tableExists, s.statements.table).Scan(&found) == nil && found
	}
	// Of several processes that create the table at once, all but one fail, even with IF NOT EXISTS.
	if !exists() {
		if _, err := conn.ExecContext(ctx, s.statements.createTable); err != nil && !exists() {
			return err
		}
	}
	if _, err := s.list(ctx, conn, ""); err != nil {
		return err
	}
	// EXPLAIN checks columns and permissions, and writes nothing.
	for _, w := range []write{{old: 0, value: []byte{}}, {old: 1, value: []byte{}}, {old: 1, value: nil}} {
		statement, args := s.statements.forWrite(w)
		if _, err := conn.ExecContext(ctx, "EXPLAIN "+statement, args...); err != nil {
			return err
		}
	}
	return nil
}

// Close gives the store's connection back to the pool, and later calls fail. Close the nodes that use the store first.
// It is safe to repeat.
func (s *Store) Close() error { return s.connections.close() }

// List implements [store.Store].
func (s *Store) List(ctx context.Context, group string) ([]store.Record, error) {
	var records []store.Record
	err := s.connections.use(ctx, func(ctx context.Context, conn *sql.Conn) (err error) {
		records, err = s.list(ctx, conn, group)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("postgres: list group %q in %s: %w", group, s.statements.table, err)
	}
	return records, nil
}

func (s *Store) list(ctx context.Context, conn *sql.Conn, group string) ([]store.Record, error) {
	rows, err := conn.QueryContext(ctx, s.statements.list, []byte(group))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []store.Record
	for rows.Next() {
		var record store.Record
		if err := rows.Scan(&record.Key, &record.Version, &record.Value); err != nil {
			return nil, err
		}
		if record.Version == 0 {
			return nil, errStandby
		}
		records = append(records, record)
	}
	return records, rows.Err()
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	// The statement may outlive this call, and with it the caller's claim on value.
	statement, args := s.statements.forWrite(write{group, key, old, bytes.Clone(value)})
	var version int64
	var conflict bool
	err := s.connections.use(ctx, func(ctx context.Context, conn *sql.Conn) error {
		err := conn.QueryRowContext(ctx, statement, args...).Scan(&version, new(sql.NullString))
		if conflict = errors.Is(err, sql.ErrNoRows); conflict {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("postgres: write %q of group %q in %s: %w", key, group, s.statements.table, err)
	case conflict:
		return 0, store.ErrConflict
	}
	return version, nil
}
