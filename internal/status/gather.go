package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
)

const (
	// voterPatience bounds the wait for a voter that is no member. One may be down for days, and it holds nothing.
	voterPatience = time.Second

	// maxUnreachable is how many members one member reports as out of its reach. They all go on its first page.
	maxUnreachable = 8
)

type patienceKey struct{}

// WithPatience returns a context under which Gather gives up on a silent member after d, if that is sooner than usual.
// Unlike a deadline, it does not cut short a member that has many pages to send.
func WithPatience(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, d)
}

// A respondent is a process that is asked for its claims.
type respondent struct {
	addr   address.Address
	member *membership.Member // nil for one that only votes

	report *Report
	err    error
	left   bool // it left the group just as it was asked
}

// Gather asks the members of the newest view, and the voters. It returns a report even with an error.
func (e *Exchange) Gather(ctx context.Context, query Query) (*Report, error) {
	patience := e.config.Lease.StatusTimeout()
	if given, ok := ctx.Value(patienceKey{}).(time.Duration); ok {
		patience = min(patience, given)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(e.running, func() { cancel(context.Cause(e.running)) })()

	if e.config.Witness { // nobody tells it of a new view, so it would miss the claims of a member that has just joined
		e.host.RefreshView(ctx)
	}
	voters, change := e.host.Voters()
	stale, respondents := e.host.NotServing(), e.respondents(voters)
	var asking sync.WaitGroup
	var spent atomic.Int64
	for _, r := range respondents {
		asking.Go(func() { e.ask(ctx, r, inquiry{addr: r.addr.String(), query: query, patience: patience, spent: &spent}) })
	}
	asking.Wait()

	report, err := e.merge(respondents, voters), silenceError(respondents)
	report.VoterChange = change
	switch {
	case err == nil:
		err = stale
	case stale != nil:
		err = fmt.Errorf("%w; %w", err, stale)
	}
	return report, err
}

func (e *Exchange) respondents(voters []string) (all []*respondent) {
	if view := e.host.View(); view != nil {
		for _, member := range view.Members {
			all = append(all, &respondent{addr: address.New(member.Addr), member: &member})
		}
	}
	for _, voter := range address.NewList(voters) {
		if respondentAt(all, voter) == nil {
			all = append(all, &respondent{addr: voter})
		}
	}
	return all
}

func respondentAt(all []*respondent, addr address.Address) *respondent {
	if at := slices.IndexFunc(all, func(r *respondent) bool { return r.addr.Equal(addr) }); at >= 0 {
		return all[at]
	}
	return nil
}

func (e *Exchange) isSelf(addr address.Address) bool { return addr.Equal(address.New(e.config.Addr)) }

func (e *Exchange) ask(ctx context.Context, r *respondent, in inquiry) {
	began := time.Now()
	switch {
	case e.isSelf(r.addr):
		r.report = e.ownReport(in.query)
		return
	case r.member == nil:
		in.patience = min(in.patience, voterPatience)
	default:
		in.departed = func() bool {
			view := e.host.View()
			gone := view != nil && !slices.ContainsFunc(view.Members, func(m membership.Member) bool { return m.Key == r.member.Key })
			// One that goes later was not leaving when it was asked: it has been evicted, and its silence is news.
			r.left = gone && time.Since(began) < e.config.Lease.StatusLeaveWindow()
			return gone
		}
	}
	if r.report, r.err = e.asker.fetch(ctx, in); r.err != nil {
		if cause := e.host.Unreachable(in.addr); cause != nil && (r.member == nil || !r.member.IsClient()) {
			r.err = fmt.Errorf("%w: %w", r.err, cause)
		}
	}
}

// ownReport returns this member's claims, and the members that it cannot reach. A member that nobody can dial still
// answers those that it has dialled itself, so only such reports show it to everybody.
func (e *Exchange) ownReport(query Query) *Report {
	report := e.host.OwnReport(query)
	if view := e.host.View(); view != nil {
		for _, m := range view.Members {
			if m.IsClient() {
				continue // nobody dials it
			}
			if cause := e.host.Unreachable(m.Addr); cause != nil && len(report.Members) < maxUnreachable {
				report.Members = append(report.Members, Member{Addr: m.Addr, Unreachable: describeUnreachable(e.config.Addr, cause)})
			}
		}
	}
	return report
}

func describeUnreachable(from string, cause error) string {
	return fmt.Sprintf("%.300s", fmt.Sprintf("from %s: %s", from, cause)) // one packet may carry this for every member
}

func (e *Exchange) merge(respondents []*respondent, voters []string) *Report {
	report := new(Report)
	answered := slices.DeleteFunc(slices.Clone(respondents), func(r *respondent) bool { return r.err != nil })
	unreachable := map[address.Key]string{}
	for _, r := range answered {
		// A witness has no coordinator of its own, and nor has a member while the election runs.
		if r.report.Coordinator != "" && (report.Coordinator == "" || e.isSelf(r.addr)) {
			report.Coordinator = r.report.Coordinator
		}
		for _, m := range r.report.Members {
			unreachable[address.New(m.Addr).Key()] = m.Unreachable
		}
		for _, entry := range r.report.Entries {
			entry.Addr = r.addr.String()
		}
		report.Entries = append(report.Entries, r.report.Entries...)
	}
	for _, r := range respondents {
		if r.member == nil || r.left {
			continue
		}
		member := Member{Addr: r.member.Addr, Name: r.member.Name, Unreachable: unreachable[r.addr.Key()]}
		if r.err != nil {
			member.Unreachable = describeUnreachable(e.config.Addr, r.err)
		}
		report.Members = append(report.Members, member)
	}
	for _, voter := range voters {
		report.Voters = append(report.Voters, Voter{Addr: voter, Answers: respondentAt(respondents, address.New(voter)).err == nil})
	}
	return report
}

// silenceError names the members that gave no report, those with the same cause together. It is nil if there are none.
func silenceError(respondents []*respondent) error {
	var silent []string
	var causes []error
	byCause := map[string][]string{}
	for _, r := range respondents {
		if r.member == nil || r.left || r.err == nil {
			continue
		}
		if byCause[r.err.Error()] == nil {
			causes = append(causes, r.err)
		}
		silent, byCause[r.err.Error()] = append(silent, r.member.Addr), append(byCause[r.err.Error()], r.member.Addr)
	}
	if silent == nil {
		return nil
	}
	err := errors.New("dmutex: the status is incomplete")
	for _, cause := range causes {
		err = fmt.Errorf("%w; members %q: %w", err, byCause[cause.Error()], cause)
	}
	return &SilenceError{Addrs: silent, Err: err}
}
