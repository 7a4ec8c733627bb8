package relay

import (
	"fmt"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/setting"
)

// A Reason says why a process does not relay. The values go on the wire.
type Reason uint8

// The reasons, each with the Detail that goes with it. One that is not known here counts as NotReady.
const (
	NotReady       Reason = iota + 1 // what it is waiting for
	OtherGroup                       // its group
	NoMember                         // a few members that could relay, if it knows any; it is a witness or a client
	OtherAlgorithm                   // the group's algorithm
	Released                         // a few members that are of level 1
)

// A Refusal is a process's answer to a client that it cannot relay for. It is zero if the process can.
type Refusal struct {
	Reason Reason
	Detail string
}

// lasts reports whether the refusal stands until somebody changes a setting or a program.
func (r Refusal) lasts() bool { return r.Reason >= OtherGroup && r.Reason <= Released }

// explain words the refusal of the process at addr for a client of the given group, with the remedy.
func (r Refusal) explain(addr, group string) error {
	switch r.Reason {
	case OtherGroup:
		return fmt.Errorf("%w, as %q has them: %w", membership.ErrMismatch, addr,
			setting.Errorf("%s is %q here and %q there", setting.Group, group, r.Detail))
	case NoMember:
		if r.Detail != "" {
			return setting.Errorf("%q is only a witness or a client: have %s lead to members, such as %q", addr, setting.Via, r.Detail)
		}
		return fmt.Errorf("%q is only a witness or a client, and the group has no member that can serve clients: "+
			"run `dmutex serve` with --clients, or start a member that is no witness", addr)
	case OtherAlgorithm:
		return fmt.Errorf("%w, as %q has them: %w", membership.ErrMismatch, addr, setting.Errorf(
			"clients need the centralized algorithm, and its %s is %q: change that, or join without %s",
			setting.Algorithm, r.Detail, setting.Via))
	case Released:
		return setting.Errorf("the release that runs at %q is too old for clients: upgrade every member, or join without %s",
			r.Detail, setting.Via)
	}
	return fmt.Errorf("%q is not ready: %q", addr, r.Detail)
}
