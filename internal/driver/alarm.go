package driver

import "time"

// spareDelay is how long after an alarm's first timer its second fires. It is longer than Go's time slice, so
// that Go does not run both at once. It is no multiple of the 50 ms at which a starved TCP transport polls, or a poll
// that fired together with the first would do so with the second too.
const spareDelay = 75 * time.Millisecond

// An alarm is a timer with a spare. Go runs the goroutine of a timer next, but only that of the last timer if several
// fire together, and the others queue behind every busy goroutine. A renewal cannot afford that wait, so the spare gives
// it a second chance. As a rule it never fires, because the first has set the alarm again by then.
type alarm struct {
	ring         func()
	first, spare *time.Timer // nil until the alarm is first set
}

// set has the alarm ring after the given time, or at once if that is zero or less. It may ring more than once.
//
// No timer is given a time that is already due. Under testing/synctest, Go 1.26 would fire it on this thread, which can
// crash the race detector (go.dev/issue/78156). Nor may the ring wait for the bubble's clock, which stands still while
// any goroutine waits for a mutex. So a goroutine rings, and the timers remain for a process that is too busy to run it.
func (a *alarm) set(after time.Duration) {
	if after <= 0 {
		go a.ring()
		after = time.Nanosecond
	}
	if a.first == nil {
		a.first, a.spare = time.AfterFunc(after, a.ring), time.AfterFunc(after+spareDelay, a.ring)
		return
	}
	a.first.Reset(after)
	a.spare.Reset(after + spareDelay)
}

func (a *alarm) stop() {
	if a.first != nil {
		a.first.Stop()
		a.spare.Stop()
	}
}
