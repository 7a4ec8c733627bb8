package grant

import "time"

const (
	// MaxTextBytes is the length of the longest Info and the longest Note.
	MaxTextBytes = 1024

	// MaxHolders is the most holders of one name that a watch tells of.
	MaxHolders = 1024
)

// A Holder is one valid hold of a name, as a watch sees it.
type Holder struct {
	Addr, Info string // of its member
	Note       string
	Shared     bool
	Token      int64
	Age        time.Duration // since the grant, when its member answered
}

// SameHold reports whether two answers describe the same hold. They differ in Age if they were given at other times.
func (h Holder) SameHold(other Holder) bool {
	h.Age = other.Age
	return h == other
}

// A Question asks who holds a name. If Revoke is not zero, it first has the holds with that token revoked.
type Question struct {
	Name   string
	Revoke int64
	By     string // the address of the member that revokes
}

// An Outcome is what has come of a Question's Revoke. The values go on the wire, and a greater one takes precedence.
type Outcome uint8

// The outcomes.
const (
	NotHeld Outcome = iota

	// Ended means that a reader's hold was revoked, or that a member which may have had the hold has lost its lease.
	Ended

	// EndedAlone means that a writer's hold was revoked. No other hold has its token, so no other answer is needed.
	EndedAlone
)
