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
