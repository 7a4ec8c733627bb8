package membership

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/setting"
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

// ErrMismatch matches the error of a member whose settings are not the group's.
var ErrMismatch = errors.New("dmutex: settings differ from the group's")

// Settings are what all members of a view share.
type Settings struct {
	Algorithm string
	Election  string // empty unless the algorithm has a coordinator
	Lease     time.Duration
}

// mismatch returns an error that names each setting that differs, or nil.
func (s Settings) mismatch(group Settings) error {
	var differences []error
	note := func(name setting.Wording, own, theirs string) {
		if own != "" && theirs != "" {
			differences = append(differences, Difference(name, own, theirs))
		}
	}
	note(setting.Algorithm, s.Algorithm, group.Algorithm)
	note(setting.Election, s.Election, group.Election)
	note(setting.Lease, s.Lease.String(), group.Lease.String())
	if err := setting.Join(differences...); err != nil {
		return fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	return nil
}

// Difference returns an error that gives both values of a setting, or nil if they are the same.
func Difference(name setting.Wording, own, theirs string) error {
	if own == theirs {
		return nil
	}
	return setting.Errorf("%s is %q here and %q there", name, own, theirs)
}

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
func (v *View) UsesTerms() bool { return v.Settings.Election != "" && v.Level() >= TermsLevel }

// Position returns where the member with the given key is in Members, or -1.
func (v *View) Position(key string) int {
	return slices.IndexFunc(v.Members, func(member Member) bool { return member.Key == key })
}

// A Term is one coordinator's time in office. It lasts over any number of views, between which only Deputy changes.
type Term struct {
	ID, Epoch   uint64 // of the view that began the term
	Coordinator string // the key of a member
	Deputy      string // the key of a member that knows all the coordinator's names, or empty
	Previous    PreviousTerm
}

// A PreviousTerm is the term of the view that a term's first view replaced. It is zero if that view had none.
type PreviousTerm struct {
	ID                  uint64
	Coordinator, Deputy string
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
	return v, r.Err()
}

// A record is what a member writes to renew its lease.
type record struct {
	lease  time.Duration // for how long a version must stand before anybody may delete it
	member Member

	// The members of a view that have long been silent to this one, by position.
	viewID      uint64
	unreachable []int
}

func (c record) encode() []byte {
	w, nested := wire.NewWriter(), wire.NewWriter()
	w.Uint(format)
	w.Duration(c.lease)
	c.member.encode(nested)
	w.Bytes(nested.Record())
	w.Uint(c.viewID)
	w.Count(len(c.unreachable))
	for _, position := range c.unreachable {
		w.Count(position)
	}
	return w.Record()
}

func decodeRecord(r *wire.Reader, value []byte) (record, error) {
	r.Reset(value)
	checkFormat(r)
	c := record{lease: r.Duration()}
	member := r.Bytes()
	c.viewID = r.Uint()
	for range r.Count(MaxMembers) {
		c.unreachable = append(c.unreachable, r.Index(MaxMembers))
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
