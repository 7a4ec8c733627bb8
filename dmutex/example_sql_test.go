package dmutex_test

import (
	"context"
	"database/sql"
	"errors"
	"log"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A row refuses a holder whose successor has been there. It needs a column for that:
//
//	ALTER TABLE accounts ADD COLUMN token BIGINT NOT NULL DEFAULT 0
func ExampleToken_sql() {
	var node *dmutex.Node // from Join
	var db *sql.DB        // from sql.Open

	err := node.Do(context.Background(), "account/17", func(ctx context.Context, token dmutex.Token) error {
		return depositInFencedRow(ctx, db, token, "17", 10_000)
	})
	if err != nil {
		log.Print(err)
	}
}

var errStaleRow = errors.New("the row has seen a greater token, or does not exist")

func depositInFencedRow(ctx context.Context, db *sql.DB, token dmutex.Token, id string, amount int64) error {
	// The read leaves the token in the row, which shuts out every earlier holder.
	var balance int64
	err := db.QueryRowContext(ctx,
		`UPDATE accounts SET token = $1 WHERE id = $2 AND token <= $1 RETURNING balance`, token, id).Scan(&balance)
	if err == nil {
		// The write goes through only if no later holder has read since.
		err = db.QueryRowContext(ctx,
			`UPDATE accounts SET balance = $3 WHERE id = $2 AND token = $1 RETURNING balance`,
			token, id, balance+amount).Scan(&balance)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return errStaleRow
	}
	return err
}
