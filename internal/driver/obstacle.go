package driver

import (
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
)

// maxUnreachableInError is how many peers an error gives the transport's cause for.
const maxUnreachableInError = 3

// An obstacle is why the member has not joined or is not serving, as far as can be known under the mutex.
type obstacle struct {
	cause  error
	view   *membership.View // nil if the member has read none
	voters []string         // those in force, and while the member has two lists, those of both
}

// obstacle is readObstacle in an event of its own.
func (d *Driver) obstacle() *obstacle {
	d.member.Check(d.beginEvent())
	defer d.endEvent()
	return d.readObstacle()
}

// readObstacle runs under the mutex. To a starved member everybody else looks silent, so it blames nobody.
func (d *Driver) readObstacle() *obstacle {
	o := &obstacle{cause: d.starvation(), view: d.member.View(), voters: d.member.Voters().InForce}
	if config := &d.config.Member; len(config.FormerVoters) > 0 {
		o.voters = slices.Concat(o.voters, config.Voters, config.FormerVoters)
	}
	if o.cause == nil {
		o.cause = d.member.Obstacle()
	}
	return o
}

// starvation returns an error if the process has lately run too late to keep a lease. It runs under the mutex.
func (d *Driver) starvation() error {
	if longest, starved := d.pacer.Starved(d.now.Mono); starved {
		return fmt.Errorf("this process was starved of processor time, or paused: it ran up to %v late, with a Lease of %v",
			longest.Round(time.Millisecond), d.durations.Duration())
	}
	return nil
}

// noQuorum returns ErrNoQuorum with its explanation. The caller must not have the mutex.
func (d *Driver) noQuorum(o *obstacle) error { return fmt.Errorf("%w: %w", ErrNoQuorum, d.explain(o)) }

// explain returns the obstacle together with whatever the transport knows about it. The transport may be the user's
// own, so the caller must not have the mutex.
func (d *Driver) explain(o *obstacle) error {
	self := address.New(d.config.Member.Addr)
	if taken := d.unreachable(self.String()); taken != nil {
		return fmt.Errorf("%w; %w", taken, o.cause)
	}

	peers := address.NewList(slices.Concat(o.voters, d.config.Member.Via))
	if o.view != nil && !d.isClient() {
		for _, m := range o.view.Members {
			if !m.IsClient() {
				peers = append(peers, address.New(m.Addr))
			}
		}
	}
	err, listed, seen := o.cause, 0, map[address.Key]bool{self.Key(): true}
	for _, peer := range peers {
		if seen[peer.Key()] {
			continue
		}
		seen[peer.Key()] = true
		if cause := d.unreachable(peer.String()); cause != nil {
			err = fmt.Errorf("%w; cannot reach %q: %w", err, peer, cause)
			if listed++; listed == maxUnreachableInError {
				break
			}
		}
	}
	return err
}
