package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
)

// An InquiryState is what an Inquiry knows.
type InquiryState uint8

// The states. An inquiry leaves InquiryNoLease and InquiryUnsupported by itself when it can.
const (
	Asking InquiryState = iota
	Answered
	InquiryNoLease
	InquiryUnsupported // the group runs at level 1
	InquiryClosed
)

// An Inquiry watches who holds a name, until EndInquiry. It outlives views and leases. The caller allocates it, and uses
// it once.
type Inquiry struct {
	Owner any    // the caller's own
	By    string // who revokes, if this member does it for somebody else; at most grant.MaxTextBytes

	question grant.Question
	state    InquiryState
	holders  []grant.Holder
	outcome  grant.Outcome

	watchID             uint64 // of its latest watch at a source, or zero
	newest, newestWrite int64  // the greatest tokens that it has seen: of any hold, and of an exclusive one
	listed              list.Element[*Inquiry]
}

// State returns what the inquiry knows.
func (q *Inquiry) State() InquiryState { return q.state }

// Holders returns the latest answer, lowest token first. The engine never changes the slice.
func (q *Inquiry) Holders() []grant.Holder { return q.holders }

// Revoked reports, once a revocation is Answered, whether there was such a hold. If a member died or the source was
// replaced meanwhile, that cannot be known, and it reports true. Either way the hold is no longer valid.
func (q *Inquiry) Revoked() bool { return q.outcome != grant.NotHeld }

type inquiries struct {
	all         list.Walkable[*Inquiry]
	byWatch     map[uint64]*Inquiry // those that have a watch at the present source
	lastWatchID uint64
	toRestart   *list.Walk[*Inquiry]
}

// Watch starts an inquiry. The Host hears of each change, perhaps before Watch returns.
func (e *Engine) Watch(now time.Duration, q *Inquiry, name string) {
	e.inquire(now, q, grant.Question{Name: name})
}

// Revoke starts an inquiry that first has the holds of name with the given token revoked.
func (e *Engine) Revoke(now time.Duration, q *Inquiry, name string, token int64) {
	e.inquire(now, q, grant.Question{Name: name, Revoke: token, By: cmp.Or(q.By, e.config.Addr)})
}

func (e *Engine) inquire(now time.Duration, q *Inquiry, question grant.Question) {
	e.begin(now)
	q.question, q.listed.Value = question, q
	e.inquiries.all.PushBack(&q.listed)
	e.restart(q)
	e.settle()
}

// EndInquiry ends an inquiry. It is safe to repeat.
func (e *Engine) EndInquiry(now time.Duration, q *Inquiry) {
	if q.listed.Listed() {
		e.begin(now)
		e.inquiries.all.Remove(&q.listed)
		e.endWatch(q)
		e.settle()
	}
}

func (e *Engine) endWatch(q *Inquiry) {
	if e.inquiries.byWatch[q.watchID] != nil {
		delete(e.inquiries.byWatch, q.watchID)
		e.source.EndWatch(q.watchID)
	}
}

// restartAll has every inquiry look again at whether it can be answered, and by which source.
func (qs *inquiries) restartAll() {
	qs.toRestart.Close()
	qs.toRestart = qs.all.Walk()
}

// restartInquiries restarts one more inquiry, and reports whether there was one.
func (e *Engine) restartInquiries() bool {
	if e.inquiries.toRestart.Done() || !e.budget.Left() {
		return false
	}
	e.budget.Spend()
	e.restart(e.inquiries.toRestart.Next())
	return true
}

// restart gives an inquiry a watch at the source. Its last answer stands until that has one.
func (e *Engine) restart(q *Inquiry) {
	qs := &e.inquiries
	e.endWatch(q)
	switch {
	case e.closing:
		e.setState(q, InquiryClosed)
	case !e.leased:
		e.setState(q, InquiryNoLease)
	case e.source == nil:
	case !e.source.CanWatch():
		e.setState(q, InquiryUnsupported)
	default:
		if q.watchID != 0 && q.question.Revoke != 0 {
			q.outcome = grant.Ended // the earlier watch may have revoked the hold, and lost the answer
		}
		if qs.byWatch == nil {
			qs.byWatch = map[uint64]*Inquiry{}
		}
		qs.lastWatchID++
		q.watchID, qs.byWatch[qs.lastWatchID] = qs.lastWatchID, q
		e.source.StartWatch(q.watchID, q.question)
	}
}

func (e *Engine) setState(q *Inquiry, state InquiryState) {
	if q.state != state {
		q.state, q.holders = state, nil
		e.host.Heard(q)
	}
}

// hear takes an answer. Members answer at different instants, so it may have a hold that a conflicting one with a
// greater token, in this answer or an earlier one, shows to be over. Those are left out.
func (e *Engine) hear(q *Inquiry, answer []grant.Holder, outcome grant.Outcome) {
	for _, h := range answer {
		if q.newest = max(q.newest, h.Token); !h.Shared {
			q.newestWrite = max(q.newestWrite, h.Token)
		}
	}
	holders := slices.DeleteFunc(slices.Clone(answer), func(h grant.Holder) bool {
		return h.Token < q.newestWrite || !h.Shared && h.Token < q.newest
	})
	slices.SortStableFunc(holders, func(a, b grant.Holder) int {
		return cmp.Or(cmp.Compare(a.Token, b.Token), cmp.Compare(a.Addr, b.Addr))
	})
	q.outcome = max(q.outcome, outcome)
	if q.state != Answered || !slices.EqualFunc(holders, q.holders, grant.Holder.SameHold) {
		q.state, q.holders = Answered, holders
		e.host.Heard(q)
	}
}

// holders describes this member's holds of a name. One that is released and within its MinHold still keeps the name
// taken, and so counts.
func (e *Engine) holders(name string) (holders []grant.Holder) {
	l, ok := e.locks.Get(name)
	if !ok || !l.held() || e.passes.lapsing() {
		return nil
	}
	for entry := range l.holders.All() {
		e.budget.Spend()
		if r := entry.request; r.state != Waiting {
			holders = append(holders, grant.Holder{
				Addr: e.config.Addr, Info: e.config.Info, Note: r.note(), Shared: r.shared(), Token: r.token, Age: e.now - r.since,
			})
		}
		if len(holders) == grant.MaxHolders {
			break
		}
	}
	return holders
}
