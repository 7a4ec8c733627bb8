// Package chaos runs groups of real processes over TCP, injures them, and checks what they did. It needs Unix.
//
// Each member is a copy of the test binary, which must call [Main]. It takes exclusive and shared holds, and under
// each one reads and writes a fenced register in the test's own process. It reports every grant and every successful
// Hold.Err over a pipe, stamped with the machine's monotonic clock, which all processes share. With
// [Config].Revocations the members also take a semaphore's slots, and revoke them.
//
// # Faults
//
// [Group.Torment] deals out SIGKILL, SIGSTOP, clean closes, restarts, and cuts that go one way or both. Links are cut
// by a [Proxy] on loopback. As root on Linux, with iproute2 and nftables, the tests also run in [Namespaces], where
// packets vanish silently and every restart changes the member's IP address. Elsewhere they skip that and say so,
// except as root with CI=true, where they fail.
//
// # Clients
//
// [Config].Clients adds processes that join through Config.Via. Each knows one address, that of a round-robin balancer, and
// in [Namespaces] can reach no other. They take the same load and the same faults as the members. [ClientScenes] checks
// what a client keeps when members fail, and what its own failure costs.
//
// # The last release
//
// [Released] builds a member from the last released commit, and [Config].Build says which members run it. The tests roll
// a group from that build to the current one and back, and torment groups that mix the two.
//
// # Changes
//
// A [Deployment] changes the secret, the voters, the lease or the release by the steps in docs/operations.md, and
// requires that no member loses a hold. Each change runs under one algorithm, or with -long under all four.
// [Deployment.TormentWhileChanging] makes such changes in the middle of faults.
//
// # Checks
//
//   - Conflicting holds are never valid at once. A hold counts as valid from its grant to its last successful check.
//   - A hold's token is greater than that of every conflicting hold granted before it was asked for, or valid before it.
//   - The register never refuses a hold that is still valid.
//   - The holds are linearizable, by porcupine: each takes effect at an instant between its request and its grant, in
//     token order, and reads what the last one wrote.
//   - Once the faults are healed, every member gets every contended name again.
//   - No process panics, exits unasked, writes to standard error or logs an error, other than that it is still joining.
//   - One member is never restarted, and its heap and goroutines end near where they began.
//
// # Limits
//
// All members share one clock and one kernel, so drift, jumps and suspend are left to the simulator. An overlap shorter
// than the gap between two checks, up to 10 ms, can go unseen. A leak of under a mebibyte in a run does too. No run can
// be replayed: a failure leaves the path of a log with every fault and all that the members logged.
//
// # Running
//
//	go test ./internal/testing/chaos                                               # everything, briefly
//	go test ./internal/testing/chaos -v -timeout=0 -run=ChangesDuring -duration=5m # faults, clients, semaphores and changes
//	go test ./internal/testing/chaos -v -timeout=0 -run=ThroughFaults -duration=5m # without changes, so that a leak shows
//	go test ./internal/testing/chaos -run=NONE -bench=. -benchtime=9x              # failover, in leases
//
// With -duration the four algorithms run at once, each for that long.
//
// The module internal/testing/storetests runs the same harness over etcd, Kubernetes, ZooKeeper and PostgreSQL.
package chaos
