package logging

import (
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// maxBacklog is the most entries that wait for a sink. Later ones are dropped, and counted.
const maxBacklog = 1024

// A Backlog writes entries in order on a goroutine of its own, which runs only while there are any.
type Backlog struct {
	mu      sync.Mutex
	entries []entry
	dropped int
	written chan struct{} // closed when the goroutine ends; nil if none runs
}

type entry struct {
	zapcore.Entry
	core   zapcore.Core
	fields []zapcore.Field
}

// Detach returns a logger that never waits for the sink of the given one. It is for code that holds a lock on which
// safety depends: a full pipe must not keep a holder from hearing of its loss. Its fields must not change afterwards.
func (b *Backlog) Detach(logger *zap.Logger) *zap.Logger {
	return logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return detached{core, b} }))
}

// Flush waits until the entries so far are written, or ctx ends.
func (b *Backlog) Flush(ctx context.Context) {
	b.mu.Lock()
	written := b.written
	b.mu.Unlock()
	if written != nil {
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}

func (b *Backlog) add(e entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.entries) == maxBacklog {
		b.dropped++
		return
	}
	if b.entries = append(b.entries, e); b.written == nil {
		b.written = make(chan struct{})
		go b.write()
	}
}

func (b *Backlog) write() {
	for batch := b.take(); batch != nil; batch = b.take() {
		for _, e := range batch {
			e.core.Check(e.Entry, nil).Write(e.fields...)
		}
	}
}

func (b *Backlog) take() (batch []entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if batch, b.entries = b.entries, nil; batch == nil {
		close(b.written)
		b.written = nil
	} else if last := &batch[len(batch)-1]; b.dropped > 0 {
		last.fields, b.dropped = append(last.fields, zap.Int("droppedAfterThis", b.dropped)), 0
	}
	return batch
}

type detached struct {
	zapcore.Core
	backlog *Backlog
}

func (d detached) With(fields []zapcore.Field) zapcore.Core {
	return detached{d.Core.With(fields), d.backlog}
}

func (d detached) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !d.Enabled(e.Level) {
		return checked
	}
	return checked.AddCore(e, d)
}

func (d detached) Write(e zapcore.Entry, fields []zapcore.Field) error {
	d.backlog.add(entry{Entry: e, core: d.Core, fields: slices.Clone(fields)})
	return nil
}
