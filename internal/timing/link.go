package timing

import "time"

// LinkResend is where the doubling of a link's wait for an acknowledgement stops. In a crowd it may wait longer.
func (l Lease) LinkResend() time.Duration { return l.Duration() / 16 }

// LinkSuspicion is how long a peer may owe an acknowledgement before the other members are asked to test their links
// to it.
func (l Lease) LinkSuspicion() time.Duration { return l.Duration() / 8 }

// LinkQueueDelay is how long a link's own packets may keep a renewal waiting on a slow connection.
func (l Lease) LinkQueueDelay() time.Duration { return l.Duration() / 50 }

// ScoutPatience is how long a semaphore waits to hear of one slot, whose holder may be dead, before it asks for another.
func (l Lease) ScoutPatience() time.Duration { return l.Duration() / 50 }
