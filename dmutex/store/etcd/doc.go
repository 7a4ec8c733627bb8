// Package etcd keeps a group's membership in etcd 3.4 or later.
//
//	records, err := etcd.New(ctx, client, etcd.Config{})
//	if err != nil {
//		return err
//	}
//	node, err := dmutex.Join(ctx, dmutex.Config{Group: "billing", Transport: tcp, Store: records})
//
// A record is the key PREFIX/GROUP/KEY, with the group's name percent-encoded. The client needs read and write
// permission on the prefix. No etcd lease or watch is used.
//
// # What it relies on
//
//   - A range request is linearizable unless it asks otherwise, and reads all its keys at one revision.
//   - A transaction compares and writes atomically. The client does not resend one that may have been applied, so a
//     failed comparison means that nothing happened. After a timeout or a lost connection the write may still commit.
//   - A record's version is its modification revision. The revision of a cluster only rises, so a key that is deleted
//     and created again never repeats a version.
//   - A request may be 1.5 MiB by default, far more than any record.
//
// Calls fail at once on a member that knows it has no leader, and the client sends each call to the next member in
// turn. While no member can be reached, each call cuts the client's reconnection back-off short: gRPC lets that grow
// to two minutes, which would turn a short outage into a lost lease.
//
// # Operation
//
// Every renewal adds a revision, so the cluster must compact its history (--auto-compaction-retention=1h), or it will
// reach its space quota and refuse writes.
//
// These are unsafe while members run: restoring a snapshot, --force-new-cluster, --unsafe-no-fsync, endpoints that
// belong to different clusters, and failing over to a mirror.
package etcd
