package raftstore

import "github.com/godmutex/go-dmutex/internal/address"

// This file guards against an operator who changes Voters and forgets FormerVoters. Say a group of A, B and C is rolled
// to A, B and D in that way. A and B take their votes with them, so C goes on alone. A, B and D are then all blank, know
// nothing of C, and found a second group.
//
// But C keeps polling A and B, and a new group serves nothing for a Lease. So a voter that is polled by such a rival says
// so, its new group is given up, and no other is founded until the rival has been silent for a Lease. The argument in
// founding.go does not rest on this, because a rival that is cut off goes unnoticed.

// noteRivalry takes a poll or an answer, and gives up a group that must not open.
func (v *voter) noteRivalry(from *peer, p poll) {
	r := v.replica
	from.isRival = p.leading && p.lists.all().Contains(v.self) && !v.lists.all().Contains(from.addr) &&
		(r == nil || r.group != p.group && !r.state.open)
	if r == nil || r.state.open || len(r.state.roster) == 0 {
		return
	}
	if _, votes := r.state.roster.at(from.addr); from.isRival || votes && p.hasRival {
		v.abandon("one of its voters belongs to a working group with other voters")
	}
}

// rivals returns the leaders of other groups that count this voter as theirs, and that are in none of its lists.
func (v *voter) rivals() (rivals address.List) {
	for _, p := range v.peers {
		if p.isRival && v.isRunning(p) {
			rivals = append(rivals, p.addr)
		}
	}
	return rivals
}
