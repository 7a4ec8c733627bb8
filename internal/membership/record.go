package membership

import (
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// MaxMembers is the size of the largest view.
const MaxMembers = 1024

// MaxEpoch is the last epoch that fits in a fencing token.
const MaxEpoch = 1<<37 - 1

// format is the first field of every stored value. It changes only when appending fields cannot express a change.
const format = 1

const (
	viewKey      = "view"
	memberPrefix = "member-"
)

// A Member is one incarnation of a process.
type Member struct {
	Key      string // of its record; never used again
	Addr     string
	Name     string
	Priority int
}

func (m Member) encode(w *wire.Writer) {
	w.String(m.Key)
	w.String(m.Addr)
	w.String(m.Name)
	w.Int(int64(m.Priority))
}

func decodeMember(r *wire.Reader) Member {
	return Member{Key: r.String(), Addr: r.String(), Name: r.String(), Priority: int(r.Int())}
}

// A View says who is in the group. It does not change once made.
type View struct {
	Epoch    uint64
	ID       uint64 // random
	Settings Settings
	Members  []Member // the longest serving first

	// Term is nil unless the view uses terms. It is also nil if a process of level 1 wrote the view, or if only
	// clients remain. Then nobody runs the algorithm until a member has written a view that begins a term.
	Term *Term

	ousted string // the key of a member that this view took out of office for silence or slowness, or empty
}

// Level returns the level of the protocol that is in force, which is the lowest among the members.
func (v *View) Level() int {
	if len(v.Members) == 0 {
		return BaseLevel
	}
	level := v.Members[0].Level()
	for _, member := range v.Members[1:] {
		level = min(level, member.Level())
	}
	return level
}

// UsesTerms reports whether the coordinator outlives this view, as it does under Centralized from TermsLevel on.
func (v *View) UsesTerms() bool { return v.Settings.hasCoordinator() && v.Level() >= TermsLevel }

// Position returns where the member with the given key is in Members, or -1.
func (v *View) Position(key string) int {
	return slices.IndexFunc(v.Members, func(member Member) bool { return member.Key == key })
}

func (v *View) encode() []byte {
	w, nested := wire.NewWriter(), wire.NewWriter()
	w.Uint(format)
	w.Uint(v.Epoch)
	w.Uint(v.ID)
	w.String(v.Settings.Algorithm)
	w.String(v.Settings.Election)
	w.Duration(v.Settings.Lease)
	w.Count(len(v.Members))
	for _, member := range v.Members {
		nested.Reset()
		member.encode(nested)
		w.Bytes(nested.Record())
	}
	if v.Term != nil {
		nested.Reset()
		v.Term.encode(nested)
		w.Bytes(nested.Record())
		w.String(v.ousted)
	}
	return w.Record()
}

func decodeView(value []byte) (*View, error) {
	r, nested := wire.NewReader(value), wire.NewReader(nil)
	checkFormat(r)
	v := &View{
		Epoch: r.UintUpTo(MaxEpoch), ID: r.Uint(),
		Settings: Settings{Algorithm: r.String(), Election: r.String(), Lease: r.Duration()},
	}
	v.Members = make([]Member, r.Count(MaxMembers))
	for i := range v.Members {
		nested.Reset(r.Bytes())
		v.Members[i] = decodeMember(nested)
		r.Fail(nested.Err())
	}
	if !r.More() {
		return v, r.Err()
	}
	// A later release that appends a field to a view without a term writes the term as empty.
	if nested.Reset(r.Bytes()); nested.More() {
		v.Term, v.ousted = decodeTerm(nested), r.String()
		r.Fail(nested.Err())
	}
	return v, r.Err()
}

// A record is what a member writes to renew its lease.
type record struct {
	lease  time.Duration // for how long a version must stand before anybody may delete it
	member Member
	cuts   cutReport

	// acknowledged counts the answers to earlier writes that the owner had had. It is zero from a process of BaseLevel.
	acknowledged uint64
}

// A cutReport names the members that have long been silent to a record's owner. It holds for as long as their links
// do: for one view, or for a whole term, in which positions change.
type cutReport struct {
	viewID    uint64
	positions []int

	termID       uint64
	incarnations []uint64
}

func (c cutReport) empty() bool { return c.positions == nil && c.incarnations == nil }

// positionsIn returns where the silent members are in a view, if the report is about that view or its term.
func (c cutReport) positionsIn(view *View) (positions []int) {
	if c.empty() {
		return nil
	}
	inTerm := view.Term != nil && c.termID == view.Term.ID
	for position, member := range view.Members {
		if c.viewID == view.ID && slices.Contains(c.positions, position) || inTerm && slices.Contains(c.incarnations, member.ID()) {
			positions = append(positions, position)
		}
	}
	return positions
}

func (c record) encode() []byte {
	w, nested := wire.NewWriter(), wire.NewWriter()
	w.Uint(format)
	w.Duration(c.lease)
	c.member.encode(nested)
	w.Bytes(nested.Record())
	w.Uint(c.cuts.viewID)
	w.Count(len(c.cuts.positions))
	for _, position := range c.cuts.positions {
		w.Count(position)
	}
	if c.cuts.incarnations != nil || c.acknowledged > 0 {
		w.Uint(c.cuts.termID)
		w.Count(len(c.cuts.incarnations))
		for _, incarnation := range c.cuts.incarnations {
			w.Uint(incarnation)
		}
	}
	if c.acknowledged > 0 {
		w.Uint(c.acknowledged)
	}
	return w.Record()
}

func decodeRecord(r *wire.Reader, value []byte) (record, error) {
	r.Reset(value)
	checkFormat(r)
	c := record{lease: r.Duration()}
	member := r.Bytes()
	c.cuts.viewID = r.Uint()
	for range r.Count(MaxMembers) {
		c.cuts.positions = append(c.cuts.positions, r.Index(MaxMembers))
	}
	if r.More() {
		termID := r.Uint()
		for range r.Count(MaxMembers) {
			c.cuts.termID, c.cuts.incarnations = termID, append(c.cuts.incarnations, r.Uint())
		}
	}
	if r.More() {
		c.acknowledged = r.Uint()
	}
	if r.Err() == nil {
		r.Reset(member)
		c.member = decodeMember(r)
	}
	return c, r.Err()
}

func checkFormat(r *wire.Reader) {
	if got := r.Uint(); got != format {
		r.Fail(fmt.Errorf("format %d, where this release reads %d", got, format))
	}
}
