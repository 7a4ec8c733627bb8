package status

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Delegate is Gather for a client, which does not know the other clients. It has a member gather the report, by sending
// its questions to the empty address, and waits for each page for the given time.
func (e *Exchange) Delegate(ctx context.Context, query Query, patience time.Duration) (*Report, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(e.running, func() { cancel(context.Cause(e.running)) })()

	report, err := e.asker.fetch(ctx, inquiry{scope: Group, query: query, patience: patience, spent: new(atomic.Int64)})
	if err != nil {
		report, err = new(Report), fmt.Errorf("dmutex: no member has given this client the status: %w", err)
	} else if report.Problem != "" {
		silence := &SilenceError{Err: errors.New(report.Problem)}
		for _, member := range report.Members {
			if member.Unreachable != "" {
				silence.Addrs = append(silence.Addrs, member.Addr)
			}
		}
		err = silence
	}
	switch stale := e.host.NotServing(); {
	case err == nil:
		err = stale
	case stale != nil:
		err = fmt.Errorf("%w; %w", err, stale)
	}
	return report, err
}
