package status

import (
	"errors"
	"math"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A Scope says what a question is about. The values go on the wire.
type Scope uint8

// The scopes.
const (
	Own   Scope = iota // the claims of the member that is asked
	Group              // the whole group, which that member gathers
	scopes
)

type kind uint8

const (
	kindQuestion   kind = iota
	kindPage            // the answer
	kindWorking         // the report is still being made
	kindOtherGroup      // the question names another group
	kindVerdict         // the answer to a question with a revocation
)

// maxListed is above the most members and voters that a group can have.
const maxListed = 4096

// A message is a question, or a reply with the ID of its question.
type message struct {
	kind  kind
	id    uint64
	group string // the sender's, in kindQuestion and kindOtherGroup
	scope Scope
	query Query

	revocation Revocation // if its Token is not zero, the question asks for this in place of a report
	verdict    verdict

	snapshot  uint64 // which of the answering member's reports; zero asks for a new one
	offset    int    // of the first entry
	pageBytes int    // the size of page that a question asks for; zero, and left out, if it does not say
	total     int    // entries in the whole report
	report    Report // the entries from offset on, and at offset zero the other fields
}

// packet returns the message as the transport carries it. It has no fingerprint: an outsider knows only the group.
func (m *message) packet() []byte {
	w := wire.NewWriter()
	wire.Packet{Channel: wire.Status, Body: m.encode()}.Encode(w)
	return w.Record()
}

func (m *message) encode() []byte {
	w := wire.NewWriter()
	w.Uint(uint64(m.kind))
	w.Uint(m.id)
	switch m.kind {
	case kindQuestion:
		w.String(m.group)
		w.Uint(uint64(m.scope))
		w.Uint(m.snapshot)
		w.Count(m.offset)
		detailed := m.query != Query{} || m.revocation != Revocation{}
		if m.pageBytes > 0 || detailed {
			w.Count(m.pageBytes)
		}
		if detailed {
			w.Bool(m.query.Lost)
			w.String(m.query.Lock)
			m.revocation.encode(w)
		}
	case kindVerdict:
		w.Uint(uint64(m.verdict.outcome))
		w.String(m.verdict.reason)
	case kindPage:
		w.Uint(m.snapshot)
		w.Count(m.offset)
		w.Count(m.total)
		m.report.encode(w)
	case kindOtherGroup:
		w.String(m.group)
	}
	return w.Record()
}

// decode reads a message. Of a kind that a later release has added, it reads only the kind and the ID.
func decode(body []byte) (*message, error) {
	r := wire.NewReader(body)
	m := &message{kind: kind(r.UintUpTo(math.MaxUint8)), id: r.Uint()}
	switch m.kind {
	case kindQuestion:
		m.group, m.scope, m.snapshot, m.offset = r.String(), Scope(r.Index(int(scopes))), r.Uint(), r.Index(math.MaxInt32)
		if r.More() {
			m.pageBytes = r.Index(math.MaxInt32)
		}
		if r.More() {
			m.query, m.revocation = Query{Lost: r.Bool(), Lock: decodeText(r)}, decodeRevocation(r)
		}
	case kindVerdict:
		m.verdict = verdict{outcome: outcome(r.UintUpTo(uint64(failed))), reason: r.String()}
	case kindPage:
		m.snapshot, m.offset, m.total = r.Uint(), r.Index(math.MaxInt32), r.Index(math.MaxInt32)
		m.report = decodeReport(r, max(m.total-m.offset, 0))
	case kindOtherGroup:
		m.group = r.String()
	}
	return m, r.Err()
}

func (r *Report) encode(w *wire.Writer) {
	w.String(r.Coordinator)
	encodeList(w, r.Members, func(w *wire.Writer, m Member) {
		w.String(m.Addr)
		w.String(m.Name)
		if m.Unreachable != "" {
			w.String(m.Unreachable)
		}
	})
	encodeList(w, r.Voters, func(w *wire.Writer, v Voter) {
		w.String(v.Addr)
		w.Bool(v.Answers)
	})
	w.String(r.Problem)
	encodeList(w, r.Entries, func(w *wire.Writer, e *Entry) {
		w.String(e.Lock)
		w.Bool(e.Holding)
		w.String(e.Addr)
		w.Bool(e.Shared)
		w.Int(e.Token)
		w.Duration(e.Age)
		if e.Lost || e.Note != "" || e.Info != "" {
			w.Bool(e.Lost)
			w.String(e.Note)
			w.String(e.Info)
		}
	})
	if change := r.VoterChange; change != nil {
		encodeList(w, change.To, (*wire.Writer).String)
		encodeList(w, change.WaitingFor, (*wire.Writer).String)
	}
}

func decodeReport(r *wire.Reader, maxEntries int) Report {
	return Report{
		Coordinator: r.String(),
		Members:     decodeList(r, maxListed, decodeMember),
		Voters:      decodeList(r, maxListed, func(r *wire.Reader) Voter { return Voter{r.String(), r.Bool()} }),
		Problem:     r.String(),
		Entries:     decodeList(r, maxEntries, decodeEntry),
		VoterChange: decodeVoterChange(r),
	}
}

// decodeVoterChange returns nil for a change that is left out, or has no new list.
func decodeVoterChange(r *wire.Reader) *VoterChange {
	if !r.More() {
		return nil
	}
	to, waitingFor := decodeList(r, maxListed, (*wire.Reader).String), decodeList(r, maxListed, (*wire.Reader).String)
	if len(to) == 0 {
		return nil
	}
	return &VoterChange{To: to, WaitingFor: waitingFor}
}

func decodeEntry(r *wire.Reader) *Entry {
	e := &Entry{Lock: r.String(), Holding: r.Bool(), Claim: Claim{Addr: r.String(), Shared: r.Bool(), Token: r.Int(), Age: r.Duration()}}
	if r.More() {
		e.Lost, e.Note, e.Info = r.Bool(), decodeText(r), decodeText(r)
	}
	return e
}

// decodeText reads a name, a Note or an Info.
func decodeText(r *wire.Reader) string {
	text := r.String()
	if len(text) > max(names.MaxBytes, grant.MaxTextBytes) {
		r.Fail(errors.New("a name, an Info or a Note is too long"))
	}
	return text
}

func decodeMember(r *wire.Reader) Member {
	m := Member{Addr: r.String(), Name: r.String()}
	if r.More() {
		m.Unreachable = r.String()
	}
	return m
}

// encodeList gives each item a record of its own, so that items can gain fields.
func encodeList[T any](w *wire.Writer, items []T, encode func(*wire.Writer, T)) {
	w.Count(len(items))
	nested := wire.NewWriter()
	for _, item := range items {
		nested.Reset()
		encode(nested, item)
		w.Bytes(nested.Record())
	}
}

func decodeList[T any](r *wire.Reader, limit int, decode func(*wire.Reader) T) (items []T) {
	nested := wire.NewReader(nil)
	for left := r.Count(limit); left > 0 && r.Err() == nil; left-- {
		nested.Reset(r.Bytes())
		items = append(items, decode(nested))
		r.Fail(nested.Err())
	}
	return items
}

const emptyEntrySize = 104

// size is about what an entry takes in memory, and more than it takes on the wire.
func (e *Entry) size() int {
	return emptyEntrySize + len(e.Lock) + len(e.Addr) + len(e.Note) + len(e.Info)
}
