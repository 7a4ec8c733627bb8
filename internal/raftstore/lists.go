package raftstore

import (
	"errors"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// MaxVoters is the length of the longest Config.Voters.
const MaxVoters = 1 << slotBits

// maxAddressSize bounds an address that is kept or passed on, so that every message fits in a packet.
const maxAddressSize = 300

// voterLists are the lists that a process goes by. Each is sorted.
type voterLists struct {
	voters address.List
	former address.List // empty unless the voters are being changed
}

// accepts reports whether the process may be part of a group that has list in force.
func (l voterLists) accepts(list address.List) bool {
	return len(list) > 0 && (sameList(l.voters, list) || sameList(l.former, list))
}

// asksToReplace reports whether the process was started in order to change the voters from list to others.
func (l voterLists) asksToReplace(list address.List) bool {
	return len(l.former) > 0 && sameList(l.former, list) && !sameList(l.voters, list)
}

func (l voterLists) all() address.List { return union(l.voters, l.former) }

func sameList(a, b address.List) bool { return slices.EqualFunc(a, b, address.Address.Equal) }

// union returns the addresses of all the lists, sorted and each once.
func union(lists ...address.List) address.List {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, address.Compare)
	return slices.CompactFunc(all, address.Address.Equal)
}

// filter returns the addresses in list that pass test.
func filter(list address.List, test func(address.Address) bool) (passed address.List) {
	for _, addr := range list {
		if test(addr) {
			passed = append(passed, addr)
		}
	}
	return passed
}

// describe words a list for a person to read.
func describe(list address.List) string { return strings.Join(list.Strings(), ", ") }

// hashList stands for a list in a request. It is never zero.
func hashList(list address.List) uint64 {
	hash := fnv.New64a()
	for _, addr := range list {
		_, _ = hash.Write(append([]byte(addr.Key()), 0))
	}
	return max(hash.Sum64(), 1)
}

func encodeList(w *wire.Writer, list address.List) {
	w.Count(len(list))
	for _, addr := range list {
		w.String(addr.String())
	}
}

// decodeList reads at most limit addresses, which must be sorted and distinct.
func decodeList(r *wire.Reader, limit int) (list address.List) {
	for i := range r.Count(limit) {
		if list = append(list, decodeAddress(r)); i > 0 && address.Compare(list[i-1], list[i]) >= 0 {
			r.Fail(errors.New("addresses out of order"))
		}
	}
	return list
}

func decodeAddress(r *wire.Reader) address.Address {
	spelling := r.String()
	if len(spelling) > maxAddressSize {
		r.Fail(errors.New("an address that is too long"))
	}
	return address.New(spelling)
}

// settings are what a process was started with. A level 1 process states none of them in its messages, but the packet
// around each proves that its Lease and Voters are the receiver's.
type settings struct {
	voterLists
	lease time.Duration
	level int
}

// hash stands for the Lease and the Voters, in which a level 1 process allows no difference.
func (s *settings) hash() uint64 { return hashList(s.voters) ^ uint64(s.lease) }
