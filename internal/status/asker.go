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
	"github.com/godmutex/go-dmutex/transport"
)

const (
	// maxBytes bounds the entries of one status: millions with short names, or 490,000 with the longest.
	maxBytes = 512 << 20

	// maxFullPages are on their way to one process at once, which leaves room in its peers' queues for lease traffic.
	maxFullPages = 16
)

var (
	// ErrSilent means that an Inquiry's Patience ran out.
	ErrSilent = errors.New("no answer")

	errTooLarge = fmt.Errorf("the status is over the limit of %d MiB", maxBytes>>20)
)

// An Asker fetches reports. It is safe for concurrent use.
type Asker struct {
	group     string
	transport transport.Transport
	fullPages chan struct{} // a semaphore

	mu   sync.Mutex
	open map[uint64]chan *message // by question; a reply may come from another spelling of the address asked
}

func newAsker(group string, t transport.Transport) *Asker {
	return &Asker{group: group, transport: t, fullPages: make(chan struct{}, maxFullPages), open: map[uint64]chan *message{}}
}

// Ask has the member at addr gather the status of its group for an outsider. It sets the handler of t.
func Ask(ctx context.Context, t transport.Transport, group, addr string, patience time.Duration) (*Report, error) {
	a := newAsker(group, t)
	t.Receive(func(_ string, encoded []byte) {
		r := wire.NewReader(encoded)
		if packet := wire.DecodePacket(r); r.Err() == nil && packet.Channel == wire.Status {
			if reply, err := decode(packet.Body); err == nil {
				a.deliver(reply)
			}
		}
	})
	return a.Fetch(ctx, Inquiry{Addr: addr, Scope: Group, Patience: patience, Spent: new(atomic.Int64)})
}

// An Inquiry describes one Fetch.
type Inquiry struct {
	Addr     string
	Scope    Scope
	Patience time.Duration // for each page, so a long answer may take longer
	Spent    *atomic.Int64 // bytes, shared by the inquiries that make up one status
	Departed func() bool   // if set, it may end a silence early
}

// Fetch asks for a report page by page, and repeats each question until it is answered.
func (a *Asker) Fetch(ctx context.Context, inquiry Inquiry) (*Report, error) {
	var report *Report
	question := message{kind: kindQuestion, group: a.group, scope: inquiry.Scope}
	for {
		page, err := a.exchange(ctx, inquiry, question)
		if err != nil {
			return nil, err
		}
		entries, size := page.report.Entries, 0
		for i := range entries {
			size += entries[i].size()
		}
		switch {
		case inquiry.Spent.Add(int64(size)) > maxBytes:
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
		question.snapshot, question.offset = page.snapshot, len(report.Entries)
	}
}

func (a *Asker) exchange(ctx context.Context, inquiry Inquiry, question message) (*message, error) {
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

	silence := time.NewTimer(inquiry.Patience)
	defer silence.Stop()
	if question.offset > 0 {
		select {
		case a.fullPages <- struct{}{}:
			defer func() { <-a.fullPages }()
		case <-silence.C:
			return nil, ErrSilent
		case <-ctx.Done():
			return nil, ended(ctx)
		}
	}

	packet, delay := question.packet(), min(inquiry.Patience/32, 100*time.Millisecond)
	a.transport.Send(inquiry.Addr, packet)
	for repeat := time.After(delay); ; {
		select {
		case reply := <-replies:
			switch {
			case reply.kind == kindPage:
				return reply, nil
			case reply.kind == kindOtherGroup:
				return nil, fmt.Errorf("it is in group %q, not %q", reply.group, a.group)
			case reply.kind == kindWorking && inquiry.Scope == Group:
				silence.Reset(inquiry.Patience)
			}
		case <-repeat:
			if inquiry.Departed != nil && inquiry.Departed() {
				return nil, ErrSilent
			}
			a.transport.Send(inquiry.Addr, packet)
			delay = min(2*delay, inquiry.Patience/10)
			repeat = time.After(delay)
		case <-silence.C:
			return nil, ErrSilent
		case <-ctx.Done():
			return nil, ended(ctx)
		}
	}
}

func (a *Asker) deliver(reply *message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case a.open[reply.id] <- reply:
	default: // late, or one repeat too many
	}
}

// ended returns an error that matches both ctx.Err() and its cause.
func ended(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}
