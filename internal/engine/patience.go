package engine

import "time"

// SetScoutPatience replaces Config.ScoutPatience, for a client that has only now learnt its lease.
func (e *Engine) SetScoutPatience(d time.Duration) { e.config.ScoutPatience = d }
