package membership

import (
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
)

// officeHost is the part of Host that concerns terms.
type officeHost interface {
	HandOverComplete() bool
	NeedsNewTerm() bool
	AppointDeputy(key string)
	DeputyInformed() bool
}

// An office keeps a live coordinator and a live deputy in the view. The two watch each other, and each replaces the
// other when it falls silent, by writing a view. If both try, the store's compare-and-swap lets one win.
//
// A wrong suspicion is harmless, because whoever loses an office stays a member and keeps its holds. The one rule that
// safety depends on is that of the appointment, in coordinator.go.
type office struct {
	*environment
	host     officeHost
	presence *presence
	outbox   *outbox

	pace      paceMeter
	ranking   ranking
	poll      poll
	heartbeat heartbeat

	// These last for one term, and only at its coordinator.
	appointment appointment
	review      review
	testsLinks  bool // a cut ends here, and the poll shows how many more do

	// candidateUntil is for how long this member's answer to the deputy's poll may yet make it the coordinator. If it left
	// meanwhile, that term would never open, and the next could not learn the silent coordinator's names from the deputy.
	candidateUntil time.Duration

	leaving  bool
	giveUpAt time.Duration // when a member that is leaving stops waiting to be replaced

	wanted *officeChange // what the last step found that the next view should change, or nil
}

// An officeChange begins a term or changes its deputy.
type officeChange struct {
	candidates []candidate // for a new term; if there are none, the term goes on
	deputy     string      // of the term that goes on
	ousted     string      // the member that loses its office for silence or slowness, if any
	counter    *uint64
}

func newOffice(env *environment, host officeHost, here *presence, out *outbox) *office {
	o := &office{
		environment: env, host: host, presence: here, outbox: out,
		pace: paceMeter{environment: env}, ranking: ranking{environment: env},
	}
	o.poll = poll{environment: env, presence: here, ping: o.ping}
	o.heartbeat = heartbeat{environment: env, ping: o.ping}
	return o
}

// reset follows the end of this member's time in a term.
func (o *office) reset() {
	o.appointment, o.review, o.testsLinks, o.wanted = appointment{}, review{}, false, nil
	o.candidateUntil = 0
	o.heartbeat.watch(Member{})
	o.poll.stop()
}

func (o *office) ping(to Member) {
	o.outbox.send(to, message{kind: kindPing, epoch: o.presence.view.Epoch, key: o.presence.key(), askedAt: o.now.Mono})
}

func (o *office) handlePing(from Member, askedAt time.Duration) {
	if term := o.presence.term(); term != nil && from.Key == term.Deputy && !o.leaving {
		o.candidateUntil = o.now.Mono + o.ranking.patience() + o.lease.StoreOverlap()
	}
	if o.presence.entered() {
		o.outbox.send(from, message{
			kind: kindPong, epoch: o.presence.view.Epoch, key: o.presence.key(), askedAt: askedAt,
			fitness: fitness{pace: o.pace.current(), leaving: o.leaving},
		})
	}
}

func (o *office) handlePong(pong message) {
	o.heartbeat.handlePong(pong)
	o.poll.handlePong(pong)
}

func (o *office) handleReset(addr string) {
	partner := o.heartbeat.partner
	if partner.Key != "" && address.New(addr).Equal(address.New(partner.Addr)) && o.heartbeat.handleReset(o.ranking.patience()) {
		o.poll.restart()
	}
}

func (o *office) stepDown() {
	if o.leaving {
		return
	}
	o.leaving, o.giveUpAt = true, o.now.Mono+o.lease.StepDownTimeout()
	if o.presence.isCoordinator() {
		o.poll.restart()
	} else if o.presence.isDeputy() {
		o.handlePing(o.member(o.presence.term().Coordinator), 0) // which saves waiting for its next heartbeat
	}
}

