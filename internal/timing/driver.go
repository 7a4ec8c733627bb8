package timing

import "time"

// SchedulerProbe is the least time between two measurements of how long a goroutine waits for a processor.
func (l Lease) SchedulerProbe() time.Duration { return l.Duration() / 20 }

// NoticeableDelay is the least lateness of a timer or a goroutine that counts towards Starvation. Any busy machine has
// delays below the floor.
func (l Lease) NoticeableDelay() time.Duration { return max(l.Duration()/25, 50*time.Millisecond) }

// Starvation is how much time a process must lately have lost to such delays for its errors to name them as the cause.
func (l Lease) Starvation() time.Duration { return l.Duration() * 2 / 5 }

// LastPackets is how long a member that has stopped waits for its last packets to be sent before it closes its transport.
func (l Lease) LastPackets() time.Duration { return l.Duration() / 10 }
