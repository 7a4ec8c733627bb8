package driver

import (
	"fmt"
	"sync"

	"go.uber.org/zap"
)

// lossesPerChunk bounds what one append may have to copy under the driver's mutex.
const lossesPerChunk = 1024

// A lossQueue reports the lost names of one lease in order, on a goroutine that runs only while there are any. It holds
// no more names than were held. Each lease has its own, so an OnLost that never returns does not hide later lapses.
type lossQueue struct {
	mu        sync.Mutex
	chunks    [][]string
	reporting bool
}

func (q *lossQueue) add(d *Driver, names []string, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.chunks) == 0 || len(q.chunks[len(q.chunks)-1]) >= lossesPerChunk {
		q.chunks = append(q.chunks, nil)
	}
	last := &q.chunks[len(q.chunks)-1]
	*last = append(*last, names...)
	if !q.reporting {
		q.reporting = true
		go q.report(d, cause)
	}
}

func (q *lossQueue) report(d *Driver, cause error) {
	err, onLost := fmt.Errorf("%w: %w", ErrLost, cause), d.config.OnLost
	if onLost == nil {
		// This goroutine may wait for the logger, so that no name is dropped from the log.
		logger := d.config.Logger.With(d.logFields()...)
		onLost = func(name string, err error) { logger.Error("lost a lock", zap.String("lock", name), zap.Error(err)) }
	}
	for names := q.take(); names != nil; names = q.take() {
		for _, name := range names {
			onLost(name, err)
		}
	}
}

// take returns the oldest chunk. If it returns nil, the reporting goroutine must end.
func (q *lossQueue) take() (names []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.reporting = len(q.chunks) > 0; q.reporting {
		names, q.chunks[0], q.chunks = q.chunks[0], nil, q.chunks[1:]
	}
	return names
}
