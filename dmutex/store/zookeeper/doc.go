// Package zookeeper keeps a group's membership in Apache ZooKeeper.
//
//	conn, _, err := zk.Connect([]string{"zk-0:2181", "zk-1:2181", "zk-2:2181"}, 4*time.Second,
//		zk.WithDialer(zookeeper.LimitHandshake(net.DialTimeout)),
//		zk.WithHostProvider(new(zookeeper.HostProvider)))
//	if err != nil {
//		return err
//	}
//	defer conn.Close()
//	records, err := zookeeper.New(ctx, conn, zookeeper.Config{})
//	if err != nil {
//		return err
//	}
//	node, err := dmutex.Join(ctx, dmutex.Config{Group: "billing", Transport: tcp, Store: records})
//
// A record is the persistent znode PREFIX/GROUP/KEY, with both names percent-encoded. No ephemeral znode or watch is
// used, so the expiry of a session costs nothing but the time to open the next.
//
// # What it relies on
//
//   - Writes are linearizable, and a multi is atomic. The client resends nothing, so a failed check means that nothing
//     happened. After a lost connection the write may still commit.
//   - Reads are not: a server answers from its own copy, and sync asks no quorum, so it can be answered by a leader
//     that has been replaced. A listing therefore starts with a write. A session sees its own writes and all before.
//   - The client cannot read several znodes at once. A listing reads them one by one, and starts again if a record
//     was created or deleted meanwhile. So it costs a read for each member, and slows while many join or leave.
//   - A znode's version starts from zero each time it is created. So each record has one child, named by a random
//     31-bit number that is part of the record's version, and every write checks that the child is there.
//   - A znode holds just under 1 MiB by default, several times the largest record.
//
// # Operation
//
// All calls share the client's one connection. The client leaves a silent server after two thirds of the session
// timeout, and pauses for a second when it has tried every server. So ask for a session timeout of at most half the
// group's Lease (by default, servers grant no less than four seconds), and keep Lease at five seconds or more.
//
// Connect with both options above. Without [LimitHandshake] a frozen server holds the client for almost seven session
// timeouts, and without [HostProvider] the client never learns a server's new address.
//
// When the leader freezes, no server works until the followers give it up, after syncLimit × tickTime. To keep locks
// through that, Lease must be twice the sum of that time and three seconds.
//
// Every renewal and listing is a transaction, so turn on autopurge.purgeInterval, or the logs will fill the disk.
//
// These are unsafe while members run: restoring a snapshot, emptying the data directory of a server, forceSync=no, and
// server addresses that belong to different ensembles.
package zookeeper
