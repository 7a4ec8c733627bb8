package membership

import "time"

// A heartbeat is how the coordinator and its deputy watch each other. Each pings the other and counts only answers, so
// a link that fails in either direction is silent to both, and the two need not have the same lease.
type heartbeat struct {
	*environment
	ping func(Member)

	partner    Member  // zero if there is none
	fitness    fitness // in the partner's last answer
	heardAt    time.Duration
	nextPingAt time.Duration

	// A suspicion begins a little before the patience is used up, so that a poll has its answers by the verdict. The
	// verdict always leaves time for an answer, because this process may be the one that has been paused.
	suspected bool
	wasReset  bool // the suspicion is due to a reset connection
	verdictAt time.Duration
}

// watch changes the partner, unless it is the same. The zero Member stops the heartbeat.
func (h *heartbeat) watch(partner Member) {
	if partner.Key != h.partner.Key {
		*h = heartbeat{environment: h.environment, ping: h.ping, partner: partner, heardAt: h.now.Mono}
	}
}

// step reports whether a suspicion has begun.
func (h *heartbeat) step(patience time.Duration) (began bool) {
	if h.partner.Key == "" {
		return false
	}
	if h.reached(h.nextPingAt) {
		h.nextPingAt = h.now.Mono + h.lease.OfficeHeartbeat()
		h.ping(h.partner)
	}
	h.wakeAt(h.nextPingAt)

	notice := patience / 3
	suspectAt := h.heardAt + patience - notice
	if began = !h.suspected && h.reached(suspectAt); began {
		h.suspected, h.verdictAt = true, h.now.Mono+notice
	}
	if h.suspected {
		h.wakeAt(h.verdictAt)
	} else {
		h.wakeAt(suspectAt)
	}
	return began
}

// handleReset reports whether a suspicion has begun. A partner that is alive can still answer on a new connection.
func (h *heartbeat) handleReset(patience time.Duration) (began bool) {
	began = !h.suspected
	if verdictAt := h.now.Mono + patience/5; began || verdictAt < h.verdictAt {
		h.suspected, h.wasReset, h.verdictAt = true, true, verdictAt
	}
	return began
}

func (h *heartbeat) handlePong(pong message) {
	if h.partner.Key != "" && pong.key == h.partner.Key {
		h.heardAt, h.fitness, h.suspected, h.wasReset = h.now.Mono, pong.fitness, false, false
	}
}

// silent reports whether the partner has been silent for long enough to be replaced.
func (h *heartbeat) silent() bool { return h.suspected && h.reached(h.verdictAt) }
