package timing

import "time"

// RaftLongestElection is the most to which measured delay stretches RaftElection.
func (l Lease) RaftLongestElection() time.Duration { return l.Duration() * 3 / 10 }

// RaftDelayMemory is the least time for which a measured delay stretches Raft's timeouts. It does so for twice as long
// at most.
func (l Lease) RaftDelayMemory() time.Duration { return l.Duration() }

// RaftShrinkGuard is how long after telling a level 1 founder that it was blank a voter must not become the only one.
// Safety depends on it: on a fast clock it must outlast RaftPollValidity on a slow one.
func (l Lease) RaftShrinkGuard() time.Duration { return l.Duration() * 55 / 100 }

// RaftLongestLeave is the longest that a voter which is leaving waits for a leader to dismiss it.
func (l Lease) RaftLongestLeave() time.Duration { return l.Duration() * 8 / 10 }
