package raftstore

import (
	"errors"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// maxRoster is the size of the largest roster: a group that is founded during a change has the voters of both lists.
const maxRoster = 2 * MaxVoters

// A rosterEntry is one vote in Raft.
type rosterEntry struct {
	id   uint64
	addr address.Address

	// lease is the voter's Config.Lease. It is zero in a placeholder, whose ID no process has. A placeholder stands for
	// a voter that was not running when the roster was made, so that a majority still means a majority of the list.
	lease time.Duration
}

// A roster is Raft's configuration, sorted by address.
type roster []rosterEntry

func (r roster) find(id uint64) (rosterEntry, bool) {
	return r.first(func(e rosterEntry) bool { return e.id == id })
}

func (r roster) at(addr address.Address) (rosterEntry, bool) {
	return r.first(func(e rosterEntry) bool { return e.addr.Equal(addr) })
}

func (r roster) first(test func(rosterEntry) bool) (rosterEntry, bool) {
	if i := slices.IndexFunc(r, test); i >= 0 {
		return r[i], true
	}
	return rosterEntry{}, false
}

func (r roster) includes(id uint64) bool {
	_, ok := r.find(id)
	return ok
}

func (r roster) ids() (ids []uint64) {
	for _, e := range r {
		ids = append(ids, e.id)
	}
	return ids
}

// isFull reports whether the roster has one entry for each address in list, and no other.
func (r roster) isFull(list address.List) bool {
	return slices.EqualFunc(r, list, func(e rosterEntry, addr address.Address) bool { return e.addr.Equal(addr) })
}

// hasMajority reports whether more than half of the entries pass test.
func (r roster) hasMajority(test func(rosterEntry) bool) bool {
	passed := 0
	for _, e := range r {
		if test(e) {
			passed++
		}
	}
	return passed > len(r)/2
}

func (r roster) longestLease() (longest time.Duration) {
	for _, e := range r {
		longest = max(longest, e.lease)
	}
	return longest
}

// shortestLease returns the least of limit and the voters' leases.
func (r roster) shortestLease(limit time.Duration) time.Duration {
	for _, e := range r {
		if e.lease > 0 {
			limit = min(limit, e.lease)
		}
	}
	return limit
}

// fitsLevel1 reports whether a level 1 process with the given Voters and Lease can be part of this roster.
func (r roster) fitsLevel1(s *settings) bool {
	for slot, e := range r {
		if slotOfID(e.id) != slot || e.lease != 0 && e.lease != s.lease {
			return false
		}
	}
	return r.isFull(s.voters)
}

// rosterBySlot makes the roster that a level 1 process means by ids. It fails unless they fill each slot exactly once.
func rosterBySlot(ids []uint64, list address.List, lease time.Duration) (roster, bool) {
	r := make(roster, len(list))
	for _, id := range ids {
		slot := slotOfID(id)
		if id == 0 || slot >= len(list) || r[slot].id != 0 {
			return nil, false
		}
		r[slot] = rosterEntry{id: id, addr: list[slot], lease: lease}
	}
	return r, len(ids) == len(list)
}

func (r roster) encode(w *wire.Writer) {
	w.Count(len(r))
	for _, e := range r {
		w.Uint(e.id)
		w.String(e.addr.String())
		w.Duration(e.lease)
	}
}

func decodeRoster(r *wire.Reader) (entries roster) {
	for i := range r.Count(maxRoster) {
		e := rosterEntry{id: decodeID(r), addr: decodeAddress(r), lease: decodeLease(r)}
		if entries.includes(e.id) || i > 0 && address.Compare(entries[i-1].addr, e.addr) >= 0 {
			r.Fail(errors.New("a roster that is out of order, or has a voter twice"))
		}
		entries = append(entries, e)
	}
	return entries
}

// A configuration says who votes. It is part of the replicated state.
type configuration struct {
	list address.List // the voters in force

	// roster is empty until the first snapshot. It is then usually full. It has a single entry after a voter has taken
	// its vote with it, and the voters of two lists in a new group that has not yet opened.
	roster   roster
	outgoing roster       // the roster before the joint change that is under way; empty if there is none
	nextList address.List // the list that is in force once that change is over

	foundingWait time.Duration // the longest Lease among the voters that founded the group
}

func (c *configuration) joint() bool { return len(c.outgoing) > 0 }

// hasQuorum reports whether the entries that pass test are a majority of the roster, and during a joint change of both.
func (c *configuration) hasQuorum(test func(rosterEntry) bool) bool {
	return c.roster.hasMajority(test) && (!c.joint() || c.outgoing.hasMajority(test))
}

// level1Outgoing returns the outgoing roster as a level 1 voter is told it. Such a voter can read only full rosters, so
// while a sole voter's roster grows, it is given the new one twice. It then takes any majority of the new roster for a
// quorum. That is safe: every true quorum is such a majority too, and the only replica that ever counted on the roster of
// one has applied the change before it sends the snapshot.
func (c *configuration) level1Outgoing() roster {
	if len(c.outgoing) == 1 {
		return c.roster
	}
	return c.outgoing
}

func (c *configuration) find(id uint64) (rosterEntry, bool) {
	if e, ok := c.roster.find(id); ok {
		return e, true
	}
	return c.outgoing.find(id)
}

func (c *configuration) encode() []byte {
	w := wire.NewWriter()
	encodeList(w, c.list)
	c.roster.encode(w)
	c.outgoing.encode(w)
	encodeList(w, c.nextList)
	w.Duration(c.foundingWait)
	return w.Record()
}

func decodeConfiguration(record []byte) (configuration, error) {
	r := wire.NewReader(record)
	c := configuration{
		list: decodeList(r, MaxVoters), roster: decodeRoster(r), outgoing: decodeRoster(r),
		nextList: decodeList(r, MaxVoters), foundingWait: decodeLease(r),
	}
	if len(c.list) == 0 || len(c.roster) == 0 || c.joint() != (len(c.nextList) > 0) {
		r.Fail(errors.New("an impossible configuration"))
	}
	return c, r.Err()
}
