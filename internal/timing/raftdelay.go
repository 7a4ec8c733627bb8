package timing

import "time"

// RaftLongestElection is the most to which measured delay stretches RaftElection.
func (l Lease) RaftLongestElection() time.Duration { return l.Duration() * 3 / 10 }

// RaftDelayMemory is the least time for which a measured delay stretches Raft's timeouts. It does so for twice as long
// at most.
func (l Lease) RaftDelayMemory() time.Duration { return l.Duration() }
