package timing

import "time"

// Isolation is the longest that one member's failure may delay a request for a name that the member did not use.
func (l Lease) Isolation() time.Duration { return l.Duration() * 3 / 10 }

// OfficeHeartbeat is the time between the heartbeats of a coordinator and its deputy.
func (l Lease) OfficeHeartbeat() time.Duration { return l.Duration() / 30 }

// OfficeSilence is how long the coordinator or the deputy may be silent before the other replaces it.
func (l Lease) OfficeSilence() time.Duration { return l.Duration() / 10 }

// StandInDelay is how long a new coordinator waits for a member's report before it asks another to stand in.
func (l Lease) StandInDelay() time.Duration { return l.Duration() / 50 }

// Probation is how long a member must have been in the view before its Priority counts.
func (l Lease) Probation() time.Duration { return l.Duration() }

// PollWait is how long a member that has to fill an office waits for more candidates once the first has answered.
func (l Lease) PollWait() time.Duration { return l.Duration() / 50 }

// PollValidity is how long such an answer shows that the candidate is up.
func (l Lease) PollValidity() time.Duration { return l.Duration() / 4 }

// OfficeReview is how often a coordinator looks whether a faster or a preferred member should take over.
func (l Lease) OfficeReview() time.Duration { return l.Duration() / 4 }

// OustingMemory is how long a member that lost its office for silence or slowness ranks last, and makes the others
// more patient. It doubles with each further such loss in the group.
func (l Lease) OustingMemory() time.Duration { return 2 * l.Duration() }

// NewcomerDistrust is how long no member on probation is made deputy, after one has failed in office.
func (l Lease) NewcomerDistrust() time.Duration { return 10 * l.Duration() }

// StepDownTimeout is how long a member that is leaving waits for another to take over its office.
func (l Lease) StepDownTimeout() time.Duration { return l.Isolation() }
