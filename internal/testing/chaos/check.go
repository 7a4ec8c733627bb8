//go:build unix

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/anishathalye/porcupine"
)

// stretch is about how many holds porcupine gets at a time. Its memory grows with the square of that.
const stretch = 200

// checkHistory returns, for each name, the first violation that each check finds.
func checkHistory(history []Hold) error {
	byName := map[string][]Hold{}
	for _, h := range history {
		for _, name := range h.Names {
			byName[name] = append(byName[name], h)
			h.Read, h.Wrote = nil, nil // those were of the first name
		}
	}
	var violations []error
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, check := range []func([]Hold) error{checkExclusion, checkTokens, checkRefusals, checkLinearizable} {
			if err := check(slices.Clone(byName[name])); err != nil {
				violations = append(violations, fmt.Errorf("lock %q: %w", name, err))
			}
		}
	}
	return errors.Join(violations...)
}

// validInOrder returns the holds that passed a check, and so were valid when their grants were stamped, in that order.
func validInOrder(holds []Hold) []Hold {
	holds = slices.DeleteFunc(slices.Clone(holds), func(h Hold) bool { return h.Checked == 0 })
	slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.Granted, b.Granted) })
	return holds
}

func checkExclusion(holds []Hold) error {
	var lastExclusive, last Hold // those that stay valid longest
	for _, h := range validInOrder(holds) {
		rival := last
		if h.Shared {
			rival = lastExclusive
		}
		if rival.Checked > h.Granted {
			return fmt.Errorf("valid at once: %v and %v", rival, h)
		}
		if h.Checked > last.Checked {
			last = h
		}
		if !h.Shared {
			lastExclusive = h
		}
	}
	return nil
}

func checkTokens(holds []Hold) error {
	var seen fence
	rises := func(h Hold) error {
		if earlier := seen.against(h.Shared); h.Token <= earlier {
			return fmt.Errorf("the token does not rise: %v follows token %d", h, earlier)
		}
		return nil
	}
	for _, h := range validInOrder(holds) {
		if err := rises(h); err != nil {
			return err
		}
		seen = seen.raisedBy(h.Grant)
	}

	// Any other hold may have been stamped long after its grant. It surely follows only those granted before it asked.
	seen = fence{}
	earlier := slices.SortedFunc(slices.Values(holds), func(a, b Hold) int { return cmp.Compare(a.Granted, b.Granted) })
	slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.Asked, b.Asked) })
	for _, h := range holds {
		for ; earlier[0].Granted < h.Asked; earlier = earlier[1:] {
			seen = seen.raisedBy(earlier[0].Grant)
		}
		if err := rises(h); err != nil {
			return err
		}
	}
	return nil
}

func checkRefusals(holds []Hold) error {
	for _, h := range holds {
		if h.Refused != 0 && h.Refused < h.Checked {
			return fmt.Errorf("refused while valid: %v, at %v", h, h.Refused)
		}
	}
	return nil
}

// checkLinearizable cuts the history into stretches at exclusive holds. The model admits only token order there, so
// the state at each cut is known. Whether real time agrees across a cut is for checkTokens to say.
func checkLinearizable(holds []Hold) error {
	slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.Token, b.Token) })
	var state register
	for len(holds) > 0 {
		initial := progress{register: state}
		model := porcupine.Model{
			Init: func() any { return initial },
			Step: func(state, t, _ any) (bool, any) { return state.(progress).take(t.(turn)) },
		}
		var operations []porcupine.Operation
		for i, after := 0, 0; i < len(holds) && (i < stretch || holds[i].Shared); i++ {
			h := &holds[i]
			if i > 0 && (!h.Shared || !holds[i-1].Shared) {
				after = i
			}
			operations = append(operations,
				porcupine.Operation{Input: turn{hold: h, after: after}, Call: int64(h.Asked), Return: int64(h.Granted)})
			_, state = step(state, h)
		}
		switch porcupine.CheckOperationsTimeout(model, operations, patience) {
		case porcupine.Illegal:
			return fmt.Errorf("not linearizable: the %d holds from %v", len(operations), holds[0])
		case porcupine.Unknown:
			return fmt.Errorf("porcupine gave up on the %d holds from %v", len(operations), holds[0])
		}
		holds = holds[len(operations):]
	}
	return nil
}

// A turn is a hold, and how many must take effect before it: all up to the last conflicting one with a lower token.
// Token order implies that. Saying so spares porcupine the dead ends, which double with each waiter.
type turn struct {
	hold  *Hold
	after int
}

type progress struct {
	register
	taken int
}

func (p progress) take(t turn) (legal bool, next progress) {
	legal, r := step(p.register, t.hold)
	return legal && p.taken >= t.after, progress{register: r, taken: p.taken + 1}
}

// step is the specification: all that a hold did happens at one instant.
func step(r register, h *Hold) (legal bool, next register) {
	legal = h.Token > r.against(h.Shared) && (h.Read == nil || *h.Read == r.value)
	if r.fence = r.raisedBy(h.Grant); h.Wrote != nil {
		r.value = *h.Wrote
	}
	return legal, r
}
