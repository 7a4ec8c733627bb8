package driver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/names"
)

// An inquiry connects one of the engine's to the goroutine that waits for its answers. It keeps only the latest, so that
// a slow reader costs nothing.
type inquiry struct {
	engine.Inquiry
	changed chan struct{} // has a value while there is news
	heardAt time.Duration // guarded by the driver's mutex
}

func newInquiry() *inquiry {
	q := &inquiry{changed: make(chan struct{}, 1)}
	q.Owner = q
	return q
}

func (h *memberHost) Heard(heard *engine.Inquiry) {
	q := heard.Owner.(*inquiry)
	q.heardAt = h.now.Mono
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// An answer is what an inquiry knew at one instant.
type answer struct {
	state   engine.InquiryState
	holders []grant.Holder
	revoked bool
	err     error // nil if the state is Answered
	final   bool  // no further answer can come
}

func (a *answer) repeats(earlier *answer) bool {
	return a.state == earlier.state && slices.EqualFunc(a.holders, earlier.holders, grant.Holder.SameHold)
}

// Watch yields the holders of a name, and again after each change, until yield returns false. It yields an error
// whenever they cannot be known, and returns after that of ctx or ErrClosed.
func (d *Driver) Watch(ctx context.Context, name string, yield func([]grant.Holder, error) bool) {
	if err := ctx.Err(); err != nil {
		yield(nil, err)
		return
	}
	q := newInquiry()
	d.member.Watch(d.beginEvent(), &q.Inquiry, name)
	d.endEvent()
	defer d.endInquiry(q)

	for last := (answer{state: engine.Asking}); !last.final; {
		a := d.awaitAnswer(ctx, q)
		if (a.final || !a.repeats(&last)) && !yield(slices.Clone(a.holders), a.err) {
			return
		}
		last = a
	}
}

// Revoke revokes the holds of a name that have the token. by says for whom, unless it is for this member itself.
func (d *Driver) Revoke(ctx context.Context, name string, token int64, by string) error {
	if token <= 0 {
		return fmt.Errorf("%w: the token is %d, and that of a hold is positive", ErrNotHeld, token)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	q := newInquiry()
	q.By = by
	d.member.Revoke(d.beginEvent(), &q.Inquiry, name, token)
	d.endEvent()
	defer d.endInquiry(q)

	switch a := d.awaitAnswer(ctx, q); {
	case a.err != nil || a.revoked:
		return a.err
	case len(a.holders) == 0:
		return fmt.Errorf("%w: nobody holds %q, with token %d or any other%s", ErrNotHeld, name, token, slotHint(name))
	default:
		return fmt.Errorf("%w: %q is held by %q with token %d, not %d", ErrNotHeld, name, a.holders[0].Addr, a.holders[0].Token, token)
	}
}

// slotHint is for the caller who gives a semaphore's name, and would otherwise conclude that its stuck hold is over.
func slotHint(name string) string {
	semaphore, slot, ok := names.ParseSlot(name)
	switch {
	case !ok:
		semaphore = name
	case slot >= 0:
		return ""
	}
	return fmt.Sprintf("; if it is a semaphore, name the slot, as in %q", names.Slot(semaphore, 0))
}

func (d *Driver) endInquiry(q *inquiry) {
	d.member.EndInquiry(d.beginEvent(), &q.Inquiry)
	d.endEvent()
}

// awaitAnswer waits for an inquiry's next news.
func (d *Driver) awaitAnswer(ctx context.Context, q *inquiry) answer {
	select {
	case <-q.changed:
	case <-ctx.Done():
	case <-d.draining:
	}
	if err := ctx.Err(); err != nil {
		return answer{err: err, final: true}
	}

	now := d.beginEvent()
	d.member.Check(now)
	a := answer{state: q.State(), holders: slices.Clone(q.Holders()), revoked: q.Revoked()}
	for i := range a.holders {
		a.holders[i].Age += now.Mono - q.heardAt
	}
	var why *obstacle
	switch {
	case d.closing:
		a = answer{err: ErrClosed, final: true}
	case a.state == engine.InquiryNoLease:
		why = d.readObstacle()
	case a.state == engine.InquiryUnsupported:
		a.err = needsUpgrade(d.member.View())
	}
	d.endEvent()

	if why != nil {
		a.err = d.noQuorum(why)
	}
	return a
}

// needsUpgrade returns the error of a call that a group at level 1 cannot serve.
func needsUpgrade(view *membership.View) error {
	var outdated []string
	if view != nil {
		for _, m := range view.Members {
			if m.Level() < membership.TermsLevel {
				outdated = append(outdated, m.Addr)
			}
		}
	}
	return fmt.Errorf("dmutex: the members %q run a release that cannot find, watch or revoke a lock's holder: upgrade them", outdated)
}
