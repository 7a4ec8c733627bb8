package raftstore

import "time"

// A delayGauge remembers the greatest delay that a voter has met lately: a timer that ran late, or a heartbeat that
// came late. A process that shares its processor with many busy goroutines wakes late every time. If its timeouts
// stayed as they are on an idle machine, it would take a working leader for dead.
//
// Time is divided into periods, and a delay counts during its own period and the next.
type delayGauge struct {
	periodEnd         time.Duration
	current, previous time.Duration // the greatest delay of each period
}

func (g *delayGauge) observe(now, period, delay time.Duration) {
	if now >= g.periodEnd {
		g.previous = g.current
		if now >= g.periodEnd+period {
			g.previous = 0
		}
		g.current, g.periodEnd = 0, now+period
	}
	g.current = max(g.current, delay)
}

func (g *delayGauge) peak() time.Duration { return max(g.current, g.previous) }
