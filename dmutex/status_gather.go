package dmutex

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/status"
)

// voterPatience bounds the wait for a voter that is no member. One may be down for days, and it holds nothing.
const voterPatience = time.Second

// A respondent is a process that is asked for its claims.
type respondent struct {
	addr   string
	member *membership.Member // nil for one that only votes

	report *status.Report
	err    error
	left   bool // the group, just as it was asked
}

// gather asks the members of the newest view and the voters. It returns a report even with an error.
func (n *Node) gather(ctx context.Context, patience time.Duration) (*status.Report, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(n.running, func() { cancel(ErrClosed) })()

	respondents, stale := n.respondents()
	var asking sync.WaitGroup
	var spent atomic.Int64
	for _, r := range respondents {
		asking.Go(func() { n.ask(ctx, r, status.Inquiry{Addr: r.addr, Patience: patience, Spent: &spent}) })
	}
	asking.Wait()

	report, silent := n.merge(respondents)
	err := silenceError(silent)
	switch {
	case err == nil:
		err = stale
	case stale != nil:
		err = fmt.Errorf("%w; %w", err, stale)
	}
	return report, err
}

// respondents returns whom to ask, and an error if that may be out of date.
func (n *Node) respondents() (all []*respondent, stale error) {
	if !n.member.Serving(n.lock()) {
		stale = n.noQuorum()
	}
	view := n.member.View()
	n.unlock()
	if view != nil {
		for _, member := range view.Members {
			all = append(all, &respondent{addr: member.Addr, member: &member})
		}
	}
	for _, voter := range n.config.Voters {
		if respondentAt(all, voter) == nil {
			all = append(all, &respondent{addr: voter})
		}
	}
	return all, stale
}

func respondentAt(all []*respondent, addr string) *respondent {
	if at := slices.IndexFunc(all, func(r *respondent) bool { return strings.EqualFold(r.addr, addr) }); at >= 0 {
		return all[at]
	}
	return nil
}

func (n *Node) ask(ctx context.Context, r *respondent, inquiry status.Inquiry) {
	began := time.Now()
	switch {
	case strings.EqualFold(r.addr, n.config.addr()):
		r.report = n.ownReport()
		return
	case r.member == nil:
		inquiry.Patience = min(inquiry.Patience, voterPatience)
	default:
		inquiry.Departed = func() bool {
			n.lock()
			view := n.member.View()
			n.unlock()
			gone := view != nil && !slices.Contains(view.Members, *r.member)
			// One that goes later was not leaving when it was asked: it has been evicted, and its silence is news.
			r.left = gone && time.Since(began) < n.config.Lease/4
			return gone
		}
	}
	r.report, r.err = n.exchange().Fetch(ctx, inquiry)
}

func (n *Node) merge(respondents []*respondent) (report *status.Report, silent []*respondent) {
	report = new(status.Report)
	for _, r := range respondents {
		if r.member != nil && !r.left {
			report.Members = append(report.Members, status.Member{Addr: r.addr, Name: r.member.Name})
			if r.err != nil {
				silent = append(silent, r)
			}
		}
		if r.err != nil {
			continue
		}
		// A witness has no coordinator of its own, and nor has a member while the election runs.
		if r.report.Coordinator != "" && (report.Coordinator == "" || strings.EqualFold(r.addr, n.config.addr())) {
			report.Coordinator = r.report.Coordinator
		}
		report.Entries = slices.Grow(report.Entries, len(r.report.Entries))
		for _, entry := range r.report.Entries {
			entry.Addr = r.addr
			report.Entries = append(report.Entries, entry)
		}
	}
	for _, voter := range n.config.Voters {
		report.Voters = append(report.Voters, status.Voter{Addr: voter, Answers: respondentAt(respondents, voter).err == nil})
	}
	return report, silent
}

// silenceError names the members that gave no report, those with the same cause together.
func silenceError(silent []*respondent) error {
	if len(silent) == 0 {
		return nil
	}
	var causes []error
	addrs := map[string][]string{} // by cause
	for _, r := range silent {
		if addrs[r.err.Error()] == nil {
			causes = append(causes, r.err)
		}
		addrs[r.err.Error()] = append(addrs[r.err.Error()], r.addr)
	}
	err := errors.New("dmutex: the status is incomplete")
	for _, cause := range causes {
		err = fmt.Errorf("%w; members %q: %w", err, addrs[cause.Error()], cause)
	}
	return &status.SilenceError{Addrs: convert(silent, func(r *respondent) string { return r.addr }), Err: err}
}
