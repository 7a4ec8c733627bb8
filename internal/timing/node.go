package timing

import "time"

// JoinPatience is how long Join waits before it logs what it is waiting for. A healthy join takes less.
func (l Lease) JoinPatience() time.Duration { return max(3*l.Duration(), 10*time.Second) }

// FailedJoinCleanUp is how long a Join that has failed may take to remove its record.
func (l Lease) FailedJoinCleanUp() time.Duration { return min(l.Duration(), 200*time.Millisecond) }

// LeaveTimeout is how long a member that is leaving tries to take itself out of the store.
func (l Lease) LeaveTimeout() time.Duration { return l.Duration() / 2 }

// CloseTimeout is how long Close waits for the holds to be released.
func (l Lease) CloseTimeout() time.Duration { return l.Duration() }

// TryLockTimeout is how long TryLock waits for an answer. It is long enough for a dead member to be evicted.
func (l Lease) TryLockTimeout() time.Duration { return l.Duration() * 3 / 2 }

// StatusTimeout is how long Status waits for a member's answer.
func (l Lease) StatusTimeout() time.Duration { return l.Duration() }

// StatusLeaveWindow is how soon after Status asked a member it must be gone to count as having left and not died.
func (l Lease) StatusLeaveWindow() time.Duration { return l.Duration() / 4 }

// HealthCheck is how often the serve command looks whether its node is serving.
func (l Lease) HealthCheck() time.Duration { return l.Duration() / 5 }

// RunGrace is the least time that the run command gives a group to start afresh or to evict a dead member.
func (l Lease) RunGrace() time.Duration { return 3 * l.Duration() }
