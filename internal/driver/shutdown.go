package driver

import (
	"context"
	"fmt"
	"slices"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// maxNamesInError is how many locks an error of Shutdown lists.
const maxNamesInError = 20

// Shutdown refuses new requests, waits for the holds to be released, leaves the group, and closes the transport. If ctx
// ends first, it stops the member where it is. A call on a driver that has stopped returns nil.
func (d *Driver) Shutdown(ctx context.Context) error {
	giveUp := ctx.Done()
	d.drain()
	if d.await(giveUp, func() bool { return d.member.Held() == 0 || d.member.Stopped() }) {
		d.member.Leave(d.beginUrgentEvent())
		d.endEvent()
		d.await(giveUp, d.member.Stopped)
	}
	stillHeld := d.halt()

	first := d.beginClosing(ctx)
	closed := awaitTransport(ctx, d.closed)
	d.backlog.Flush(ctx)
	switch {
	case stillHeld != "":
		return fmt.Errorf("dmutex: shut down with %s still held: %w", stillHeld, ctx.Err())
	case first && !closed:
		return fmt.Errorf("dmutex: shut down, but the transport's Close has not returned: %w", ctx.Err())
	case first && d.closeErr != nil:
		return fmt.Errorf("dmutex: close the transport: %w", d.closeErr)
	}
	return nil
}

func (d *Driver) drain() {
	now := d.beginUrgentEvent()
	defer d.endEvent()
	if !d.closing {
		close(d.draining)
	}
	d.closing = true
	if d.lease != nil {
		d.lease.interrupt(byShutdown)
	}
	d.member.Drain(now)
}

// halt stops the member if it has not stopped by itself, and describes what was then still held, if anything.
func (d *Driver) halt() (stillHeld string) {
	now := d.beginUrgentEvent()
	defer d.endEvent()
	if d.member.Stopped() {
		return ""
	}
	stillHeld = d.describeHolds()
	d.member.Halt(now)
	return stillHeld
}

// describeHolds names the locks that are held. Shutdown has no time left by now, so of very many it looks at only some.
func (d *Driver) describeHolds() string {
	if d.member.Held() == 0 {
		return ""
	}
	var names []string
	walk := d.member.Walk()
	defer walk.Close()
	for visits := 0; !walk.Done() && visits+len(names) < namesPerEvent; visits++ {
		if r := walk.Next(); r.State() == engine.Held || r.State() == engine.Lost {
			names = append(names, r.Names()...)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	listed := names[:min(len(names), maxNamesInError)]
	switch {
	case !walk.Done():
		return fmt.Sprintf("%d holds, among them those of %q,", d.member.Held(), listed)
	case len(names) > len(listed):
		return fmt.Sprintf("%q and %d more locks", listed, len(names)-len(listed))
	}
	return fmt.Sprintf("%q", listed)
}

// beginClosing ends what runs on behalf of a member that has stopped, after a moment for its last packets to be sent.
// It reports whether this call was the first.
func (d *Driver) beginClosing(ctx context.Context) (first bool) {
	moment, cancel := context.WithTimeout(ctx, d.durations.LastPackets())
	defer cancel()
	d.await(moment.Done(), func() bool { return d.outbox.Empty() || d.running.Err() != nil })
	d.closeOnce.Do(func() {
		first = true
		d.stop(ErrClosed)
		go func() {
			defer close(d.closed)
			d.closeErr = d.config.Transport.Close()
		}()
	})
	return first
}
