package postgres

import (
	"cmp"
	"context"
	"database/sql"
)

// A transaction is a transaction block, within which a pooler keeps to one session. There is no rollback: after an
// error the connection is discarded, which ends the transaction and all that it has prepared.
//
// It is not a sql.Tx, so that BEGIN and COMMIT can share a round trip with other statements.
type transaction struct{ conn *sql.Conn }

func begin(ctx context.Context, conn *sql.Conn, settings string) (transaction, error) {
	tx := transaction{conn}
	return tx, tx.exec(ctx, "BEGIN; "+settings)
}

func (tx transaction) exec(ctx context.Context, statements string) error {
	_, err := tx.conn.ExecContext(ctx, statements)
	return err
}

// query calls scan for each row. It prepares the statement and closes it again, as pgx would otherwise cache it, and
// later expect it in a session that does not have it.
func (tx transaction) query(ctx context.Context, query string, arg any, scan func(*sql.Rows) error) (err error) {
	statement, err := tx.conn.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, statement.Close()) }()
	rows, err := statement.QueryContext(ctx, arg)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = scan(rows)
	}
	return cmp.Or(err, rows.Err(), rows.Close())
}
