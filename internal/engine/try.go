package engine

// A try is an ordinary request plus a standing probe at every member, this one included. It ends when it is granted,
// or when the answers show that the lock is really in use. A cached grant is not a use, and neither is another try
// that is still under way, so of several members that try a free lock one wins.
type try struct {
	active bool   // MaxWait has run out
	probe  uint64 // zero if none is out
	heard  finding

	// The probe goes to the other members only if this one has not settled the matter, and once the link has room.
	spread   bool
	unspread element[*Request]
}

func (r *Request) trying() bool { return r.extra != nil && r.extra.try.active }

func (e *Engine) beginTry(r *Request) {
	if e.session == nil {
		e.refuse(r, NoLease)
		return
	}
	r.awaited().countWriter(r, -1)
	e.session.startProbe(r)
}

func (s *session) startProbe(r *Request) {
	s.lastProbe++
	t, l := &r.extra.try, r.awaited()
	*t = try{active: true, probe: s.lastProbe, unspread: element[*Request]{value: r}}
	s.tries[t.probe] = r
	s.unspread.pushBack(&t.unspread)
	if l.lost() || r.barred() {
		s.send(s.view.Self, &message{topic: topicFinding, id: t.probe, finding: foundBusy})
	} else {
		s.addProbe(l, probeID{from: s.view.Self, id: t.probe}, r.mode)
	}
}

// spreadProbes sends the other members as many probes as the link has room for.
func (s *session) spreadProbes() {
	for !s.unspread.empty() && !s.link.Congested() {
		r := s.unspread.front.value
		s.unspread.remove(&r.extra.try.unspread)
		r.extra.try.spread = true
		s.sendOthers(&message{topic: topicProbe, name: r.awaited().name, mode: r.mode, id: r.extra.try.probe})
	}
}

func (s *session) endProbe(r *Request, l *lock) {
	t := &r.extra.try
	if t.probe == 0 {
		return
	}
	if t.spread {
		s.sendOthers(&message{topic: topicEndProbe, name: l.name, id: t.probe})
	} else {
		s.unspread.remove(&t.unspread)
	}
	l.removeProbe(probeID{from: s.view.Self, id: t.probe})
	delete(s.tries, t.probe)
	t.probe = 0
}

func (s *session) handleFinding(m *message) {
	if r := s.tries[m.id]; r != nil {
		if r.extra.try.heard |= m.finding; r.extra.try.heard == foundBusy {
			s.engine.refuse(r, Busy)
		}
	}
}
