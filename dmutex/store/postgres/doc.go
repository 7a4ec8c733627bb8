// Package postgres keeps a group's membership in a PostgreSQL table, through database/sql and the driver that the
// program already has.
//
//	records, err := postgres.New(ctx, db, postgres.Config{})
//	if err != nil {
//		return err
//	}
//	defer records.Close()
//	node, err := dmutex.Join(ctx, dmutex.Config{Group: "billing", Transport: tcp, Store: records})
//
// [New] creates the table if it is missing. Where the program's role may not, create it beforehand:
//
//	CREATE TABLE dmutex_records (
//		group_name bytea, key bytea, version bigint NOT NULL, value bytea NOT NULL,
//		PRIMARY KEY (group_name, key));
//	GRANT SELECT, INSERT, UPDATE, DELETE ON dmutex_records TO app;
//
// # Which table
//
// All members of a group must use one table. Without Config.Schema the search path finds it, and the default path starts
// with the schema that is named after the role. So New fails if the path could lead another role
// to another table of the same name. A search path that the connection string sets is taken as meant.
//
// # What it relies on
//
//   - A write is one message and one transaction, so a client that stops leaves no row locked. A listing reads one
//     snapshot, which includes all that committed before it started.
//   - Of two statements that would change one version of a row, the second waits and then finds no row to change.
//     No write is resent if it may have been applied. After a lost connection it may still commit.
//   - A record's version starts at a random 61-bit offset and rises with each write. So a row that is deleted and
//     created again does not repeat a version.
//   - An acknowledged write survives a crash, and a failover to a synchronous standby. Each transaction sets
//     synchronous_commit to on for itself.
//   - A commit that is interrupted while it waits for the standby is visible, and yet a failover undoes it. So with a
//     synchronous standby a listing also writes, and returns only when the standby has all that it read.
//   - A standby may lag, so the store refuses to read from one.
//   - No setting or prepared statement outlives its transaction, so PgBouncer works in transaction mode. For that, a
//     listing takes five round trips. A write takes one.
//
// # Connections
//
// The store keeps one connection of the pool to itself until [Store.Close], so that a busy pool cannot starve the
// renewals: count it in SetMaxOpenConns. A call that finds that one in use for 50 ms borrows another, up to 16 in all.
// Those go back to the pool after half a second without a call, or at once if the pool is exhausted.
// After a failure the store must queue for a new connection like anyone else, so if the pool can stay exhausted for
// seconds, give the store a *sql.DB of its own. A write that gets no answer keeps its connection for 30 s.
//
// lib/pq cannot abandon a connection attempt or a statement that the server never answers. When 16 of those hang, the
// store goes on trying beside them, ever more slowly. They still count against SetMaxOpenConns, so with lib/pq put
// connect_timeout in the connection string.
//
// # Unsafe deployments
//
// A write that was acknowledged must never vanish. So these are unsafe while members run: failover to an asynchronous
// replica, a failover that leaves the old primary reachable, pg_cancel_backend on a commit that waits for the standby
// (the server then reports success), restoring a backup, fsync=off, an unlogged table, multi-primary replication, and a
// proxy that caches reads.
package postgres
