package raftstore

import (
	"cmp"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
)

// maxPeers is more than the voters of both lists of a change. Past it, the peer that was heard least lately is forgotten.
const maxPeers = 2 * maxRoster

// longAgo is the time of something that has not happened. It is earlier than any clock reading less any duration.
const longAgo = -never / 2

// A peer is what a voter knows of the process at another voter's address.
type peer struct {
	addr    address.Address
	level   int           // of its last message
	heardAt time.Duration // when that came
	isRival bool          // according to its last poll or answer; see rivals.go

	// Of the latest Raft ID that was seen at the address:
	id        uint64
	lists     voterLists    // empty until a poll or an answer has told them
	leaving   bool          // it has asked to leave
	leavingAt time.Duration // when this voter first heard that
	dismissed bool          // this voter, as the leader, has let it go
	departed  bool          // it has said goodbye

	leaverID uint64 // the last ID that had asked to leave when another was seen at the address

	raftID      uint64 // the sender of its last Raft message, to which responses go
	responder   uint64 // the ID that last responded to a Raft message of this voter
	respondedAt time.Duration

	answer answer
}

// peer returns what is known of addr. It is a blank record, which is not kept, if nothing is.
func (v *voter) peer(addr address.Address) *peer {
	for _, p := range v.peers {
		if p.addr.Equal(addr) {
			return p
		}
	}
	return &peer{addr: addr, heardAt: longAgo}
}

// hear notes a message from the voter at addr.
func (v *voter) hear(addr address.Address, level int) *peer {
	p := v.keptPeer(addr)
	p.level, p.heardAt = level, v.now
	return p
}

func (v *voter) keptPeer(addr address.Address) *peer {
	p := v.peer(addr)
	if slices.Contains(v.peers, p) {
		return p
	}
	if len(v.peers) == maxPeers {
		oldest := slices.MinFunc(v.peers, func(a, b *peer) int { return cmp.Compare(a.heardAt, b.heardAt) })
		v.peers = slices.DeleteFunc(v.peers, func(other *peer) bool { return other == oldest })
	}
	v.peers = append(v.peers, p)
	return p
}

// see notes a sign of life from id. A new ID at an address means that its voter is back.
func (p *peer) see(id uint64) {
	if p.id == id {
		return
	}
	if p.leaving {
		p.leaverID = p.id
	}
	p.id, p.lists, p.leaving, p.dismissed, p.departed = id, voterLists{}, false, false, false
}

// stays reports whether nothing is known of the voter's having left, or wanting to.
func (p *peer) stays() bool { return !p.leaving && !p.departed }

// addressOf returns where Raft messages for id go.
func (v *voter) addressOf(id uint64) (address.Address, bool) {
	if e, ok := v.replica.state.find(id); ok {
		return e.addr, true
	}
	for _, p := range v.peers {
		if p.raftID == id {
			return p.addr, true
		}
	}
	return address.Address{}, false
}

func (v *voter) respondedSince(e rosterEntry, since time.Duration) bool {
	p := v.peer(e.addr)
	return p.responder == e.id && p.respondedAt > since
}

// isRunning reports whether the peer has been heard from within a Lease, and has not said goodbye.
func (v *voter) isRunning(p *peer) bool {
	return !p.departed && v.now-p.heardAt <= v.lease.RaftCallerMemory()
}

// releasedVoters returns the running voters that speak only level 1.
func (v *voter) releasedVoters() (released address.List) {
	for _, p := range v.peers {
		if p.level < 2 && v.isRunning(p) {
			released = append(released, p.addr)
		}
	}
	return released
}

// releasedProcesses returns some of the voters and recent callers that speak only level 1, if there are any. They would
// refuse every packet of a process with another Lease or other Voters.
func (v *voter) releasedProcesses() address.List {
	released := v.releasedVoters()
	for _, c := range v.callers { // unsorted, because this runs for every reply during a change; union sorts the few that pass
		if c.level < 2 && v.hasCalled(c.addr) && !v.peer(c.addr).departed {
			released = append(released, c.addr)
		}
	}
	released = union(released)
	return released[:min(len(released), maxRoster)]
}
