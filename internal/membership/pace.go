package membership

import "time"

// A pace says how late a process's timers have lately been. A process measures that for itself, which unlike a round
// trip does not depend on the distance to whoever asks.
type pace uint8

const (
	prompt  pace = iota
	lagging      // not slow enough to lose an office, and not prompt enough to be given a slow member's
	slow
)

// A process's lag is the share of about the last lease for which it was overdue.
const (
	laggingFrom = 0.05
	slowFrom    = 0.2
	maxLagStep  = 0.1 // for one wake-up, so that a single pause does not make a process slow

	// A timer is this late on a healthy machine now and then.
	ordinaryLateness = 10 * time.Millisecond
)

type paceMeter struct {
	*environment
	lag        float64
	measuredAt time.Duration
}

// noteWakeUp takes the deadline that the last event had set, which is zero before the first.
func (p *paceMeter) noteWakeUp(deadline time.Duration) {
	lease := float64(p.lease)
	p.lag /= 1 + float64(p.since(p.measuredAt))/lease
	p.measuredAt = p.now.Mono
	if late := p.since(deadline); deadline > 0 && late > ordinaryLateness {
		p.lag += min(float64(late)/lease, maxLagStep)
	}
}

func (p *paceMeter) current() pace {
	switch {
	case p.lag >= slowFrom:
		return slow
	case p.lag >= laggingFrom:
		return lagging
	}
	return prompt
}