func (o *office) held() bool {
	term := o.presence.term()
	if term == nil || o.leaving && o.reached(o.giveUpAt) {
		return false
	}
	switch key := o.presence.key(); key {
	case term.Coordinator:
		noSuccessor := o.leaving && o.poll.endedWithin(o.ranking.patience()) && o.candidates() == nil
		return !noSuccessor
	case term.Deputy:
		return true
	default:
		wasInOffice := key == term.Previous.Coordinator || key == term.Previous.Deputy
		return wasInOffice && !o.host.HandOverComplete() || !o.reached(o.candidateUntil)
	}
}

// step takes whether a listed cut ends at this member.
func (o *office) step(hasCut bool) {
	o.wanted = nil
	if o.presence.term() == nil {
		return
	}
	if o.leaving {
		o.wakeAt(o.giveUpAt)
		o.wakeAt(o.candidateUntil)
	}
	switch {
	case o.presence.isCoordinator():
		o.testsLinks = hasCut
		o.wanted = o.stepAsCoordinator()
	case o.presence.isDeputy():
		o.wanted = o.stepAsDeputy()
	default:
		o.heartbeat.watch(Member{})
		o.poll.stop()
	}
	if o.wanted == nil && o.host.NeedsNewTerm() {
		sitting := o.member(o.presence.term().Coordinator)
		o.wanted = &officeChange{candidates: []candidate{{Member: sitting}}}
	}
}

func (o *office) stepHeartbeat(partner Member) {
	if o.heartbeat.watch(partner); o.heartbeat.step(o.ranking.patience()) {
		o.poll.restart()
	}
}

// stepAsDeputy deposes a coordinator that is silent, in favour of the best member that has answered since.
func (o *office) stepAsDeputy() *officeChange {
	coordinator := o.presence.term().Coordinator
	o.stepHeartbeat(o.member(coordinator))
	o.poll.step(o.heartbeat.suspected)
	if !o.heartbeat.silent() || !o.poll.thirdAnswered(coordinator) {
		return nil
	}
	change := &officeChange{candidates: o.candidates(), ousted: coordinator, counter: &o.counters.TermsForSilence}
	if !o.leaving || change.candidates == nil {
		change.candidates = append(change.candidates, o.ranking.candidate(o.member(o.presence.key()), o.pace.current()))
	}
	if o.heartbeat.wasReset {
		change.counter = &o.counters.TermsForReset
	}
	return change
}

// member returns a member of the entered view, which must have the key.
func (o *office) member(key string) Member {
	return o.presence.view.Members[o.presence.view.Position(key)]
}

// candidates returns the other members that have answered the poll and are not leaving.
func (o *office) candidates() (candidates []candidate) {
	for _, peer := range o.presence.peers() {
		if f, ok := o.poll.answerOf(peer); ok && !f.leaving {
			candidates = append(candidates, o.ranking.candidate(peer, f.pace))
		}
	}
	return candidates
}

// failsLinkTest reports whether this is a coordinator with a cut, and the member does not answer it either. Idle links
// show no silence, so without this test an isolated coordinator would drive out the busy members one by one.
func (o *office) failsLinkTest(member Member) bool {
	_, ok := o.poll.answerOf(member)
	return o.testsLinks && !ok && !member.IsClient() && o.poll.running && o.since(o.poll.startedAt) >= o.lease.OfficeSilence()
}

// apply puts a change into a view that is about to be written in place of base.
func (o *office) apply(change *officeChange, base, view *View) {
	view.ousted = change.ousted
	if change.candidates != nil {
		beginTerm(base, view, change.candidates)
	} else {
		continueTerm(base, view)
		if view.Term.Deputy = change.deputy; change.deputy != "" {
			o.appointment.namedOver = base.Epoch
		}
	}
	if change.ousted != "" && o.limiter.Allow(o.now.Mono, change.ousted) {
		o.config.Logger.Info("replacing a coordinator or deputy that is silent or slow",
			zap.String("member", o.member(change.ousted).Addr))
	}
}
