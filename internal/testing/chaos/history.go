//go:build unix

package chaos

import (
	"fmt"
	"strings"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A Grant is what a member knows when Acquire has returned.
type Grant struct {
	Names          []string
	Shared         bool
	Token          dmutex.Token
	Asked, Granted Time // just before the call, and just after
}

// A Hold is all that is known of one grant.
type Hold struct {
	Grant
	Member  int
	Checked Time // just before its last successful check; zero if it had none

	Read, Wrote *int64 // at the register of its first name; nil unless accepted
	Refused     Time   // when the register turned it down; zero if it did not

	Released, Lost bool
	Ended          Time // when its holder stopped working, as it does once the hold's context ends; zero until it is released
}

func (h Hold) String() string {
	return fmt.Sprintf("member %d's hold of %q (shared %t, token %d, asked %v, granted %v, last valid %v)",
		h.Member, h.Names, h.Shared, h.Token, h.Asked, h.Granted, h.Checked)
}

func (h Hold) isSlot() bool { return strings.HasPrefix(h.Names[0], semaphoreName+"[") }

// A fence is the highest tokens seen so far.
type fence struct{ exclusive, any dmutex.Token }

// against returns the highest token of a hold that conflicts with one of the given kind.
func (f fence) against(shared bool) dmutex.Token {
	if shared {
		return f.exclusive
	}
	return f.any
}

func (f fence) raisedBy(g Grant) fence {
	if f.any = max(f.any, g.Token); !g.Shared {
		f.exclusive = max(f.exclusive, g.Token)
	}
	return f
}

// A register is the resource that a name guards. It refuses a hold once it has seen a later one that conflicts.
type register struct {
	fence
	value int64
}

func (r *register) admit(h *Hold) bool {
	if h.Token < r.against(h.Shared) {
		h.Refused = Now()
		return false
	}
	r.fence = r.raisedBy(h.Grant)
	return true
}

func (r *register) read(h *Hold) (value int64, accepted bool) {
	if accepted = r.admit(h); accepted {
		value, h.Read = r.value, new(r.value)
	}
	return value, accepted
}

func (r *register) write(h *Hold, value int64) (accepted bool) {
	if accepted = r.admit(h); accepted {
		r.value, h.Wrote = value, &value
	}
	return accepted
}
