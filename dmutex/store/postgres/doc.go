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
// # What it relies on
//
//   - Every call is one statement in a transaction of its own, so a client that stops leaves no row locked. At every
//     isolation level a statement reads one snapshot, which includes all that committed before it started.
//   - Of two statements that would change one version of a row, the second waits and then finds no row to change.
//     No write is resent if it may have been applied. After a lost connection it may still commit.
//   - A record's version is the 64-bit ID of the transaction that wrote it, or one more than the last version if that
//     is greater. So a row that is deleted and created again does not repeat a version.
//   - An acknowledged write survives a crash. Where synchronous_commit is off, each write turns it on for itself.
//   - A standby may lag, so the store refuses to read from one.
//
// # Connections
//
// The store keeps one connection of the pool to itself until [Store.Close], so that a busy pool cannot starve the
// renewals: count it in SetMaxOpenConns. A call that finds that one in use for 50 ms borrows another, up to 16 in all.
// After a failure the store must queue for a new connection like anyone else, so if the pool can stay exhausted for
// seconds, give the store a *sql.DB of its own.
//
// # Unsafe deployments
//
// A write that was acknowledged must never vanish. So these are unsafe while members run: failover to an asynchronous
// replica, a failover that leaves the old primary reachable, restoring a backup, fsync=off, an unlogged table,
// multi-primary replication, and a proxy that caches reads.
package postgres
