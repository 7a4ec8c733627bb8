package membership

import (
	"errors"
	"slices"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// A viewChange says how a view that has been written differs from the one that it replaced. Its size does not depend
// on that of the group, and it saves each member a listing. Compare-and-swap gives a view only one successor, so a
// member that knows the base learns from it exactly what a listing would have shown.
type viewChange struct {
	baseID  uint64
	version int64 // of the new view in the store
	removed []int // positions in the base, rising
	rest    *View // the new view, with only the members that it appends
}

func newViewChange(base, view *View, version int64) viewChange {
	removed, rest := removedPositions(base, view), *view
	rest.Members = view.Members[len(base.Members)-len(removed):]
	return viewChange{baseID: base.ID, version: version, removed: removed, rest: &rest}
}

// removedPositions returns where the members are in base that its successor lacks. It relies on the order in which
// every view has its members: those that stay, and then the newcomers.
func removedPositions(base, successor *View) (removed []int) {
	rest := successor.Members
	for position, member := range base.Members {
		if len(rest) > 0 && rest[0].Key == member.Key {
			rest = rest[1:]
		} else {
			removed = append(removed, position)
		}
	}
	return removed
}

// applyTo returns the new view, or nil if the change is not to the given one.
func (c viewChange) applyTo(base *View) *View {
	if base == nil || base.ID != c.baseID || c.rest.Epoch <= base.Epoch {
		return nil
	}
	view := *c.rest
	view.Members = make([]Member, 0, len(base.Members)+len(c.rest.Members))
	for position, member := range base.Members {
		if _, removed := slices.BinarySearch(c.removed, position); !removed {
			view.Members = append(view.Members, member)
		}
	}
	if view.Members = append(view.Members, c.rest.Members...); len(view.Members) > MaxMembers {
		return nil
	}
	return &view
}

func (c viewChange) encode() []byte {
	w := wire.NewWriter()
	w.Uint(c.baseID)
	w.Int(c.version)
	w.Count(len(c.removed))
	for _, position := range c.removed {
		w.Count(position)
	}
	w.Bytes(c.rest.encode())
	return w.Record()
}

func decodeViewChange(encoded []byte) (viewChange, error) {
	r := wire.NewReader(encoded)
	c := viewChange{baseID: r.Uint(), version: r.Int()}
	for range r.Count(MaxMembers) {
		c.removed = append(c.removed, r.Index(MaxMembers))
	}
	if c.version <= 0 || !slices.IsSorted(c.removed) {
		r.Fail(errors.New("a change of view has no version, or its positions are out of order"))
	}
	rest, err := decodeView(r.Bytes())
	r.Fail(err)
	c.rest = rest
	return c, r.Err()
}
