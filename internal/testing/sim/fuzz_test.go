package sim

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// FuzzALiveGroupSurvivesSenselessPackets changes real packets, on every channel, field by field and at any depth, so
// that they stay well-formed and get past the decoders. Members that lie void the promises, so the judge is silent.
// What remains is that nobody panics, spins or grows.
func FuzzALiveGroupSurvivesSenselessPackets(f *testing.F) {
	const withClients = 1 << 7
	random := rand.NewChaCha8([32]byte{})
	for seed := range testflag.Brief(4, 48) {
		edits := make([]byte, 3*100)
		_, _ = random.Read(edits)
		f.Add(uint8(seed), edits)
		if seed%4 == 0 {
			f.Add(uint8(seed)|withClients, edits)
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, edits []byte) {
		s := setup{size: 4, voters: 3 * int(kind>>2&1), level: 1 + int(kind>>4&1), Settings: member.Settings{
			Algorithm: algorithms[kind&3], Election: election.Algorithm(kind >> 3 & 1), Lease: time.Second,
		}}
		channels := []wire.Channel{wire.Locks, wire.Locks, wire.Locks, wire.Raft, wire.Membership, wire.RollCall}
		if kind&withClients != 0 {
			s.Algorithm, s.level, s.clients = catalog.Centralized, membership.TermsLevel, 2
			channels = []wire.Channel{wire.Relay, wire.Envelopes}
		}
		play(t, s, uint64(kind), func(g *group) {
			g.judge.silent = true
			g.assemble()
			load := &workload{
				names: []string{"a", "b"}, callers: 2, hold: g.Lease / 50, think: g.Lease / 20,
				shared: 0.4, also: 0.2, try: 0.2, minHold: 0.1, cancel: 0.2,
				semaphore: 0.2, slots: []int{2}, maxHold: 0.1, note: 0.2, watch: 0.3, revoke: 0.3,
			}
			for _, p := range g.live() {
				load.serve(p)
			}
			before := liveHeap()
			g.network.intercept = (&mangler{group: g, channels: channels, edits: edits}).intercept
			for round := range 4 { // for hand-overs, joins and roll calls
				g.run(g.Lease / 4)
				g.machines[round+s.clients].process.expire()
			}
			load.serve(g.machines[1].process.restart())
			g.run(2 * g.Lease)
			g.Less(liveHeap()-before, int64(4<<20))
			g.Less(g.agenda.count, uint64(1_000_000), "events")
		})
	})
}

// A mangler spends three bytes on each packet that it changes: which packet, which field, and what becomes of it.
type mangler struct {
	*group
	channels []wire.Channel
	edits    []byte
	skipped  int
}

func (m *mangler) intercept(p *packet) bool {
	if len(m.edits) < 3 {
		return true
	}
	// The rarer channels get their share, as each edit waits a while for a packet of the channel that it names.
	which, field, change := m.edits[0], m.edits[1], m.edits[2]
	channel := m.channels[int(which)%len(m.channels)]
	if m.skipped++; m.skipped < int(which/16) || p.channel() != channel && m.skipped < 40 {
		return true
	}
	m.edits, m.skipped = m.edits[3:], 0

	fields, ok := parseFields(p.bytes, 0)
	require.True(m.t, ok)
	leaves := fields.leaves(nil)[3:] // all but the version, channel and fingerprint
	if len(leaves) == 0 {
		return true
	}
	leaf := leaves[int(field)%len(leaves)]
	*leaf = mangle(*leaf, change)
	if change&0x80 == 0 {
		p.bytes = fields.encode()
	} else { // anybody gets it, and the real one is sent too
		m.network.launch(m.network.newPacket(p.from, m.machines[int(field>>4)%len(m.machines)], fields.encode()))
	}
	return true
}

// fields is a record. Each is a uint64, a bool, a []byte or, if those bytes parse, fields again.
type fields []any

func parseFields(record []byte, depth int) (parsed fields, ok bool) {
	rest := bytes.NewReader(record)
	decoder := msgpack.NewDecoder(rest)
	for rest.Len() > 0 {
		var value any
		var err error
		switch code, _ := decoder.PeekCode(); {
		case code <= msgpcode.PosFixedNumHigh || code >= msgpcode.Uint8 && code <= msgpcode.Uint64:
			value, err = decoder.DecodeUint64()
		case code == msgpcode.True || code == msgpcode.False:
			value, err = decoder.DecodeBool()
		case msgpcode.IsString(code) || msgpcode.IsBin(code):
			r := wire.NewReader(record[len(record)-rest.Len():])
			content := r.Bytes()
			rest.Reset(record[len(record)-rest.Len()+r.Consumed():])
			if value, err = content, r.Err(); msgpcode.IsBin(code) && len(content) > 0 && depth < 5 {
				if nested, ok := parseFields(content, depth+1); ok {
					value = nested
				}
			}
		default:
			return nil, false
		}
		if err != nil {
			return nil, false
		}
		parsed = append(parsed, value)
	}
	return parsed, true
}

func (f fields) leaves(found []*any) []*any {
	for i := range f {
		if nested, ok := f[i].(fields); ok {
			found = nested.leaves(found)
		} else {
			found = append(found, &f[i])
		}
	}
	return found
}

func (f fields) encode() []byte {
	w := wire.NewWriter()
	for _, value := range f {
		switch v := value.(type) {
		case uint64:
			w.Uint(v)
		case bool:
			w.Bool(v)
		case []byte:
			w.Bytes(v)
		case fields:
			w.Bytes(v.encode())
		}
	}
	return w.Record()
}

func mangle(value any, change byte) any {
	switch v := value.(type) {
	case uint64:
		// Most keep their length, so that the link's stream stays in step and later packets are still understood.
		return []uint64{
			v + 1, v - 1, v ^ 1, v ^ 2, v ^ 4, v + 8, 0, 1, 2, 3, uint64(change>>4) + 4, 127,
			1 << 26, 1<<37 - 1, math.MaxInt64, math.MaxUint64,
		}[change%16]
	case bool:
		return !v
	case []byte:
		return [][]byte{nil, {'a'}, {'b'}, {'c'}, {1}, {15}, {255}, bytes.Repeat(v, 2)}[change%8]
	}
	return value
}
