package membership

import "github.com/godmutex/go-dmutex/internal/wire"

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

// continueTerm gives a view the term of the base that it will replace, and reports whether the coordinator is still
// there to go on with it. The deputy is copied from the base and never from memory, so compare-and-swap ensures that a
// deputy which the coordinator has dropped is not named again.
func continueTerm(base, view *View) bool {
	if base == nil || base.Term == nil || view.Position(base.Term.Coordinator) < 0 {
		return false
	}
	term := *base.Term
	if view.Position(term.Deputy) < 0 {
		term.Deputy = ""
	}
	view.Term = &term
	return true
}

// beginTerm gives a view a new term, unless there is no candidate because only clients remain. Previous comes from the
// very view that will be replaced, as it says whose knowledge of the locks is up to date.
func beginTerm(base, view *View, candidates []candidate) {
	if len(candidates) == 0 {
		return
	}
	view.Term = &Term{ID: view.ID, Epoch: view.Epoch, Coordinator: elect(view.Settings.Election, candidates)}
	if base != nil && base.Term != nil {
		view.Term.Previous = PreviousTerm{ID: base.Term.ID, Coordinator: base.Term.Coordinator, Deputy: base.Term.Deputy}
	}
}

// dropSenselessTerm removes a term that no correct writer would have given the view, so that no other code need check.
// A full hand-over follows, which is always safe.
func (v *View) dropSenselessTerm() {
	t := v.Term
	if t == nil {
		return
	}
	mayHoldOffice := func(key string) bool { return v.Position(key) >= 0 && !(Member{Key: key}).IsClient() }
	deputyFits := t.Deputy == "" || t.Deputy != t.Coordinator && mayHoldOffice(t.Deputy)
	if !v.UsesTerms() || !mayHoldOffice(t.Coordinator) || !deputyFits || t.Epoch > v.Epoch {
		v.Term = nil
	}
}

func (t *Term) encode(w *wire.Writer) {
	w.Uint(t.ID)
	w.Uint(t.Epoch)
	w.String(t.Coordinator)
	w.String(t.Deputy)
	w.Uint(t.Previous.ID)
	w.String(t.Previous.Coordinator)
	w.String(t.Previous.Deputy)
}

func decodeTerm(r *wire.Reader) *Term {
	return &Term{
		ID: r.Uint(), Epoch: r.UintUpTo(MaxEpoch), Coordinator: r.String(), Deputy: r.String(),
		Previous: PreviousTerm{ID: r.Uint(), Coordinator: r.String(), Deputy: r.String()},
	}
}
