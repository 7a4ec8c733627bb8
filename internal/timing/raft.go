package timing

import "time"

// RaftElectionTicks is the number of heartbeats that a follower may miss before it campaigns.
const RaftElectionTicks = 3

// RaftHeartbeat is the time between the heartbeats of the embedded store's leader.
func (l Lease) RaftHeartbeat() time.Duration { return l.Duration() / 30 }

// RaftElection is the least time for which a follower hears no leader before it campaigns.
func (l Lease) RaftElection() time.Duration { return RaftElectionTicks * l.RaftHeartbeat() }

// RaftFirstResend is the pause before a call or a poll is first sent again. It is short even under a long lease, so
// that one lost packet does not cost minutes.
func (l Lease) RaftFirstResend() time.Duration { return min(l.Duration()/32, 200*time.Millisecond) }

// RaftLongestResend is where the doubling of that pause stops.
func (l Lease) RaftLongestResend() time.Duration { return l.Duration() / 8 }

// RaftTransfer is how long a leader that is leaving tries to pass on its leadership.
func (l Lease) RaftTransfer() time.Duration { return l.Duration() / 5 }

// RaftAnchorValidity is how long a log index that a caller has learnt may anchor its next call.
func (l Lease) RaftAnchorValidity() time.Duration { return l.Duration() / 2 }

// RaftPollValidity is how long a voter's answer to a poll counts as recent.
func (l Lease) RaftPollValidity() time.Duration { return l.Duration() / 2 }

// RaftAbandon is how long all voters must have been without a leader before they give up their group.
func (l Lease) RaftAbandon() time.Duration { return 2 * l.Duration() }

// RaftCallerMemory is how long a voter remembers a caller, in order to tell it that the voter is leaving.
func (l Lease) RaftCallerMemory() time.Duration { return l.Duration() }

// RollCall is the time between the questions that a member which is not serving puts to the voters.
func (l Lease) RollCall() time.Duration { return min(l.Duration()/10, 100*time.Millisecond) }

// UnansweredRollCall is that time until the first answer. Questions pile up while a slow connection is being made.
func (l Lease) UnansweredRollCall() time.Duration { return 4 * l.RollCall() }

// RollCallValidity is how long a voter's answer to a roll call counts.
func (l Lease) RollCallValidity() time.Duration { return max(l.Duration()/2, 3*l.RollCall()) }

// RollCallAgreement is how long the voters are not asked again once all agree. It leaves time to ask at least
// twice before their answers stop counting.
func (l Lease) RollCallAgreement() time.Duration { return l.Duration() / 4 }
