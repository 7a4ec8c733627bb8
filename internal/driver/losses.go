package driver

import (
	"fmt"
	"sync"

	"go.uber.org/zap"
)

// lossesPerChunk bounds what one append may have to copy under the driver's mutex.
const lossesPerChunk = 1024

// A lossQueue reports the lost names of one lease in order, on a goroutine that runs only while there are any. It holds
// no more names than were lost. Each lease has its own, so an OnLost that never returns does not hide later lapses.
type lossQueue struct {
	mu        sync.Mutex
	chunks    []lossChunk
	reporting bool
}

// A lossChunk is names that were lost for the same reason.
type lossChunk struct {
	names  []string
	err    error
	lapsed bool // otherwise they are those of one revoked hold
}

// addLapsed queues names that were lost with the lease, which has only one cause.
func (q *lossQueue) addLapsed(d *Driver, names []string, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if last := len(q.chunks) - 1; last < 0 || !q.chunks[last].lapsed || len(q.chunks[last].names) >= lossesPerChunk {
		q.push(d, lossChunk{err: fmt.Errorf("%w: %w", ErrLost, cause), lapsed: true})
	}
	last := &q.chunks[len(q.chunks)-1]
	last.names = append(last.names, names...)
}

func (q *lossQueue) addRevoked(d *Driver, names []string, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.push(d, lossChunk{names: names, err: err})
}

func (q *lossQueue) push(d *Driver, chunk lossChunk) {
	q.chunks = append(q.chunks, chunk)
	if !q.reporting {
		q.reporting = true
		go q.report(d)
	}
}

func (q *lossQueue) report(d *Driver) {
	onLost := d.config.OnLost
	if onLost == nil {
		// This goroutine may wait for the logger, so that no name is dropped from the log.
		logger := d.config.Logger.With(d.logFields()...)
		onLost = func(name string, err error) { logger.Error("lost a lock", zap.String("lock", name), zap.Error(err)) }
	}
	for chunk, ok := q.take(); ok; chunk, ok = q.take() {
		for _, name := range chunk.names {
			onLost(name, chunk.err)
		}
	}
}

// take returns the oldest chunk. If there is none, the reporting goroutine must end.
func (q *lossQueue) take() (chunk lossChunk, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.reporting = len(q.chunks) > 0; q.reporting {
		chunk, q.chunks[0], q.chunks = q.chunks[0], lossChunk{}, q.chunks[1:]
	}
	return chunk, q.reporting
}
