// Package sim runs whole groups of the shipped code in one goroutine, on simulated time.
//
// A world (world.go) has machines with clocks of their own, a network, and an outside store. A trial (trial.go) takes
// everything from one seed: the setup, the levels, the workload and the faults. The tests beside it are scripts, for
// the cases that need exact timing.
//
// The judge watches trials and scripts alike. It goes by what callers ask and are told, and shares no code with the
// engine. It checks Safety, Notice and Fencing always (judge.go), Liveness, Ordering and Continuity once the faults are
// over (judge_calm.go), and Isolation when a single member fails (judge_isolation.go).
//
//	go test ./internal/testing/sim -seeds=20000           # many seeds
//	go test ./internal/testing/sim -seed=7                # one, with its trace
//	go test ./internal/testing/sim -run=Name -args -trace # a script's trace
package sim
