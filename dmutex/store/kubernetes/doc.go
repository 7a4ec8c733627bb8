// Package kubernetes keeps a group's membership in Lease objects (coordination.k8s.io/v1), so that a service on
// Kubernetes needs no other server and no fixed addresses.
//
//	api, err := rest.InClusterConfig()
//	if err != nil {
//		return err
//	}
//	records, err := kubernetes.New(ctx, api, kubernetes.Config{})
//	if err != nil {
//		return err
//	}
//	node, err := dmutex.Join(ctx, dmutex.Config{Group: "billing", Transport: tcp, Store: records})
//
// The account needs the verbs list, create, patch and delete on leases in the namespace.
//
// A record is one Lease, so a group has one for each member and one for its view. They carry the label dmutex/group.
// Its value is the group's name if a label can hold that, and otherwise a hash. A Lease's own times are not used.
//
// # What it relies on
//
//   - A list that gives no resourceVersion and no limit is linearizable, and reads all its objects at one revision.
//   - A patch that states a resourceVersion, and a deletion with that precondition, compare and write atomically. An
//     update would not do, as the server creates a Lease that is updated after its deletion.
//   - A resourceVersion is a decimal number that only rises, so an object that is deleted and created again never
//     repeats one. A write that changes nothing keeps it, so each write also records the version that it replaces.
//   - The client resends no write, so a conflict means that nothing happened. After a timeout or a lost connection the
//     write may still commit.
//
// The store has connections of its own and no client-side rate limit, so the application's calls cannot delay a
// renewal. It speaks HTTP/1.1, in which a call that times out closes its connection. With HTTP/2, every call would wait
// on a silent API server until the client's health check gave that up, after as much as 45 seconds.
//
// # Operation
//
// These are unsafe while members run: restoring the cluster's etcd or its Leases from a backup, and a proxy that answers
// lists from a cache. Members of one group must use one namespace of one cluster.
package kubernetes
