package relay

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	maxProcessBytes = 64
	maxAddressBytes = 300
	maxDetailBytes  = 1 << 10 // of a refusal or an error
	maxValueBytes   = 1 << 10 // of a client's record
	maxRecords      = 256     // in an excerpt, which has a few unless the client has often failed to delete its old ones
)

// A kind is the first field of a message on the Relay channel. The second is the client's process.
type kind uint64

const (
	kindGreeting kind = iota + 1
	kindWelcome
	kindCall
	kindResult
)

// A greeting asks whoever has an address whether it can relay.
type greeting struct {
	process string
	via     string // the address, as the client has it; empty if it greets a member that it knows already
}

func (g *greeting) encode(w *wire.Writer) {
	w.Uint(uint64(kindGreeting))
	w.String(g.process)
	w.String(g.via)
}

func decodeGreeting(r *wire.Reader) greeting {
	return greeting{process: readText(r, maxProcessBytes), via: readText(r, maxAddressBytes)}
}

// A welcome answers a greeting. A relay also sends one unasked when a term begins.
type welcome struct {
	greeting
	refusal     Refusal
	lease       time.Duration // the relay's
	termEpoch   uint64        // of the view that began the term, or zero
	coordinates bool
}

func (m *welcome) encode(w *wire.Writer) {
	w.Uint(uint64(kindWelcome))
	w.String(m.process)
	w.String(m.via)
	w.Uint(uint64(m.refusal.Reason))
	w.String(clip(m.refusal.Detail))
	w.Duration(m.lease)
	w.Uint(m.termEpoch)
	w.Bool(m.coordinates)
}

func decodeWelcome(r *wire.Reader) welcome {
	m := welcome{
		greeting: decodeGreeting(r),
		refusal:  Refusal{Reason: Reason(r.UintUpTo(math.MaxUint8)), Detail: readText(r, maxDetailBytes)},
		lease:    r.Duration(), termEpoch: r.UintUpTo(membership.MaxEpoch), coordinates: r.Bool(),
	}
	if m.lease < timing.MinLease || m.lease > longestLease {
		r.Fail(fmt.Errorf("a lease of %v", m.lease))
	}
	return m
}

// longestLease is far above what a member may have, and low enough that no multiple of it overflows.
const longestLease = 365 * 24 * time.Hour

// A call asks a relay to make a call on the store.
type call struct {
	process string
	storecall.Call
}

func (c *call) encode(w *wire.Writer) {
	w.Uint(uint64(kindCall))
	w.String(c.process)
	w.Uint(c.ID)
	w.Duration(c.Timeout)
	w.String(c.Key)
	w.Int(c.Old)
	w.Bytes(c.Value) // no record is empty, so that can stand for a deletion
	w.Bool(c.Renewal)
}

// decodeCall returns a call that shares nothing with the reader's record.
func decodeCall(r *wire.Reader) call {
	c := call{process: readText(r, maxProcessBytes), Call: storecall.Call{
		ID: r.Uint(), Timeout: r.Duration(), Key: readText(r, maxProcessBytes), Old: r.Int(), Value: bytes.Clone(r.Bytes()),
		Renewal: r.Bool(),
	}}
	if len(c.Value) > maxValueBytes || c.Old < 0 {
		r.Fail(errors.New("a write that no client makes"))
	}
	return c
}

// An outcome says how a call has ended.
type outcome uint64

const (
	done outcome = iota
	conflict
	failed // a write may still take effect
)

// A result answers a call.
type result struct {
	process   string
	id        uint64
	outcome   outcome
	problem   string // why it failed
	version   int64
	leaseCap  time.Duration
	storeID   uint64 // of the embedded group that answered; zero with an outside store
	termEpoch uint64 // as in a welcome
	servers   int    // the members of the relay's view that are no clients
	guests    int    // the clients that it relays for
	excerpt   membership.Excerpt
}

func (m *result) encode(w *wire.Writer) {
	w.Uint(uint64(kindResult))
	w.String(m.process)
	w.Uint(m.id)
	w.Uint(uint64(m.outcome))
	w.String(clip(m.problem))
	w.Int(m.version)
	w.Duration(m.leaseCap)
	w.Uint(m.storeID)
	w.Uint(m.termEpoch)
	w.Count(m.servers)
	w.Count(m.guests)
	w.Uint(m.excerpt.Epoch)
	w.Count(m.excerpt.Members)
	w.Bool(m.excerpt.Full)
	w.Count(len(m.excerpt.Records))
	for _, record := range m.excerpt.Records {
		w.String(record.Key)
		w.Int(record.Version)
		w.Bytes(record.Value)
	}
}

// decodeResult returns a result that shares nothing with the reader's record.
func decodeResult(r *wire.Reader) result {
	m := result{
		process: readText(r, maxProcessBytes), id: r.Uint(), outcome: outcome(min(r.Uint(), uint64(failed))),
		problem: readText(r, maxDetailBytes), version: r.Int(), leaseCap: r.Duration(), storeID: r.Uint(),
		termEpoch: r.UintUpTo(membership.MaxEpoch), servers: r.Index(math.MaxInt32), guests: r.Index(math.MaxInt32),
		excerpt: membership.Excerpt{Epoch: r.UintUpTo(membership.MaxEpoch), Members: r.Index(math.MaxInt32), Full: r.Bool()},
	}
	for range r.Count(maxRecords) {
		m.excerpt.Records = append(m.excerpt.Records, store.Record{Key: r.String(), Version: r.Int(), Value: bytes.Clone(r.Bytes())})
	}
	return m
}

// A leg says which part of its way an envelope is on. Each leads to a later one or ends the way, so none goes round.
type leg uint64

const (
	clientToRelay leg = iota + 1
	relayToMember
	memberToCoordinator // from a member that does not know the client's relays
	memberToRelay
	relayToClient
)

// An envelope carries a packet between a client and a member. One without a packet is a ping, or the answer to one.
type envelope struct {
	leg            leg
	client, member string
	packet         []byte

	// From a client: its relays, so that the member can answer. The spare may be empty.
	preferred, spare string
	process          string
	serial           uint64 // rises with each envelope of the process

	// To a client: it owes an acknowledgement, so the preferred relay may have failed.
	doubted bool
}

func (e *envelope) encode(w *wire.Writer) {
	w.Uint(uint64(e.leg))
	w.String(e.client)
	w.String(e.member)
	w.Bytes(e.packet)
	w.String(e.preferred)
	w.String(e.spare)
	w.String(e.process)
	w.Bool(e.doubted)
	w.Uint(e.serial)
}

// decodeEnvelope returns an envelope whose packet is part of the reader's record.
func decodeEnvelope(r *wire.Reader) envelope {
	e := envelope{
		leg: leg(r.Uint()), client: readText(r, maxAddressBytes), member: readText(r, maxAddressBytes), packet: r.Bytes(),
		preferred: readText(r, maxAddressBytes), spare: readText(r, maxAddressBytes),
		process: readText(r, maxProcessBytes), doubted: r.Bool(), serial: r.Uint(),
	}
	if channel := wire.PeekChannel(e.packet); e.packet != nil && channel != wire.Locks && channel != wire.Membership && channel != wire.Status {
		r.Fail(fmt.Errorf("an envelope with a packet of channel %d", channel))
	}
	return e
}

func readText(r *wire.Reader, limit int) string {
	text := r.Bytes()
	if len(text) > limit {
		r.Fail(fmt.Errorf("a text of %d bytes where at most %d are allowed", len(text), limit))
		return ""
	}
	return string(text)
}

func clip(detail string) string { return detail[:min(len(detail), maxDetailBytes)] }
