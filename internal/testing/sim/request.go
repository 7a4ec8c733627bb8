package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// A request is one acquisition as its caller sees it. The judge goes by this record, and never asks the engine.
type request struct {
	engine.Options
	inner   engine.Request
	number  int
	process *process
	name    string
	names   []string // distinct; for a semaphore, that of the slot once it is granted

	state                         engine.State
	token                         int64
	askedAt, answeredAt           time.Duration
	lostAt, revokedAt, releasedAt time.Duration // zero unless that has happened

	// The caller's part.
	onAnswer  func()
	keepUntil time.Duration

	// The judge's notes.
	lapses        uint64        // of its process, when it was released
	missed        time.Duration // by the clock of its process, when it was answered
	supersededBy  *request      // was granted while this one's process was paused
	firstInLineAt time.Duration // since when nothing at its own member is ahead of it, or never
	timesPassed   int           // while it waits for a slot
	revokedBy     string
	overtakenAt   map[*process]time.Duration
}

var stateNames = [...]string{
	engine.Waiting: "waiting", engine.Held: "held", engine.Lost: "lost", engine.Released: "released",
	engine.Busy: "busy", engine.NoLease: "refused for want of a lease", engine.Closed: "refused by a closing member",
	engine.Revoked: "revoked",
}

func (r *request) String() string {
	text := fmt.Sprintf("#%d of %s for %q", r.number, r.process.addr, r.names)
	if r.awaitsSlot() {
		text = fmt.Sprintf("#%d of %s for one of %d slots of %q", r.number, r.process.addr, r.Slots, r.name)
	}
	if r.Shared {
		text += " shared"
	}
	if r.Limited {
		text += fmt.Sprintf(" within %v", r.MaxWait)
	}
	if r.MinHold > 0 {
		text += fmt.Sprintf(" for at least %v", r.MinHold)
	}
	if r.MaxHold > 0 {
		text += fmt.Sprintf(" for at most %v", r.MaxHold)
	}
	if r.token != 0 {
		text += fmt.Sprintf(" with token %#x", r.token)
	}
	return text
}

func (r *request) conflicts(other *request) bool { return !r.Shared || !other.Shared }
func (r *request) held() bool                    { return r.state == engine.Held }
func (r *request) waiting() bool                 { return r.state == engine.Waiting }
func (r *request) answered() bool                { return !r.waiting() }
func (r *request) lost() bool                    { return r.lostAt != 0 }
func (r *request) isTry() bool                   { return r.Limited && r.MaxWait == 0 }

// minHoldDueAt returns a time by which a hold's MinHold has run out on its member's clock, which stops during a suspend.
func (r *request) minHoldDueAt() time.Duration {
	return r.answeredAt + atMost(r.MinHold) + r.process.clock.missed - r.missed
}

// overAt returns a time from which a request that was granted has certainly stopped keeping its names.
func (r *request) overAt() time.Duration {
	switch {
	case r.lost():
		return r.lostAt
	case r.revokedAt != 0:
		return r.revokedAt
	case r.releasedAt != 0 && r.MinHold > 0: // a paused process ends a MinHold late
		return max(r.releasedAt, r.minHoldDueAt(), r.process.wokeAt)
	case r.releasedAt != 0:
		return r.releasedAt
	}
	return never
}

// acquire starts a request. Its onAnswer may be set afterwards, as that runs in an event of its own.
func (p *process) acquire(name string, options engine.Options) *request {
	w := p.world
	w.requests++
	r := &request{Options: options, number: w.requests, process: p, name: name, firstInLineAt: never}
	if options.Slots == 0 {
		r.names = slices.Compact(slices.Sorted(slices.Values(append([]string{name}, options.Also...))))
	}
	r.inner.Owner = r
	p.do(func() {
		w.logf("%v is asked", r)
		r.askedAt = w.now
		w.judge.asked(r)
		p.pacer.NoteRequest(p.time().Mono)
		p.member.Acquire(p.time(), &r.inner, name, options)
	})
	return r
}

func (p *process) lock(name string) *request { return p.acquire(name, engine.Options{}) }

// release ends the request, whether it waits, is held, is lost or is revoked.
func (r *request) release() {
	p := r.process
	p.do(func() {
		p.member.Check(p.time())
		withdrawn := r.waiting()
		if r.waiting() || r.held() || r.state == engine.Lost || r.state == engine.Revoked {
			p.world.logf("%v is released", r)
			p.world.judge.released(r)
			r.state, r.releasedAt = engine.Released, p.world.now
		}
		p.member.Release(p.time(), &r.inner)
		if !withdrawn {
			p.pacer.NoteRelease(p.time().Mono)
		}
	})
}

// Answered implements member.Host.
func (p *process) Answered(inner *engine.Request) {
	w, r := p.world, inner.Owner.(*request)
	if !r.waiting() {
		w.failf("%v is answered though it is %s", r, stateNames[r.state])
	}
	r.token, r.answeredAt, r.missed = inner.Token(), w.now, p.clock.missed
	w.logf("%v is %s", r, stateNames[inner.State()])
	w.judge.answered(r, inner.State())
	r.state = inner.State()
	p.after(0, func() {
		if r.onAnswer != nil {
			r.onAnswer()
		}
	})
}

// Lapsed implements member.Host. This is the moment at which the driver tells the owners of all holds.
func (p *process) Lapsed(cause error) {
	for _, r := range p.world.judge.holdsOf(p) {
		r.lose(cause)
	}
}

// Lost implements member.Host. After a lapse the engine comes to each hold some time later.
func (p *process) Lost(inner *engine.Request, cause error) { inner.Owner.(*request).lose(cause) }

func (r *request) lose(cause error) {
	if w := r.process.world; !r.lost() {
		w.logf("%v is lost: %v", r, cause)
		w.judge.lost(r, cause)
		r.state, r.lostAt = engine.Lost, w.now
	}
}
