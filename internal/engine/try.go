package engine

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A try is an ordinary request plus a standing probe at every member, this one included. It ends when it is granted,
// or when the answers show that the lock is really in use. A cached grant is not a use, and neither is another try
// that is still under way, so of several members that try a free lock one wins.
type try struct {
	active bool   // MaxWait has run out
	probe  uint64 // zero if none is out
	heard  finding
}

// A finding is what a probe has found at one member or, combined, at all.
type finding uint8

const (
	foundReader finding = 1 << iota
	foundWriterWaiting

	// A reader has no quarrel with readers, unless a writer waits behind them. The two may be at different members.
	foundBusy = foundReader | foundWriterWaiting
)

// A probe is some member's try, as the others see it.
type probe struct {
	id   uint64
	from int
	mode algorithm.Mode
	told finding
}

type probes struct{ standing []probe }

func (r *Request) trying() bool { return r.extra != nil && r.extra.try.active }

func (e *Engine) beginTry(r *Request) {
	if e.session == nil {
		e.refuse(r, NoLease)
		return
	}
	r.extra.try.active = true
	e.session.wantProbe(r)
}

// wantProbe has a probe sent for r, unless it is answered here first. That takes a message to this member itself,
// which arrives once the locks have settled.
func (s *session) wantProbe(r *Request) {
	s.lastProbe++
	r.extra.try = try{active: true, probe: s.lastProbe}
	s.tries[s.lastProbe] = &openTry{request: r}
	s.sendProbe(s.view.Self, r)
}

// wantProbes is wantProbe for those of a lock's tries that have no probe out.
func (s *session) wantProbes(l *lock) {
	for p := range l.waiters.all() {
		if p.request.trying() && p.request.extra.try.probe == 0 {
			s.wantProbe(p.request)
		}
	}
}

// An openTry is a try of this member whose probe stands.
type openTry struct {
	request *Request
	spread  bool // the other members have the probe too
}

func (s *session) sendProbe(to int, r *Request) {
	s.send(to, &message{topic: topicProbe, name: r.awaited().name, mode: r.mode, id: r.extra.try.probe})
}

func (s *session) handleProbe(from int, m *message) {
	if from == s.view.Self && !s.spreadProbe(m.id) {
		return
	}
	l := s.engine.lockNamed(m.name)
	if l.probes == nil {
		l.probes = new(probes)
	}
	l.probes.standing = append(l.probes.standing, probe{id: m.id, from: from, mode: m.mode})
}

// spreadProbe sends a probe of this member to the others, and reports whether it did. It need not if the try is over
// or fails on what this member knows alone.
func (s *session) spreadProbe(id uint64) bool {
	t := s.tries[id]
	if t == nil {
		return false
	}
	r := t.request
	l := r.awaited()
	switch {
	case l.lost() || l.findings()[r.mode] == foundBusy:
		s.engine.refuse(r, Busy)
	case s.link.Congested():
		s.endProbe(r, l)
		s.setStalled(l, true)
	default:
		t.spread = true
		for member := range s.others() {
			s.sendProbe(member, r)
		}
	}
	return t.spread
}

func (s *session) endProbe(r *Request, l *lock) {
	id := r.extra.try.probe
	if id == 0 {
		return
	}
	if s.tries[id].spread {
		s.broadcast(&message{topic: topicEndProbe, name: l.name, id: id})
	}
	delete(s.tries, id)
	r.extra.try.probe = 0
}

func (s *session) handleEndProbe(from int, m *message) {
	if l := s.engine.lockNamed(m.name); l.probes != nil {
		at := slices.IndexFunc(l.probes.standing, func(p probe) bool { return p.from == from && p.id == m.id })
		if at >= 0 {
			l.probes.standing = slices.Delete(l.probes.standing, at, at+1)
		}
	}
}

// findings returns what a probe in each mode finds here.
func (l *lock) findings() (found [2]finding) {
	if l.lost() {
		return found
	}
	for p := range l.holders.all() {
		if !p.request.trying() {
			found[algorithm.Exclusive], found[algorithm.Shared] = foundBusy, foundBusy
			if p.request.mode == algorithm.Exclusive {
				return found
			}
			found[algorithm.Shared] = foundReader
			break
		}
	}
	for p := range l.waiters.all() {
		if p.request.mode == algorithm.Exclusive && !p.request.trying() {
			found[algorithm.Shared] |= foundWriterWaiting
			break
		}
	}
	return found
}

func (s *session) answerProbes(l *lock) {
	if l.probes == nil {
		return
	}
	if found := l.findings(); found != [2]finding{} {
		for i := range l.probes.standing {
			if p := &l.probes.standing[i]; found[p.mode]&^p.told != 0 {
				p.told |= found[p.mode]
				s.send(p.from, &message{topic: topicFinding, id: p.id, finding: p.told})
			}
		}
		l.probes.standing = slices.DeleteFunc(l.probes.standing, func(p probe) bool { return p.told == foundBusy })
	}
	if len(l.probes.standing) == 0 {
		l.probes = nil
	}
}

func (s *session) handleFinding(m *message) {
	if t := s.tries[m.id]; t != nil {
		if t.request.extra.try.heard |= m.finding; t.request.extra.try.heard == foundBusy {
			s.engine.refuse(t.request, Busy)
		}
	}
}
