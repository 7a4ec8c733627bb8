package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/backdoor"
	"github.com/godmutex/go-dmutex/transport"
)

// memberFlags are those that only a process which the others dial has a use for.
var memberFlags = []string{"listen", "advertise", "voters", "former-voters"}

// chooseForm decides whether run is a client or a member. A host may have the variables of both in its environment. Then
// the command line decides, and if that says nothing, run is a client.
func (r *runner) chooseForm(f *flags) error {
	switch typed := slices.IndexFunc(memberFlags, f.typed); {
	case typed >= 0 && f.typed("via"):
		return f.usageError(fmt.Sprintf("both --via and --%s are given: a client needs only --via", memberFlags[typed]))
	case typed >= 0, !f.given["via"] && (f.given["listen"] || f.given["voters"]):
		r.config.Via = nil
		return f.require("listen", "group", "voters")
	}
	r.config.Voters, r.config.FormerVoters, r.listen, r.advertise = nil, nil, "", ""
	r.config.NoCache = true // so that the lock is free as soon as the command ends, and not only once run has left
	r.takesGroupLease = !f.given["lease"]
	return f.require("via", "group")
}

// joinConfig returns the config with which to join. Until then, r.config.Lease may be only the default.
func (r *runner) joinConfig() dmutex.Config {
	config := r.config
	if r.takesGroupLease {
		config.Lease = 0
	}
	return config
}

func leaseOf(node *dmutex.Node) time.Duration { return backdoor.Driver(node).Lease().Duration() }

// refusalAtVia returns an error if a setting keeps this process from talking to any of its addresses.
func (r *runner) refusalAtVia() (err error) {
	for _, addr := range r.config.Via {
		if err = r.tcp.Unreachable(addr); !errors.Is(err, transport.ErrMisconfigured) {
			return nil
		}
	}
	return fmt.Errorf("cannot join the group, and waiting would not help: %w", err)
}
