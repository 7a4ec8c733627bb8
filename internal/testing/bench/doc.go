// Bench measures dmutex beside etcd, ZooKeeper, Redis and PostgreSQL, and beside the network itself. It starts the
// servers on loopback, runs the workloads, stops the servers, and prints Markdown tables. It needs Linux, and Debian's
// etcd-server, zookeeper, redis-server and postgresql for the systems that use them.
//
//	go run ./internal/testing/bench -out DIR          # everything, with charts
//	go run ./internal/testing/bench -quick            # only to see that everything runs
//	go run ./internal/testing/bench -scale -out DIR   # groups of 3, 16 and 64 processes
//	go run ./internal/testing/bench -crowd            # three servers with 100 and 1,000 clients
//	go run ./internal/testing/bench -command          # dmutex run --via beside etcdctl lock
//
//	go run ./internal/testing/bench -systems centralized -workloads many -cpuprofile DIR
//	go tool pprof -top DIR/centralized-many-*
//
// The servers are those on the PATH, so another version of etcd is measured by putting it first there.
//
// A missed target is printed as such. An overlap of two holds, or a lease of dmutex lost under load, fails the run.
//
// # Method
//
// Every system has three client processes, and one loop drives them all: take a lock, mark it on a board in shared
// memory, clear the mark, unlock. The board counts overlaps, and hand-offs from one process to another. Such holds are
// too short to catch a faulty lock often, so each system first passes a check with holds that linger.
//
//	cold       one goroutine, a new name each time, not on the coordinator: the median time of Lock
//	repeat     one goroutine, one name: cycles a second
//	contended  one goroutine in each process, one name: hand-offs a second
//	many       32 goroutines in each process, 10,000 names at random: cycles a second
//	failover   from the SIGKILL or SIGSTOP of a holder to the grant in another process; each holds in turn
//	bystander  the longest wait for a free name when a holder is killed, and when the coordinator or the leader is
//	idle       the share of a core that the busiest of three members of dmutex uses
//
// The floor is a 48-byte message over TCP between Go processes, driven by the same loop: there and back between two,
// and relayed round three, where each hop counts as a hand-off would. The round trip is also measured with its two
// processes pinned to cores 0 and 1, by taskset.
//
// A round runs one workload on every system, in a shuffled order, while the others stay connected and idle. Each
// figure is the median of the rounds, and each target is a ratio of figures from one run.
//
// # Settings
//
// Leases and sessions last 5 s. The servers keep their data on tmpfs, so none waits for a disk, and no client of a
// peer uses TLS.
//
//   - dmutex: three voters with the default settings, but for a Priority that makes the last one the coordinator.
//   - dmutex through Via: the same three as servers, and three more processes as their clients. This is the row to
//     compare with a lock server.
//   - etcd: three nodes, and clients on the leader. concurrency.Mutex, with a session for each goroutine, since the
//     mutexes of one session do not exclude each other.
//   - ZooKeeper: three nodes, and clients on the leader. go-zookeeper's Lock, over one connection for each process.
//     The parents of the 10,000 names exist beforehand, and the JVMs are warmed up under load.
//   - Redis: one server, and three independent ones, without persistence. redsync over go-redis, retrying every
//     millisecond, with a pooled connection for each goroutine.
//   - PostgreSQL: one server. Session advisory locks through pgx, with prepared statements and a connection for each
//     goroutine. For failover only, idle_session_timeout is 5 s; by default a stopped client keeps its lock for ever.
//
// Neither redsync nor pgx renews a hold. The fault therefore comes within a third of a lease of the grant, as it would
// of a renewal.
//
// # Bystander
//
// This workload is for Centralized, etcd and ZooKeeper. Each surviving process asks for a new name every 25 ms, and a
// request counts as served once it or a later one is granted. That spares the peers their clients' timeouts, which are
// seconds long for a request that went to a dead leader. Where the leader is to be killed, the clients know all three
// nodes, which keep their default timing. Each process of dmutex is a voter, so its victim may lead Raft as well.
//
// # Delay
//
// With -delay, which needs root and iproute2, everything runs in a network namespace that delays each packet, between a
// peer's servers too. Hops then count, and wake-ups do not. The delaying costs processor time for each packet, so the
// workload many says little there. No targets are printed.
//
// # Scale
//
// With -scale, the groups keep their records in etcd and have the cache off. One member, not the coordinator, locks new
// names. Packets are counted at the Transport, so TCP's own upkeep is left out. A join is one call of Join on a running
// group. A hand-over lasts from the start of the coordinator's Close to another member's first grant in the next view.
//
// # Crowd
//
// With -crowd, three processes have the clients between them, each client with its own TLS connections. All join at
// once. Then each takes one lock five times, and adds to a counter that nothing else protects. The servers are measured
// at rest, before the clients come and after they have counted: their processor time, and their heap and stacks after a
// collection. Then the coordinator is killed, and each client counts once more. A crowd of 1,000 or more is then filled
// up to the limit, and one more client must be refused. With -cpuprofile nobody is killed, and each process's profile
// lasts from the first Join to the end. The servers are processes 3 to 5.
//
// # Command
//
// With -command, which needs etcdctl and the go tool, each command takes a free lock and runs true(1). First the three
// members of a group lock new names without a pause, while twenty commands a second start. Starting those processes
// takes processor time from the application whatever they do, so it is also measured while the commands go to another
// group. Then each command is timed from its start to its exit. In each round dmutex and etcdctl take turns ten times,
// and then each runs ten times in a row.
package main
