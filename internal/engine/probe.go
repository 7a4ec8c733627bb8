package engine

import "github.com/godmutex/go-dmutex/internal/algorithm"

// A finding is what a probe has found at one member or, combined, at all.
type finding uint8

const (
	foundReader finding = 1 << iota
	foundWriterWaiting

	// A reader has no quarrel with readers, unless a writer waits behind them. The two may be at different members.
	foundBusy = foundReader | foundWriterWaiting
)

// findings are what a probe in each mode finds.
type findings [2]finding

type probeID struct {
	from int
	id   uint64
}

// A probe is some member's try, as each member sees it.
type probe struct {
	probeID
	mode algorithm.Mode
	told finding
}

// probes are those that stand at one lock. Any number of tries may begin or end in one event, during which the lease
// is not renewed, so nothing that is done for one of them looks at the rest.
type probes struct {
	standing list[probe]
	byID     map[probeID]*element[probe]
	told     findings // to all of them
}

func (s *session) addProbe(l *lock, id probeID, mode algorithm.Mode) {
	s.answerProbes(l)
	found, p := l.findings(), probe{probeID: id, mode: mode}
	if s.tell(&p, found); p.told == foundBusy {
		return
	}
	l.removeProbe(id)
	if l.probes == nil {
		l.probes = &probes{byID: map[probeID]*element[probe]{}, told: found}
	}
	l.probes.byID[id] = &element[probe]{value: p}
	l.probes.standing.pushBack(l.probes.byID[id])
}

func (l *lock) removeProbe(id probeID) {
	if l.probes == nil || l.probes.byID[id] == nil {
		return
	}
	l.probes.standing.remove(l.probes.byID[id])
	if delete(l.probes.byID, id); l.probes.standing.empty() {
		l.probes = nil
	}
}

// answerProbes tells the probes of a lock what has changed, and removes those that have found it busy.
func (s *session) answerProbes(l *lock) {
	if l.probes == nil || l.probes.told == l.findings() {
		return
	}
	l.probes.told = l.findings()
	var answered []probeID
	for p := range l.probes.standing.all() {
		if s.tell(p, l.probes.told); p.told == foundBusy {
			answered = append(answered, p.probeID)
		}
	}
	for _, id := range answered {
		l.removeProbe(id)
	}
}

func (s *session) tell(p *probe, found findings) {
	if found[p.mode]&^p.told != 0 {
		p.told |= found[p.mode]
		s.send(p.from, &message{topic: topicFinding, id: p.id, finding: p.told})
	}
}

func (l *lock) findings() (found findings) {
	if l.lost() {
		return found
	}
	for p := range l.holders.all() {
		if !p.request.trying() {
			found[algorithm.Exclusive], found[algorithm.Shared] = foundBusy, foundBusy
			if p.request.mode == algorithm.Shared {
				found[algorithm.Shared] = foundReader
			}
			break
		}
	}
	if l.waitingWriters > 0 {
		found[algorithm.Shared] |= foundWriterWaiting
	}
	return found
}

// countWriter counts a request that begins or ends waiting for l, if it is a writer that is prepared to wait.
func (l *lock) countWriter(r *Request, change int32) {
	if r.mode == algorithm.Exclusive && !r.trying() {
		l.waitingWriters += change
	}
}
