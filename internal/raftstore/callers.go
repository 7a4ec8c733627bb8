package raftstore

import (
	"maps"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
)

// maxRecentCallers is such that a goodbye with so many addresses of maxAddressSize still fits in a packet.
const maxRecentCallers = 2048

// callerLog remembers who has called this voter within a Lease. They are told when it leaves, and a change of voters
// waits for those of them that could not follow it.
type callerLog struct {
	callers  map[address.Key]recentCaller
	prunedAt time.Duration
}

type recentCaller struct {
	addr     address.Address
	level    int
	calledAt time.Duration
}

func (v *voter) noteCaller(addr address.Address, level int) {
	if v.now-v.prunedAt >= v.lease.RaftCallerMemory() {
		v.pruneCallers()
	}
	_, known := v.callers[addr.Key()]
	if known || len(v.callers) < maxRecentCallers && len(addr.String()) <= maxAddressSize && !addr.Equal(v.self) {
		v.callers[addr.Key()] = recentCaller{addr: addr, level: level, calledAt: v.now}
	}
}

// inheritCaller notes a caller of a voter that has left. It holds up no change until it shows its level.
func (v *voter) inheritCaller(addr address.Address) {
	if !v.hasCalled(addr) {
		v.noteCaller(addr, v.own.level)
	}
}

func (v *voter) hasCalled(addr address.Address) bool {
	c, known := v.callers[addr.Key()]
	return known && v.now-c.calledAt <= v.lease.RaftCallerMemory()
}

// recentCallers returns the callers in the order of their addresses.
func (v *voter) recentCallers() []recentCaller {
	v.pruneCallers()
	return slices.SortedFunc(maps.Values(v.callers), func(a, b recentCaller) int { return address.Compare(a.addr, b.addr) })
}

func (v *voter) pruneCallers() {
	v.prunedAt = v.now
	maps.DeleteFunc(v.callers, func(_ address.Key, c recentCaller) bool { return !v.hasCalled(c.addr) })
}
