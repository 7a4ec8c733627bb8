package raftstore

import (
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// A goodbye with this many clients, at this length, still fits in a packet.
const (
	maxClients     = 2048
	maxAddressSize = 300
)

// retiring is a voter's own clean stop, and what it knows of the others'. Goodbyes only save waiting: nothing that
// safety needs depends on them.
type retiring struct {
	stopping  bool
	giveUpAt  time.Duration // never unless a hand-over is under way
	successor uint64        // who has been asked to lead
	departed  slotSet       // said goodbye and not come back

	clients  map[string]time.Duration // members that do not vote, and when they last called
	prunedAt time.Duration
}

func (v *voter) retire() {
	if v.stopping {
		return
	}
	v.stopping = true
	if v.leading() {
		v.giveUpAt = v.now + v.lease.RaftTransfer()
	} else {
		v.sayGoodbye()
	}
}

// handOver goes on until another voter leads: the election may need this one's vote.
func (v *voter) handOver() {
	switch {
	case v.now >= v.giveUpAt || v.replica == nil || !v.isMajority(v.others()&^v.departed):
		v.sayGoodbye()
	case v.leading():
		if successor := v.bestSuccessor(); successor == raft.None {
			v.sayGoodbye()
		} else if v.successor == raft.None || v.departed.has(slotOfID(v.successor)) {
			v.successor = successor
			v.drive(func(raw *raft.RawNode) { raw.TransferLeader(successor) })
		}
	case v.hasLeader():
		v.sayGoodbye()
	}
}

// cancelTransfer ends a transfer of leadership that has not succeeded, so that handOver asks again.
func (v *voter) cancelTransfer() {
	if v.successor != raft.None {
		v.successor = raft.None
		v.drive(func(raw *raft.RawNode) { raw.TransferLeader(v.id) })
	}
}

// bestSuccessor returns the live voter with the longest log, or none.
func (v *voter) bestSuccessor() (best uint64) {
	var longest uint64
	roster := v.replica.state.roster
	v.drive(func(raw *raft.RawNode) {
		raw.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
			slot := slotOfID(id)
			live := (v.others() &^ v.departed).has(slot) && v.respondedSince(id, v.now-v.followerPatience())
			if live && roster.includes(id) && (best == raft.None || progress.Match > longest) {
				best, longest = id, progress.Match
			}
		})
	})
	return best
}

func (v *voter) sayGoodbye() {
	v.giveUpAt = never
	v.departed |= only(v.slot)
	v.pruneClients()
	clients := slices.Sorted(maps.Keys(v.clients))
	v.multicast(v.others(), &message{kind: kindGoodbye, goodbye: goodbye{id: v.id, departed: v.departed, clients: clients}})
	v.tellClients()
}

func (v *voter) tellClients() {
	v.pruneClients()
	for _, client := range slices.Sorted(maps.Keys(v.clients)) {
		v.send(client, &message{kind: kindGoodbye, goodbye: goodbye{id: v.id, departed: v.departed}})
	}
}

func (v *voter) handleGoodbye(slot int, g *goodbye) {
	if known := v.peers[slot].id; known != 0 && known != g.id || v.departed.has(slot) {
		return // from a predecessor in that slot, or repeated
	}
	v.peers[slot].id = g.id
	v.departed |= only(slot)
	for _, client := range g.clients {
		if v.slotOf(client) == noSlot {
			v.noteClient(client)
		}
	}
	v.suspect(slot)
	if !v.isMajority(v.everyone() &^ v.departed) {
		v.tellClients() // only the leader hears from them, so the other voters' goodbyes do not reach them
	}
}

// see notes a sign of life from id. A new ID in a slot means that its voter is back.
func (v *voter) see(id uint64) {
	if slot := slotOfID(id); slot != v.slot && v.peers[slot].id != id {
		v.peers[slot].id = id
		v.departed &^= only(slot)
	}
}

func (v *voter) noteClient(address string) {
	if v.now-v.prunedAt >= v.lease.RaftCallerMemory() {
		v.pruneClients()
	}
	if _, known := v.clients[address]; known || len(v.clients) < maxClients && len(address) <= maxAddressSize {
		v.clients[address] = v.now
	}
}

func (v *voter) pruneClients() {
	v.prunedAt = v.now
	maps.DeleteFunc(v.clients, func(_ string, calledAt time.Duration) bool { return v.now-calledAt > v.lease.RaftCallerMemory() })
}
