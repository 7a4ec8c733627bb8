package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"
)

// The SQL in this file must work through a pooler that gives each transaction another session, with any driver's
// defaults. Outside a transaction block that leaves one safe form: Exec without arguments, which drivers send as a
// single message. With arguments, lib/pq parses and runs a statement in two steps, between which the session may
// change, and pgx prepares it under a name that the next session does not know.

// transactionSettings starts every transaction, so that none depends on the defaults of the role or the server.
//
// The time limits free what a client that has gone would otherwise keep. Neither can interrupt a commit.
func transactionSettings(ctx context.Context) string {
	limit := commitGrace
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, max(time.Until(deadline), 0)+readGrace)
	}
	return fmt.Sprintf(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;
		SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d;`,
		limit.Milliseconds(), commitGrace.Milliseconds())
}

// byteaLiteral has only hexadecimal digits between its quotes, whatever the data and the server's settings.
func byteaLiteral[T string | []byte](data T) string {
	return fmt.Sprintf("decode('%x', 'hex')", data)
}

// A table is a quoted name, and its methods return SQL. Groups and keys are bytea, as text cannot hold every Go string.
type table string

func (t table) create() string {
	return `CREATE TABLE IF NOT EXISTS ` + string(t) + ` (
		group_name bytea, key bytea, version bigint NOT NULL, value bytea NOT NULL, PRIMARY KEY (group_name, key))`
}

// A row with one of these versions is no record, and tells about the server. Every listing asks anew, because a proxy may
// route each transaction to another server.
const (
	serverIsStandby  = 0
	serverHasStandby = -1 // a synchronous one
)

// list takes the group as its argument.
func (t table) list() string {
	return fmt.Sprintf(`SELECT key, version, value FROM %s WHERE group_name = $1
		UNION ALL SELECT '', CASE WHEN pg_is_in_recovery() THEN %d ELSE %d END, ''
		WHERE pg_is_in_recovery() OR current_setting('synchronous_standby_names') <> ''`, t, serverIsStandby, serverHasStandby)
}

// awaitStandby makes the commit of its transaction wait until the synchronous standby has everything that the
// transaction has read. The server waits only for a transaction that wrote, so this adds a row and deletes it again.
//
// A row can be visible and not replicated: the wait of its own commit ends early if anyone cancels it, or if the
// primary restarts. A member that acted on such a row would act on something that a failover undoes.
func (t table) awaitStandby() string {
	return fmt.Sprintf(`INSERT INTO %[1]s (group_name, key, version, value) VALUES ('', %[2]s, 1, '');
		DELETE FROM %[1]s WHERE group_name = '' AND key = %[2]s;`, t, byteaLiteral(rand.Text()))
}

// A write is the arguments of a Swap, and the version that it gives the record.
type write struct {
	group, key string
	old, next  int64
	value      []byte
}

// swap affects one row if it writes, and none on a conflict.
func (t table) swap(w write) string {
	group, key := byteaLiteral(w.group), byteaLiteral(w.key)
	unchanged := fmt.Sprintf("group_name = %s AND key = %s AND version = %d", group, key, w.old)
	switch {
	case w.value == nil:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t, unchanged)
	case w.old == 0:
		return fmt.Sprintf(`INSERT INTO %s (group_name, key, version, value) VALUES (%s, %s, %d, %s)
			ON CONFLICT (group_name, key) DO NOTHING`, t, group, key, w.next, byteaLiteral(w.value))
	}
	return fmt.Sprintf("UPDATE %s SET version = %d, value = %s WHERE %s", t, w.next, byteaLiteral(w.value), unchanged)
}
