package sim

import (
	"fmt"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
)

// An inquiry is a watch or a revocation as its caller sees it.
type inquiry struct {
	inner   engine.Inquiry
	process *process
	name    string
	token   int64 // of the hold to revoke; zero for a watch

	askedAt time.Duration
	state   engine.InquiryState
	holders []grant.Holder // the latest answer
	newest  *request       // of all the holds that it has shown, the one with the greatest token
	revoked bool           // a revocation's answer
	answers int
	ended   bool

	onHeard func() // runs in an event of its own
}

func (q *inquiry) String() string {
	if q.token != 0 {
		return fmt.Sprintf("the revocation by %s of %q with token %#x", q.process.addr, q.name, q.token)
	}
	return fmt.Sprintf("the watch by %s of %q since %v", q.process.addr, q.name, q.askedAt)
}

func (q *inquiry) answered() bool { return q.state == engine.Answered }

// shows reports whether the latest answer has a hold.
func (q *inquiry) shows(r *request) bool { return includes(q.holders, r) }

func (p *process) watch(name string) *inquiry { return p.revoke(name, 0) }

func (p *process) revoke(name string, token int64) *inquiry {
	w, q := p.world, &inquiry{process: p, name: name, token: token}
	q.inner.Owner = q
	p.do(func() {
		if q.ended {
			return
		}
		q.askedAt = w.now
		w.logf("%v begins", q)
		if w.judge.inquired(q); token == 0 {
			p.member.Watch(p.time(), &q.inner, name)
		} else {
			p.member.Revoke(p.time(), &q.inner, name, token)
		}
	})
	return q
}

func (q *inquiry) end() {
	p := q.process
	p.do(func() {
		p.member.EndInquiry(p.time(), &q.inner)
		if !q.ended {
			p.world.logf("%v ends", q)
			q.ended = true
			p.world.judge.inquiryEnded(q)
		}
	})
}

// Heard implements member.Host.
func (p *process) Heard(inner *engine.Inquiry) {
	w, q := p.world, inner.Owner.(*inquiry)
	if q.ended {
		w.failf("%v is answered though it has ended", q)
	}
	w.logf("%v is in state %d, with %+v", q, inner.State(), inner.Holders())
	w.judge.heard(q, inner)
	if q.state, q.holders = inner.State(), inner.Holders(); q.answered() {
		if q.answers++; q.answers == 1 {
			q.revoked = inner.Revoked()
		}
	}
	p.after(0, func() {
		if q.onHeard != nil {
			q.onHeard()
		}
	})
}

// Revoked implements member.Host.
func (p *process) Revoked(inner *engine.Request, by string) {
	r := inner.Owner.(*request)
	p.world.logf("%v is revoked by %q", r, by)
	p.world.judge.revoked(r, by)
	r.state, r.revokedAt = engine.Revoked, p.world.now
}
