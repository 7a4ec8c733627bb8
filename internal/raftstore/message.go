package raftstore

import (
	"errors"
	"fmt"
	"math"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// maxIndex bounds log indexes, terms and group IDs, so that no sum of them wraps.
const maxIndex = 1 << 61

// errUnknown matches the decoding error of a message or log entry that only a later release understands. Such a one is
// ignored.
var errUnknown = errors.New("added by a later release")

// decodeEnum reads one of the values from zero to last.
func decodeEnum[T ~uint8 | ~int32](r *wire.Reader, last T) T {
	value := r.Uint()
	if value > uint64(last) {
		r.Fail(errUnknown)
		return 0
	}
	return T(value)
}

type kind uint8

const (
	kindRequest   kind = iota // client to voter
	kindReply                 // voter to client
	kindRaft                  // between the replicas of one group
	kindPoll                  // "what is your status?"
	kindPollBack              // a poll prompted by a poll, which prompts no other
	kindAnswer                // to either poll
	kindGoodbye               // from a voter that is stopping
	kindDismissal             // from the leader, at level 2: "the group does not need your ID"
)

// A message is one packet. Its kind says which of the other fields counts.
type message struct {
	kind      kind
	level     int // of its sender
	request   request
	caller    callerInfo // of request
	reply     reply
	group     uint64 // of raft
	raft      *pb.Message
	poll      poll // also an answer
	goodbye   goodbye
	dismissal dismissal
}

// An operation is what a request or a log entry asks for.
type operation uint8

const (
	opProbe operation = iota // a read of nothing but the group's ID and log index
	opList
	opPut
	opDelete
	opOpen   // in the log only: the first Lease is over
	opSettle // in the log only: whoever has this entry knows that the roster before it is committed
)

type request struct {
	op    operation
	token uint64 // random, and the same in every copy of one call
	group uint64 // the only group in which it may take effect; zero if the client knows none

	// Of a swap:
	anchor uint64 // a log index that was applied before the first copy was sent
	key    string
	old    int64
	value  []byte

	renewal bool // at level 2, and never in the log; see renewals.go
}

// callerInfo is what a level 2 client adds to a request.
type callerInfo struct {
	settings uint64 // the hash of its Lease and Voters
	list     uint64 // the hash of the list that it takes to be in force
}

func (q *request) isSwap() bool { return q.op == opPut || q.op == opDelete }

// A verdict says how a request has fared.
type verdict uint8

const (
	// From a leader that a majority has confirmed since the request was sent, or from any voter that has applied the swap:
	verdictProbed verdict = iota // to a probe, or to any request meant for another group
	verdictDone
	verdictConflict
	verdictForgotten // an earlier copy may have been applied
	verdictFull

	// From a voter that cannot serve, the least informative first:
	verdictFollower
	verdictNoLeader
	verdictUnfounded
	verdictBusy
	verdictOpening
	verdictReleased // at level 2: a level 1 process runs, and would refuse the caller's Lease or Voters

	verdictOtherVoters // never sent: the client's own, for a result from a group whose list it does not know
)

func (v verdict) served() bool { return v < verdictFollower }

type reply struct {
	verdict  verdict
	token    uint64
	asked    uint64  // the request's group
	departed slotSet // voters that have said goodbye

	// If served:
	group   uint64
	index   uint64 // applied when the reply was made
	version int64
	listing []byte

	// If not:
	silent slotSet // voters that do not answer polls

	// At level 2:
	deserted bool          // so many voters have said goodbye that the group has no quorum
	leaseCap time.Duration // if served
	list     address.List  // the voters in force, unless the caller or the voter does not need or have them
	change   Change        // if served
	follower bool          // if served: by a voter that does not lead, and so knows of no change
	blamed   address.List  // if not: the silent voters, or the level 1 processes of verdictReleased
}

// A status is what a voter says of itself.
type status struct {
	id        uint64
	group     uint64 // zero if it is blank: it has no replica, and id has never been used
	hasRoster bool   // false until its replica has had a snapshot
	hasLeader bool

	// At level 2:
	lease            time.Duration
	leaving, leading bool
	hasRival         bool // see rivals.go
}

// A poll carries its sender's status. The answer has the other's status, and repeats nonce and sentAt.
type poll struct {
	status
	lists  voterLists // at level 2
	nonce  uint64
	sentAt time.Duration
}

type goodbye struct {
	id       uint64
	departed slotSet
	callers  []string // recent ones, whom the other voters should bid goodbye in their turn
	deserted bool     // at level 2: the group has no quorum without the voters that have said goodbye
}

// A dismissal tells a voter that the leader does not count on its ID, and never will.
type dismissal struct {
	id      uint64
	leaving bool // it answers the voter's wish to leave

	// The leader's:
	group, index uint64
	list         address.List
}

// sender returns the Raft ID that a Raft message, poll or answer comes from.
func (m *message) sender() uint64 {
	if m.kind == kindRaft {
		return m.raft.GetFrom()
	}
	return m.poll.id
}

// encode returns bytes that are valid until w is next used.
func (m *message) encode(w *wire.Writer) []byte {
	w.Reset()
	w.Uint(uint64(m.kind))
	switch m.kind {
	case kindRequest:
		m.request.encode(w)
	case kindReply:
		m.reply.encode(w)
	case kindRaft:
		w.Uint(m.group)
		encodeRaft(w, m.raft)
	case kindPoll, kindPollBack, kindAnswer:
		m.poll.encode(w)
	case kindGoodbye:
		m.goodbye.encode(w)
	case kindDismissal:
		m.dismissal.encode(w)
	}
	if m.level >= 2 {
		w.Count(m.level)
		m.encodeLevel2(w)
	}
	return w.Record()
}

// decode reads a message at a process with the given settings. A request's value and a reply's listing are part of body.
func (m *message) decode(r *wire.Reader, body []byte, own *settings) error {
	r.Reset(body)
	m.kind = decodeEnum(r, kindDismissal)
	switch m.kind {
	case kindRequest:
		if m.request.decode(r); m.request.op > opDelete {
			r.Fail(errors.New("a request for an operation that only a leader may propose"))
		}
	case kindReply:
		m.reply.decode(r)
	case kindRaft:
		if m.group = r.UintUpTo(maxIndex); m.group == 0 {
			r.Fail(errors.New("a Raft message of no group"))
		}
		m.raft = decodeRaft(r)
	case kindPoll, kindPollBack, kindAnswer:
		m.poll.decode(r)
	case kindGoodbye:
		m.goodbye.decode(r)
	case kindDismissal:
		m.dismissal.decode(r)
	}
	if m.level = 1; own.level >= 2 && r.More() {
		m.level = int(r.UintUpTo(math.MaxUint8))
	}
	if m.level >= 2 {
		m.decodeLevel2(r, own)
	} else {
		m.assumeLevel1(r, own)
	}
	return r.Err()
}

func (q *request) encode(w *wire.Writer) {
	w.Uint(uint64(q.op))
	w.Uint(q.token)
	w.Uint(q.group)
	if q.isSwap() {
		w.Uint(q.anchor)
		w.String(q.key)
		w.Int(q.old)
		w.Bytes(q.value)
	}
}

func (q *request) decode(r *wire.Reader) {
	q.op = decodeEnum(r, opSettle)
	q.token = r.Uint()
	q.group = r.UintUpTo(maxIndex)
	if q.isSwap() {
		q.anchor = r.UintUpTo(maxIndex)
		q.key = r.String()
		q.old = r.Int()
		q.value = r.Bytes()
		r.Fail(checkRecord(q.key, q.value))
	}
}

func (p *reply) encode(w *wire.Writer) {
	w.Uint(uint64(p.verdict))
	w.Uint(p.token)
	w.Uint(p.asked)
	w.Uint(uint64(p.departed))
	if !p.verdict.served() {
		w.Uint(uint64(p.silent))
		return
	}
	w.Uint(p.group)
	w.Uint(p.index)
	w.Int(p.version)
	w.Bytes(p.listing)
}

func (p *reply) decode(r *wire.Reader) {
	p.verdict = decodeEnum(r, verdictReleased)
	p.token = r.Uint()
	p.asked = r.UintUpTo(maxIndex)
	p.departed = decodeSlots(r)
	if !p.verdict.served() {
		p.silent = decodeSlots(r)
		return
	}
	if p.group = r.UintUpTo(maxIndex); p.group == 0 {
		r.Fail(errors.New("a result from no group"))
	}
	p.index = r.UintUpTo(maxIndex)
	p.version = decodeVersion(r)
	p.listing = r.Bytes()
}

func (p *poll) encode(w *wire.Writer) {
	w.Uint(p.id)
	w.Uint(p.group)
	w.Bool(p.hasRoster)
	w.Bool(p.hasLeader)
	w.Uint(p.nonce)
	w.Int(int64(p.sentAt))
}

func (p *poll) decode(r *wire.Reader) {
	p.id = decodeID(r)
	p.group = r.UintUpTo(maxIndex)
	p.hasRoster = r.Bool()
	p.hasLeader = r.Bool()
	p.nonce = r.Uint()
	p.sentAt = time.Duration(r.Int())
}

func (g *goodbye) encode(w *wire.Writer) {
	w.Uint(g.id)
	w.Uint(uint64(g.departed))
	w.Count(len(g.callers))
	for _, caller := range g.callers {
		w.String(caller)
	}
}

func (g *goodbye) decode(r *wire.Reader) {
	g.id = decodeID(r)
	g.departed = decodeSlots(r)
	for range r.Count(maxRecentCallers) {
		g.callers = append(g.callers, r.String())
	}
}

func (d *dismissal) encode(w *wire.Writer) {
	w.Uint(d.id)
	w.Bool(d.leaving)
	w.Uint(d.group)
	w.Uint(d.index)
	encodeList(w, d.list)
}

func (d *dismissal) decode(r *wire.Reader) {
	*d = dismissal{id: decodeID(r), leaving: r.Bool(), group: r.UintUpTo(maxIndex), index: r.UintUpTo(maxIndex)}
	if d.list = decodeList(r, MaxVoters); len(d.list) == 0 {
		r.Fail(errors.New("a dismissal from a group without voters"))
	}
}

// decodeLease reads zero or a Lease. One that is too short to be divided into Raft's timeouts is refused.
func decodeLease(r *wire.Reader) time.Duration {
	lease := r.Duration()
	if lease != 0 && lease < time.Millisecond || lease > never/64 {
		r.Fail(fmt.Errorf("a lease of %v", lease))
	}
	return lease
}

func decodeSlots(r *wire.Reader) slotSet { return slotSet(r.UintUpTo(math.MaxUint16)) }
func decodeVersion(r *wire.Reader) int64 { return int64(r.UintUpTo(math.MaxInt64)) }

func decodeID(r *wire.Reader) uint64 {
	id := r.Uint()
	if drawn := id >> slotBits; drawn == 0 || drawn > 1<<59 {
		r.Fail(fmt.Errorf("%#x is not a Raft ID", id))
	}
	return id
}
