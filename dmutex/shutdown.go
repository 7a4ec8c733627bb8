package dmutex

import (
	"context"
	"fmt"
	"slices"
)

// maxNamesInError is how many locks an error of Shutdown lists.
const maxNamesInError = 20

// Shutdown fails waiters and new requests with ErrClosed, ends the contexts of the holds, and waits for their release,
// renewing the lease for as long as that takes. Then it leaves the group, so that nobody waits for a lease, and closes
// the transport.
//
// If ctx ends first, the holds are lost, the others wait for the lease as if the process had died, and the error names
// the locks. A call on a node that has stopped returns nil.
func (n *Node) Shutdown(ctx context.Context) error {
	n.drain()
	if n.await(ctx, func() bool { return n.member.Held() == 0 || n.member.Stopped() }) {
		n.member.Leave(n.lock())
		n.unlock()
		n.await(ctx, n.member.Stopped)
	}

	held := n.halt()
	var err error
	n.stopOnce.Do(func() { err = n.free() })
	n.log.Flush(ctx)
	if len(held) > maxNamesInError {
		return fmt.Errorf("dmutex: shut down with %q and %d more locks still held: %w",
			held[:maxNamesInError], len(held)-maxNamesInError, ctx.Err())
	}
	if len(held) > 0 {
		return fmt.Errorf("dmutex: shut down with %q still held: %w", held, ctx.Err())
	}
	return err
}

// Close is Shutdown, given one Lease. It is safe to repeat.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), n.config.Lease)
	defer cancel()
	return n.Shutdown(ctx)
}

func (n *Node) drain() {
	n.member.Drain(n.lock())
	defer n.unlock()
	n.closing = true
	for _, r := range n.member.Holds() {
		r.Owner.(*Hold).end(endedByShutdown)
	}
}

// halt stops the member if it has not stopped by itself, and returns the names that were then still held.
func (n *Node) halt() (held []string) {
	now := n.lock()
	defer n.unlock()
	if !n.member.Stopped() {
		for _, r := range n.member.Holds() {
			held = append(held, r.Names()...)
		}
		n.member.Halt(now)
	}
	slices.Sort(held)
	return slices.Compact(held)
}

// free ends what runs on behalf of a member that has stopped, once its last packets are out.
func (n *Node) free() error {
	n.await(context.Background(), func() bool { return !n.sending && n.outbox.empty() })
	n.stop()
	n.lock()
	if n.timer != nil {
		n.timer.Stop()
	}
	n.unlock()
	if err := n.config.Transport.Close(); err != nil {
		return fmt.Errorf("dmutex: close the transport: %w", err)
	}
	return nil
}
