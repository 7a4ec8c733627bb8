package algorithm_test

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// An automaton is the shipped code, tabulated as the explorer needs it. What a member does depends only on its state
// and the event, so each pair is run once: on a new instance, brought to that state by replaying a history. Nothing
// is cloned, and states are told apart by reflection, so no field can be forgotten.
type automaton struct {
	codec
	subject
	stateIDs  map[string]*localState
	packetIDs map[packetKey]event
	packets   []packet
}

// An event is one of these, or the index of a packet that arrives.
type event int32

const (
	askExclusive event = -1 - iota
	askShared
	letGo
)

type packetKey struct {
	from, to member
	record   string
}

// A localState is one state of one member, with its host.
type localState struct {
	hostState
	id      uint32
	idle    bool
	origin  hostState // with history, one way to get here
	history []event
	steps   map[event]*step
}

type hostState struct {
	client
	self     member
	requests int // how many more it may make
	clock    uint64
}

// A step is what an event does in a state.
type step struct {
	next    *localState
	sends   []event
	granted bool
	err     error
}

func newAutomaton(s subject, members int) *automaton {
	return &automaton{
		codec: newCodec(members), subject: s,
		stateIDs: map[string]*localState{}, packetIDs: map[packetKey]event{},
	}
}

func (a *automaton) step(from *localState, e event) *step {
	if from.steps[e] == nil {
		from.steps[e] = a.replay(from.origin, append(slices.Clip(from.history), e))
	}
	return from.steps[e]
}

// replay runs history on a new instance, and returns its last step.
func (a *automaton) replay(origin hostState, history []event) *step {
	h := &replayHost{automaton: a, hostState: origin, last: new(step)}
	part := a.start(h, origin.self, a.members)
	for _, e := range history {
		*h.last = step{}
		h.apply(part, e)
	}
	if h.requests == 0 {
		h.clock = 0 // it no longer matters
	}
	key := string(fingerprint(fingerprint(nil, reflect.ValueOf(h.hostState)), reflect.ValueOf(part)))
	if a.stateIDs[key] == nil {
		a.stateIDs[key] = &localState{
			hostState: h.hostState, id: uint32(len(a.stateIDs)), idle: part.Idle(),
			origin: origin, history: history, steps: map[event]*step{},
		}
	}
	h.last.next = a.stateIDs[key]
	return h.last
}

type replayHost struct {
	*automaton
	hostState
	last *step
}

func (h *replayHost) apply(part algorithm.Algorithm, e event) {
	switch e {
	case askExclusive, askShared:
		h.client = client{phase: waiting, mode: exclusive}
		if e == askShared {
			h.mode = shared
		}
		h.requests--
		h.clock++
		part.Request(lock, h.mode, h.clock)
	case letGo:
		h.client = client{}
		part.Release(lock)
	default:
		m, err := h.decode(h.packets[e].record)
		h.fail(err)
		if h.stamped {
			h.clock = max(h.clock, m.Stamp)
		}
		part.Receive(h.packets[e].from, m)
	}
}

func (h *replayHost) fail(err error) { h.last.err = cmp.Or(h.last.err, err) }

func (h *replayHost) Send(to member, m algorithm.Message) {
	record := h.encode(m)
	key := packetKey{h.self, to, string(record)}
	if _, ok := h.packetIDs[key]; !ok {
		h.packetIDs[key] = event(len(h.packets))
		h.packets = append(h.packets, packet{h.self, to, record})
	}
	h.last.sends = append(h.last.sends, h.packetIDs[key])
}

func (h *replayHost) Granted(string) {
	h.last.granted = true
	h.fail(h.grant())
}

func (h *replayHost) Wanted(_ string, wanted bool) { h.fail(h.hear(wanted)) }

// fingerprint appends everything that v refers to, but for the host and a table's record of its peak size.
func fingerprint(b []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendVarint(b, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(b, v.Uint())
	case kind == reflect.Bool && v.Bool():
		return append(b, 1)
	case kind == reflect.Bool:
		return append(b, 0)
	case kind == reflect.Pointer && v.IsNil():
		return append(b, 0)
	case kind == reflect.Pointer:
		return fingerprint(b, v.Elem())
	case kind == reflect.Slice:
		b = binary.AppendUvarint(b, uint64(v.Len()))
		for i := range v.Len() {
			b = fingerprint(b, v.Index(i))
		}
	case kind == reflect.Map && v.Len() <= 1: // one name, so map order cannot matter
		b = append(b, byte(v.Len()))
		for _, entry := range v.Seq2() {
			b = fingerprint(b, entry)
		}
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name != "host" && field.Name != "peak" {
				b = fingerprint(b, value)
			}
		}
	default:
		panic("no fingerprint for " + v.Type().String())
	}
	return b
}
