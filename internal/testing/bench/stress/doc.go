// Package stress has benchmarks of what size, churn, slow links and a failed member cost a group of real processes. It
// needs Linux, and Debian's etcd-server for the groups with an outside store.
//
//	go test ./internal/testing/bench/stress -run '^$' -timeout 0 -bench ManyNames
//	go test ./internal/testing/bench/stress -run '^$' -bench ManyNames/maekawa -percent 5 -profiles DIR
//
// Each benchmark plays its scene once, with the default lease unless -lease gives another, and reports its figures as
// metrics. It fails if a healthy member loses a hold or its lease, or if a figure is past its bound. The bounds on time
// are for a machine that does nothing else.
//
// # Method
//
// The members are processes of package chaos, on loopback. The first three are the voters of the embedded store.
//
// A probe stands for an application that minds its own business. Every 20 ms it asks for a name that nobody has used,
// by a lock and by a try in turn, whether or not its earlier requests have been answered. Its figure is the longest
// wait. The figure late-ms is the most that a probe's own timer was late, which shows how much of a wait may be the
// machine's doing.
//
// The figure mutex-ms is the longest time for which any member kept its node's mutex, by the clock. It includes the
// time that the kernel or the garbage collector took from the holder meanwhile.
package stress
