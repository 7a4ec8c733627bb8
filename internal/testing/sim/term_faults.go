package sim

// These faults aim at the coordinator and the deputy of a term. Faults that pick their victims at random seldom make one
// hand-over follow another, or leave an office holder behind in an old view.

// withOfficer strikes the coordinator (0) or the deputy (1), if there is one and it runs.
func (t *trial) withOfficer(rank int, strike func(*process)) {
	if officers := t.officers(); rank < len(officers) {
		if p := officers[rank]; !p.dead && !p.paused && !p.closing {
			strike(p)
		}
	}
}

// chainHandOvers silences a member, and then ends several terms in quick succession.
func (t *trial) chainHandOvers() {
	if p, ok := t.running(); ok {
		p.pause()
		t.after(t.leases(0.5)+t.upTo(t.Lease/2), p.wake)
	}
	gap := pick(t.rand, 20*t.latency, t.Lease/10, t.Lease/5)
	at := t.upTo(gap)
	for range 2 + t.rand.IntN(2) {
		t.during(at, func() { t.withOfficer(0, t.endTerm) })
		at += gap/2 + t.upTo(gap)
	}
}

func (t *trial) endTerm(coordinator *process) {
	if t.chance(0.3) {
		coordinator.pause()
		t.after(t.Lease/10+t.upTo(t.Lease/5), coordinator.wake)
		return
	}
	coordinator.shutDown(t.Lease)
	for _, r := range t.judge.holdsOf(coordinator) {
		r.release()
	}
	t.reviveWhenStopped(coordinator.machine)
}

// slowCoordinator makes the coordinator late for everything, though never so late that it counts as silent.
func (t *trial) slowCoordinator() {
	end := t.now + t.Lease + t.upTo(2*t.Lease)
	t.withOfficer(0, func(p *process) {
		p.stutter(t.Lease/20, t.Lease/100, func() bool { return t.healed || t.now >= end })
	})
}

// strandOfficer cuts off an office holder, perhaps with one companion, and keeps new views from them. They go on in
// their old term with valid leases, while the others begin a new one.
func (t *trial) strandOfficer() {
	t.withOfficer(t.rand.IntN(2), func(p *process) {
		stranded := []*machine{p.machine, pick(t.rand, p.machine, pick(t.rand, t.machines...))}
		var others []*machine
		for _, m := range t.machines {
			if m != stranded[0] && m != stranded[1] {
				others = append(others, m)
			}
		}
		t.cutAll(stranded, others)
		for _, m := range stranded {
			t.store.blind[m] = true
			t.after(t.span(), func() { delete(t.store.blind, m) })
		}
	})
}
