package algorithm_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
)

// A scenario says what the members may do with one name. The explorer tries all of it in every order: each request
// exclusive and shared, each made and released at any moment or never, and each link at any speed, also the one from
// a member to itself.
type scenario struct {
	requests    []int    // how many each member may make
	withdrawals uint8    // how many of them all may end before their grant
	clocks      []uint64 // each member's Lamport time at the start; zero if there are none
	narrowings
}

// narrowings are ways to make a scenario small enough.
type narrowings uint8

const (
	writersOnly narrowings = 1 << iota // no request is shared
	promptSelf                         // a member's message to itself arrives before anything else happens
)

const mostExplored = 7

// news is a set of releases: bit i is the last by member i as a reader, and byWriter is the last by a writer.
// Earlier ones need no bit, since they are causally before these.
type news uint8

const byWriter news = 1 << mostExplored

// A world is one state of the whole group.
type world struct {
	locals      [mostExplored]*localState
	heard       [mostExplored]news // the releases from which a chain of messages leads to each member
	released    news               // the releases since the last exclusive grant
	withdrawals uint8
	flight      []transit // by link, and the oldest first on each
}

type transit struct {
	packet event
	link   uint8
	news   news // what the sender had heard
}

// An explorer searches the worlds of a scenario depth first.
type explorer struct {
	*automaton
	narrowings
	seeds    [2]maphash.Seed
	finished map[[2]uint64]bool // false while a world is on the path; keyed by a 128-bit hash
	buffer   []byte
}

// explore returns the number of worlds, or the path to one that breaks the contract.
func explore(s subject, sc scenario) (worlds int, err error) {
	x := &explorer{
		automaton:  newAutomaton(s, len(sc.requests)),
		narrowings: sc.narrowings,
		seeds:      [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		finished:   map[[2]uint64]bool{},
	}
	first := world{withdrawals: sc.withdrawals}
	for who, requests := range sc.requests {
		origin := hostState{self: member(who), requests: requests}
		if sc.clocks != nil {
			origin.clock = sc.clocks[who]
		}
		first.locals[who] = x.replay(origin, nil).next
	}
	err = x.visit(&first)
	return len(x.finished), err
}

func (x *explorer) visit(w *world) error {
	key := x.key(w)
	if finished, seen := x.finished[key]; finished {
		return nil
	} else if seen { // requests are finite, so only messages can close a cycle
		return errors.New("livelock: messages go round for ever")
	}
	x.finished[key] = false
	if err := x.check(w); err != nil {
		return err
	}
	err := x.followAll(w)
	x.finished[key] = true
	return err
}

func (x *explorer) followAll(w *world) error {
	for i, t := range w.flight {
		if p := &x.packets[t.packet]; p.from == p.to && x.narrowings&promptSelf != 0 {
			return x.follow(*w, p.to, t.packet, i)
		}
	}
	for i, t := range w.flight {
		if i == 0 || w.flight[i-1].link != t.link {
			if err := x.follow(*w, x.packets[t.packet].to, t.packet, i); err != nil {
				return err
			}
		}
	}
	for who := range member(x.members) {
		for _, e := range x.choices(w, who) {
			if err := x.follow(*w, who, e, -1); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	mayAsk   = []event{askExclusive, askShared}
	mayLetGo = []event{letGo}
)

func (x *explorer) choices(w *world, who member) []event {
	switch local := w.locals[who]; {
	case local.phase == idle && local.requests > 0 && x.narrowings&writersOnly != 0:
		return mayAsk[:1]
	case local.phase == idle && local.requests > 0:
		return mayAsk
	case local.phase == holding, local.phase == waiting && w.withdrawals > 0:
		return mayLetGo
	}
	return nil
}

// follow visits the world that an event at a member leads to. If the event is a packet, it is flight[arriving].
func (x *explorer) follow(w world, who member, e event, arriving int) error {
	var room [32]transit
	w.flight = append(room[:0], w.flight...)
	switch before := w.locals[who]; {
	case arriving >= 0:
		w.heard[who] |= w.flight[arriving].news
		w.flight = slices.Delete(w.flight, arriving, arriving+1)
	case before.phase == waiting:
		w.withdrawals--
	case before.phase == holding && before.mode == shared:
		w.release(who, 1<<who)
	case before.phase == holding:
		w.release(who, byWriter)
	}

	step := x.step(w.locals[who], e)
	w.locals[who] = step.next
	for _, packet := range step.sends {
		w.send(transit{packet, uint8(who*mostExplored + x.packets[packet].to), w.heard[who]})
	}
	err := step.err
	if err == nil && step.granted {
		err = w.enter(who)
	}
	if err == nil {
		err = x.visit(&w)
	}
	if err != nil {
		return fmt.Errorf("%s\n%w", x.describeEvent(who, e), err)
	}
	return nil
}

func (w *world) send(t transit) {
	i := len(w.flight)
	for i > 0 && w.flight[i-1].link > t.link {
		i--
	}
	w.flight = slices.Insert(w.flight, i, t)
}

func (w *world) release(who member, release news) {
	w.forget(release)
	w.released |= release
	w.heard[who] |= release
}

// enter checks that a grant is causally later than every conflicting release.
func (w *world) enter(who member) error {
	missed := w.released &^ w.heard[who]
	if w.locals[who].mode == shared {
		missed &= byWriter
	} else {
		w.forget(w.released)
	}
	if missed != 0 {
		return fmt.Errorf("no chain of messages leads from a conflicting release to the grant of member %d", who)
	}
	return nil
}

func (w *world) forget(releases news) {
	w.released &^= releases
	for i := range w.heard {
		w.heard[i] &^= releases
	}
	for i := range w.flight {
		w.flight[i].news &^= releases
	}
}

func (x *explorer) check(w *world) error {
	cs, allIdle := make(clients, 0, mostExplored), true
	for _, local := range w.locals[:x.members] {
		cs, allIdle = append(cs, local.client), allIdle && local.idle
	}
	if err := cs.checkExclusion(); err != nil || len(w.flight) > 0 {
		return err
	}
	if allIdle == cs.inUse() {
		return fmt.Errorf("at rest, the name is in use: %t, and every member is idle: %t", cs.inUse(), allIdle)
	}
	return cs.checkAtRest()
}

func (x *explorer) key(w *world) [2]uint64 {
	b := x.buffer[:0]
	b = append(b, byte(w.released), w.withdrawals)
	for who, local := range w.locals[:x.members] {
		b = append(binary.LittleEndian.AppendUint32(b, local.id), byte(w.heard[who]))
	}
	for _, t := range w.flight {
		b = append(binary.LittleEndian.AppendUint32(b, uint32(t.packet)), byte(t.news))
	}
	x.buffer = b
	return [2]uint64{maphash.Bytes(x.seeds[0], b), maphash.Bytes(x.seeds[1], b)}
}

func (x *explorer) describeEvent(who member, e event) string {
	if e < 0 {
		return fmt.Sprint(map[event]string{askExclusive: "lock ", askShared: "rlock ", letGo: "unlock "}[e], who)
	}
	m, _ := x.decode(x.packets[e].record) // the step has reported any error
	return x.describe(x.packets[e].from, who, m)
}
