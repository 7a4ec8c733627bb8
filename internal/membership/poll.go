package membership

import "time"

// A poll finds out which members this one can reach, and how fit they are for office. While it runs, it keeps asking
// those whose answers are missing or growing old.
type poll struct {
	*environment
	presence *presence
	ping     func(Member)

	running     bool
	startedAt   time.Duration
	nextRoundAt time.Duration
	answers     map[string]answer // by the key of a member
	settlesAt   time.Duration     // PollWait after the first answer; it has no meaning before that answer
}

type answer struct {
	fitness
	at time.Duration
}

// restart begins anew, so that every answer is to a question that was asked from now on.
func (p *poll) restart() {
	p.running, p.startedAt, p.nextRoundAt, p.answers = true, p.now.Mono, p.now.Mono, map[string]answer{}
}

func (p *poll) stop() { p.running, p.answers = false, nil }

func (p *poll) step(needed bool) {
	if !needed {
		p.stop()
		return
	}
	if !p.running {
		p.restart()
	}
	if p.reached(p.nextRoundAt) {
		p.nextRoundAt = p.now.Mono + p.lease.OfficeHeartbeat()
		for _, peer := range p.presence.peers() {
			if a, ok := p.answers[peer.Key]; !ok || p.since(a.at) >= p.lease.PollValidity()/2 {
				p.ping(peer)
			}
		}
	}
	p.wakeAt(p.nextRoundAt)
	if len(p.answers) > 0 {
		p.wakeAt(p.settlesAt)
	}
}

func (p *poll) handlePong(pong message) {
	if p.running && pong.askedAt >= p.startedAt && p.presence.view.Position(pong.key) >= 0 {
		if len(p.answers) == 0 {
			p.settlesAt = p.now.Mono + p.lease.PollWait()
		}
		p.answers[pong.key] = answer{fitness: pong.fitness, at: p.now.Mono}
	}
}

func (p *poll) answerOf(member Member) (_ fitness, ok bool) {
	a, ok := p.answers[member.Key]
	return a.fitness, ok && p.since(a.at) < p.lease.PollValidity()
}

// endedWithin reports whether everybody has answered, or the poll has run for the given time.
func (p *poll) endedWithin(d time.Duration) bool {
	return p.running && (p.since(p.startedAt) >= d || p.allAnswered())
}

func (p *poll) allAnswered() bool {
	for position, member := range p.presence.view.Members {
		if _, ok := p.answerOf(member); !ok && position != p.presence.self && !member.IsClient() {
			return false
		}
	}
	return true
}

// settled reports whether it is time to choose among those who have answered. The wait for the others counts from
// the first answer. If it counted from the question, it would be over by then wherever a round trip takes longer than
// PollWait. The first to answer would get the office, and lose it to a preferred member in a second hand-over.
func (p *poll) settled() bool {
	return p.running && (len(p.answers) > 0 && p.reached(p.settlesAt) || p.allAnswered())
}

// thirdAnswered reports whether a member other than the suspect has answered, or there is no such member. Without that,
// it may well be this member that is cut off.
func (p *poll) thirdAnswered(suspect string) bool {
	thirds := 0
	for _, peer := range p.presence.peers() {
		if peer.Key != suspect {
			if _, ok := p.answerOf(peer); ok {
				return true
			}
			thirds++
		}
	}
	return thirds == 0
}
