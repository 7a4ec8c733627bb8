package termmodel

import (
	"fmt"
	"hash/maphash"
	"slices"
)

// A scenario bounds what may happen.
type scenario struct {
	size, founders id // members that are no founders may be admitted later

	termLimit          uint8
	viewLimit          int
	evictionLimit      int
	noteLimit          uint8 // unacknowledged, for each deputy
	lastAppointingTerm uint8 // later terms have no deputy
	candidates         set   // who may be appointed

	startsWithDeputy, dropsDeputies, hasReleasedWriter bool
}

// A step is one thing that may happen, with its arguments.
type step struct {
	text string
	take func() bool
}

func (x *model) steps() (steps []step) {
	add := func(take func(a, b id) bool, a, b id, format string, args ...any) {
		steps = append(steps, step{fmt.Sprintf(format, args...), func() bool { return take(a, b) }})
	}
	add(x.dropDeputy, 0, 0, "a view without a deputy is written")
	add(x.applyNamingWrite, 0, 0, "the write that names a deputy takes effect")
	add(x.writeAsReleased, nobody, 0, "a released process writes a view")
	for m := id(1); m <= x.size; m++ {
		add(x.evict, m, 0, "a view evicts %d", m)
		add(x.admit, m, 0, "a view admits %d", m)
		add(x.writeAsReleased, m, 0, "a released process writes a view that evicts %d", m)
		add(x.beginTerm, m, nobody, "a view begins a term of %d", m)
		add(x.release, m, 0, "%d releases", m)
		add(x.appoint, m, nobody, "%d ends the appointment", m)
		add(x.sendNamingWrite, m, 0, "%d sends a write that names its deputy", m)
		for epoch := uint8(1); int(epoch) < x.viewLimit; epoch++ {
			add(func(m, _ id) bool { return x.readView(m, epoch) }, m, 0, "%d reads view %d", m, epoch)
		}
		for term := uint8(1); term <= x.termLimit; term++ {
			add(func(m, _ id) bool { return x.receiveAtMember(m, term) }, m, 0, "%d hears from the coordinator of term %d", m, term)
		}
		for other := id(1); other <= x.size; other++ {
			add(x.grant, m, other, "%d grants to %d", m, other)
			if other != m {
				add(x.beginTerm, m, other, "a view begins a term of %d and evicts %d", m, other)
				add(x.receiveAtCoordinator, m, other, "coordinator %d hears from %d", m, other)
				add(x.hearStandIn, m, other, "%d stands in for %d", m, other)
				add(x.appoint, m, other, "%d appoints %d", m, other)
			}
		}
	}
	return steps
}

// check returns the promise that the state breaks, or "". A member with a grant may draw a token at any moment, and
// the worst case for the next holder is that it has just done so, with the latest epoch. So check also draws that token.
func (x *model) check() (broken string) {
	holder := nobody
	for m := id(1); m <= x.size; m++ {
		if x.members[m].hasGrant && holder != nobody {
			return exclusion
		} else if x.members[m].hasGrant {
			holder = m
		}
	}
	if holder == nobody {
		return ""
	}
	if !x.members[holder].clock {
		return risingTokens
	}
	x.tokenEpoch = x.epoch
	for m := id(1); m <= x.size; m++ {
		x.members[m].clock = m == holder
		for term := uint8(1); term <= x.termLimit; term++ {
			x.links[term][m].toCoordinator &^= clockBits
			x.links[term][m].toMember &^= clockBits
			x.standIns[term][m].clock = false
		}
	}
	return ""
}

const (
	exclusion    = "exclusion"
	risingTokens = "rising tokens"
)

// forget clears what can no longer have an effect, so that states which differ only in that are visited once.
func (x *model) forget() {
	oldest := x.epoch
	var heard, gathering [maxTerms + 1]bool // the term's coordinator may still take messages, or stand-ins
	for m := id(1); m <= x.size; m++ {
		if self := x.members[m]; x.latest().members.has(m) {
			oldest = min(oldest, self.epoch)
		}
	}
	for _, v := range x.views[oldest : x.epoch+1] {
		if c := v.coordinator; c != nobody && !x.evicted.has(c) && !x.viewOf(c).outlived(v.term) {
			heard[v.term] = true
			gathering[v.term] = x.viewOf(c).term != v.term || !x.members[c].inView || x.members[c].table.awaited != 0
		}
	}
	hearsOldTerms := !x.obeys(takeNoOldGrant) || !x.obeys(acknowledgeNoOldNote)
	for term := uint8(1); term <= x.termLimit; term++ {
		for m := id(1); m <= x.size; m++ {
			if x.evicted.has(m) || x.members[m].inView && x.viewOf(m).outlived(term) && !hearsOldTerms {
				x.links[term][m].toMember = 0
			}
			if !heard[term] {
				x.links[term][m].toCoordinator = 0
			}
			if !gathering[term] {
				x.standIns[term][m] = standIn{}
			}
		}
	}
	clear(x.views[:oldest])
}

// An outcome is the result of exploring a scenario.
type outcome struct {
	states int
	broken string   // the promise, or "" if all are kept
	story  []string // the fewest steps that break it

	// These show that the scenario reaches what the protocol is for.
	grantsBesideSilentCoordinator, grantsBesideSilentMember, keepsAName bool
}

// explore visits every state of a scenario, breadth first. It knows a state by a 64-bit hash, so among ten million it
// overlooks one in about three runs of a million.
func explore(s scenario, without rule) (result outcome) {
	type origin struct {
		parent uint32
		step   uint16
	}
	x := &model{scenario: s, without: without}
	steps, seed := x.steps(), maphash.MakeSeed()
	seen, origins := map[uint64]struct{}{}, []origin{{}}
	level, next := []state{x.start()}, []state(nil)
	for number := uint32(0); len(level) > 0; level, next = next, level[:0] {
		for i := range level {
			x.state = level[i]
			x.noteWhatIsReached(&result)
			for index, step := range steps {
				if !step.take() {
					continue
				}
				if result.broken = x.check(); result.broken != "" {
					result.story = []string{step.text}
					for at := number; at != 0; at = origins[at].parent {
						result.story = append(result.story, steps[origins[at].step].text)
					}
					slices.Reverse(result.story)
					result.states = len(origins)
					return result
				}
				x.forget()
				hash := maphash.Comparable(seed, x.state)
				if _, again := seen[hash]; !again {
					seen[hash] = struct{}{}
					next, origins = append(next, x.state), append(origins, origin{number, uint16(index)})
				}
				x.state = level[i]
			}
			number++
		}
	}
	result.states = len(origins)
	return result
}

func (x *model) noteWhatIsReached(result *outcome) {
	for c := id(1); c <= x.size; c++ {
		t, v := x.members[c].table, x.viewOf(c)
		if !x.leads(c) || t.awaited != 0 {
			continue
		}
		result.keepsAName = result.keepsAName || t.kept != 0
		if silent := v.members &^ t.reported; t.granted != 0 {
			result.grantsBesideSilentCoordinator = result.grantsBesideSilentCoordinator || silent.has(v.previous.coordinator)
			result.grantsBesideSilentMember = result.grantsBesideSilentMember || silent&^only(v.previous.coordinator) != 0
		}
	}
}
