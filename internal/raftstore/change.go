package raftstore

import (
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// maxWaitingFor bounds Change.WaitingFor: the voters of both lists, and as many level 1 processes again.
const maxWaitingFor = 2 * maxRoster

// A Change is a move to another list of voters that has been asked for and is not over.
type Change struct {
	To         address.List // empty if there is no change
	WaitingFor address.List // processes that have yet to be started with that list

	// stalled says that somebody has to start or restart a process. Otherwise the change ends by itself within a Lease.
	stalled bool
}

func (c *Change) encode(w *wire.Writer) {
	encodeList(w, c.To)
	encodeList(w, c.WaitingFor)
	w.Bool(c.stalled)
}

func decodeChange(r *wire.Reader) Change {
	return Change{To: decodeList(r, MaxVoters), WaitingFor: decodeList(r, maxWaitingFor), stalled: r.Bool()}
}

// requestedList returns the list that this voter or another running one asks the group to move to, or nil.
func (v *voter) requestedList() address.List {
	list := v.replica.state.list
	if v.lists.asksToReplace(list) {
		return v.lists.voters
	}
	for _, p := range v.peers {
		if p.lists.asksToReplace(list) && v.isRunning(p) {
			return p.lists.voters
		}
	}
	return nil
}

// change returns the leader's account of the change under way. The group may move when it waits for nobody: every running
// voter of either list has been started with both, and those of the new list are a majority of it. A voter counts as
// running until it has been silent for a Lease, so that a pause or a restart does not let the others move without it.
func (v *voter) change() Change {
	s := v.replica.state
	if s.joint() && !sameList(s.list, s.nextList) {
		return Change{To: s.nextList}
	}
	to := v.requestedList()
	if to == nil {
		return Change{}
	}
	asks := func(l voterLists) bool { return l.asksToReplace(s.list) && sameList(l.voters, to) }
	unchanged := v.releasedProcesses()
	var ready, doubtful, absent address.List
	for _, addr := range union(s.list, to) {
		switch p := v.peer(addr); {
		case addr.Equal(v.self) && asks(v.lists), asks(p.lists) && v.answered(p) && p.stays():
			ready = append(ready, addr)
		case addr.Equal(v.self), v.isRunning(p) && p.stays() && p.lists.voters != nil && !asks(p.lists):
			unchanged = append(unchanged, addr)
		case p.id == 0 && v.hasCalled(addr): // a member that has yet to be restarted as a voter
			unchanged = append(unchanged, addr)
		case v.now-max(p.heardAt, v.startedAt) <= v.lease.RaftCallerMemory():
			doubtful = append(doubtful, addr)
		case to.Contains(addr):
			absent = append(absent, addr)
		}
	}
	if len(filter(ready, to.Contains)) > len(to)/2 {
		absent = nil
	}
	waiting := union(unchanged, doubtful, absent)
	return Change{To: to, WaitingFor: waiting, stalled: unchanged != nil || doubtful == nil && absent != nil}
}
