package dmutex

import "context"

// Shutdown fails waiters and new requests with ErrClosed, ends the contexts of the holds, and waits for their release,
// renewing the lease for as long as that takes. Then it leaves the group, so that nobody waits for a lease, and closes
// the transport.
//
// If ctx ends first, the holds are lost, the others wait for the lease as if the process had died, and the error names
// the locks. A call on a node that has stopped returns nil.
//
// No Transport, Store, logger or callback can keep Shutdown past the end of ctx, except that the transport's Close is
// always given 100 ms in which to free the address.
func (n *Node) Shutdown(ctx context.Context) error { return n.driver.Shutdown(ctx) }

// Close is Shutdown, given one Lease. It is safe to repeat.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), n.lease.CloseTimeout())
	defer cancel()
	return n.Shutdown(ctx)
}
