package status

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	// maxBytes bounds the entries of one status: millions with short names, or about 470,000 with the longest.
	maxBytes = 512 << 20

	// maxPagesInFlight bounds the pages, other than first ones, that are on their way to one process at once.
	maxPagesInFlight = 16
)

var (
	// ErrSilent means that the process that was asked did not answer in time.
	ErrSilent = errors.New("no answer")

	errTooLarge = fmt.Errorf("the status is over the limit of %d MiB", maxBytes>>20)
)

// An asker fetches reports. It is safe for concurrent use.
type asker struct {
	group    string
	sender   Sender
	inFlight chan struct{} // a semaphore of maxPagesInFlight

	mu   sync.Mutex
	open map[uint64]chan *message // by question; a reply may come from another spelling of the address asked
}

func newAsker(group string, sender Sender) *asker {
	return &asker{group: group, sender: sender, inFlight: make(chan struct{}, maxPagesInFlight), open: map[uint64]chan *message{}}
}

// An inquiry describes one fetch.
type inquiry struct {
	addr     string
	scope    Scope
	query    Query
	patience time.Duration // for each page, so a long answer may take longer
	spent    *atomic.Int64 // bytes, shared by the inquiries that make up one status
	departed func() bool   // if set, and true when a question is to be repeated, the fetch gives up
}

// fetch asks for a report page by page, and repeats each question until it is answered.
func (a *asker) fetch(ctx context.Context, in inquiry) (*Report, error) {
	var report *Report
	question, pace := message{kind: kindQuestion, group: a.group, scope: in.scope, query: in.query}, newPace(in.patience)
	for {
		page, err := a.fetchPage(ctx, in, pace, question)
		if err != nil {
			return nil, err
		}
		entries, size := page.report.Entries, 0
		for _, e := range entries {
			size += e.size()
		}
		switch {
		case page.kind != kindPage:
			return nil, fmt.Errorf("%w: a verdict that was not asked for", wire.ErrMalformed)
		case in.spent.Add(int64(size)) > maxBytes:
			return nil, errTooLarge
		case page.offset == 0: // also if the member has dropped the report that was being read
			report = &page.report
		case page.offset == question.offset && page.snapshot == question.snapshot:
			report.Entries = append(report.Entries, entries...)
		default:
			return nil, fmt.Errorf("%w: a page that was not asked for", wire.ErrMalformed)
		}
		if len(report.Entries) >= page.total {
			return report, nil
		}
		if len(entries) == 0 {
			return nil, fmt.Errorf("%w: an empty page", wire.ErrMalformed)
		}
		question.snapshot, question.offset, question.pageBytes = page.snapshot, len(report.Entries), pace.pageBytes
	}
}

func (a *asker) fetchPage(ctx context.Context, in inquiry, pace *pace, question message) (*message, error) {
	question.id = rand.Uint64()
	replies := make(chan *message, 2)
	a.mu.Lock()
	a.open[question.id] = replies
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.open, question.id)
	}()

	silence := time.NewTimer(in.patience)
	defer silence.Stop()
	if question.offset > 0 {
		select {
		case a.inFlight <- struct{}{}:
			defer func() { <-a.inFlight }()
		case <-silence.C:
			return nil, ErrSilent
		case <-ctx.Done():
			return nil, ended(ctx)
		}
	}

	packet, began := question.packet(), time.Now()
	a.sender.Send(in.addr, packet)
	for repeat := time.After(pace.repeatAfter); ; {
		select {
		case reply := <-replies:
			switch reply.kind {
			case kindPage, kindVerdict:
				pace.notePage(reply.offset == 0, time.Since(began))
				return reply, nil
			case kindOtherGroup:
				return nil, fmt.Errorf("it is in group %q, not %q", reply.group, a.group)
			case kindWorking:
				silence.Reset(in.patience)
			}
		case <-repeat:
			if in.departed != nil && in.departed() {
				return nil, ErrSilent
			}
			a.sender.Send(in.addr, packet)
			pace.noteRepeat()
			repeat = time.After(pace.repeatAfter)
		case <-silence.C:
			return nil, ErrSilent
		case <-ctx.Done():
			return nil, ended(ctx)
		}
	}
}

func (a *asker) deliver(reply *message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case a.open[reply.id] <- reply:
	default: // nobody waits for it any more, or the asker has enough copies of it
	}
}

// ended returns an error that matches both ctx.Err() and its cause.
func ended(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}
