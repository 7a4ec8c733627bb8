// Package dmutex gives the processes of an application named locks, with no lock server and no disk.
//
//	tcp, err := transport.ListenTCP("10.0.0.1:7946", transport.TCPConfig{Secret: secret})
//	…
//	node, err := dmutex.Join(ctx, dmutex.Config{
//		Group:     "billing",
//		Transport: tcp,
//		Voters:    []string{"10.0.0.1:7946", "10.0.0.2:7946", "10.0.0.3:7946"},
//	})
//	…
//	defer node.Close()
//
//	mu := node.Mutex("invoices")
//	mu.Lock()
//	defer mu.Unlock()
//
// # Choosing a call
//
// [Mutex] and [RWMutex] stand in for those of package sync. [Node.Do] runs a function under a lock, and tells it
// through its context when the lock is lost; prefer it for anything that takes long. [Node.Acquire] is the same in two
// steps, and [Node.Lead] keeps one process at work. A [Semaphore] lets a fixed number of callers in at once.
//
// [Node.Holders] and [Node.Watch] say who has a lock, and [Node.Revoke] and [MaxHold] free one whose holder is stuck.
// [Local] makes a whole group in one process, for tests.
//
// # Promises
//
// Two conflicting holds of a name are never valid at once, whatever crashes, pauses, restarts or is cut off. A holder
// that loses touch with the group learns of it before anybody else is granted the lock or, if it was paused, at its
// first check after waking. A dead holder's locks are free in about one [Config.Lease]. A holder keeps its lock while
// other members come and go, and no waiter starves.
//
// No lock can stop a paused process from writing late. A resource that checks the hold's [Token] can.
//
// # Names
//
// A name is any non-empty string of up to 1 KiB, and all names are independent: "a", "a/" and "A" are three locks.
// A name that nobody uses costs nothing. Locks are not re-entrant.
package dmutex
