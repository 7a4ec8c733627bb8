package dmutex

import (
	"context"
	"time"

	"github.com/godmutex/go-dmutex/internal/status"
)

// Status says who is in a group, and who holds and awaits each lock.
type Status struct {
	Coordinator string         // its address; empty unless Centralized
	Members     []MemberStatus // the longest serving first; no witnesses
	Locks       []LockStatus   // those in use: the one with the longest wait first, and then by name
	Voters      []VoterStatus  // those in force; empty with an outside store

	// VoterChange is nil unless the group is moving to other voters.
	VoterChange *VoterChange `json:",omitempty"`
}

// MemberStatus describes a member.
type MemberStatus struct {
	Addr, Name string

	// Unreachable is empty for a healthy member. Otherwise it says who cannot reach the member, and why: the member did
	// not answer this call of Status, or the transport of some other member has failed to dial it.
	Unreachable string `json:",omitempty"`
}

// VoterStatus describes a voter of the embedded store.
type VoterStatus struct {
	Addr    string
	Answers bool // it replied to this call of Status
}

// A VoterChange is a move to other voters that has been asked for with Config.FormerVoters, and is not over.
type VoterChange struct {
	To         []string // the new list
	WaitingFor []string `json:",omitempty"` // the processes that have yet to be started with both lists
}

// LockStatus lists the claims on a name, the oldest first. A lock that is only cached is not in use.
//
// A Semaphore's names stand together: "name[any slot]" has its waiters, and "name[slot 0]" and so on its holders.
type LockStatus struct {
	Name             string
	Holders, Waiters []Claim

	// Lost are the holds that were lost or revoked, and whose owners have not released them and may still be at work.
	// One that was lost with its lease keeps out the waiters of its own member.
	Lost []Claim `json:",omitempty"`
}

// A Claim is a hold, or a request that waits.
type Claim struct {
	Addr   string // of its member
	Shared bool

	// Token is zero for a waiter, and for a request with Also that has this name and still waits for another.
	Token Token

	// Age is the time since the grant, or since the request if there is no token yet.
	Age time.Duration

	Info string `json:",omitempty"` // its member's Config.Info
	Note string `json:",omitempty"` // see the option Note
}

// Status asks every member what it holds and awaits. Each answers for a slightly different instant, so the result is
// for people and monitors, never for deciding who may enter.
//
// It waits for a silent member until ctx ends, or one Lease at most, and then returns what it has and an error that
// names the member. A silent voter that is no member gets a second at most, and is no error: see Status.Voters. On a
// node without a lease the list of members may be out of date, and the error matches ErrNoQuorum.
func (n *Node) Status(ctx context.Context) (Status, error) {
	report, err := n.driver.Status(ctx)
	if report == nil {
		return Status{}, err
	}
	return Status{
		Coordinator: report.Coordinator,
		Members:     convert(report.Members, func(m status.Member) MemberStatus { return MemberStatus(m) }),
		Voters:      convert(report.Voters, func(v status.Voter) VoterStatus { return VoterStatus(v) }),
		VoterChange: (*VoterChange)(report.VoterChange),
		Locks:       convert(report.Locks(), publicLock),
	}, err
}

func publicLock(l *status.Lock) LockStatus {
	lock := LockStatus{Name: l.Name, Holders: convert(l.Holders, publicClaim), Waiters: convert(l.Waiters, publicClaim)}
	if len(l.Lost) > 0 {
		lock.Lost = convert(l.Lost, publicClaim)
	}
	return lock
}

func publicClaim(c status.Claim) Claim {
	return Claim{Addr: c.Addr, Shared: c.Shared, Token: Token(c.Token), Age: c.Age, Info: c.Info, Note: c.Note}
}

// convert never returns nil, so that JSON has a list where a script expects one.
func convert[From, To any](items []From, f func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
