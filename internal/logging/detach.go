package logging

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// maxBacklog is the most entries that wait for a sink. Later ones are dropped, and counted.
const maxBacklog = 1024

// briefFlush is how long FlushBriefly waits for a sink.
const briefFlush = 50 * time.Millisecond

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

// Detach returns a logger whose callers never run any code of the given one, so that a full pipe cannot hold up a lease.
// Not even the level is asked for until the entry's turn has come, so the logger does not suit frequent debug entries.
// The values of fields must not change after they were logged.
func (b *Backlog) Detach(logger *zap.Logger) *zap.Logger {
	return logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return detached{core: core, backlog: b} }))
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

// FlushBriefly gives the sink a moment to take the last entries. It is for a Close, after which the process may exit.
func (b *Backlog) FlushBriefly() {
	ctx, cancel := context.WithTimeout(context.Background(), briefFlush)
	defer cancel()
	b.Flush(ctx)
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
	for batch, dropped := b.take(); batch != nil; batch, dropped = b.take() {
		batch = slices.DeleteFunc(batch, func(e entry) bool { return !e.core.Enabled(e.Level) })
		for i, e := range batch {
			if i == len(batch)-1 && dropped > 0 {
				e.fields = append(e.fields, zap.Int("droppedAfterThis", dropped))
			}
			e.core.Check(e.Entry, nil).Write(e.fields...)
		}
	}
}

// take returns the waiting entries, and how many were dropped after them. If it returns nil, the goroutine must end.
func (b *Backlog) take() (batch []entry, dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	batch, dropped, b.entries, b.dropped = b.entries, b.dropped, nil, 0
	if batch == nil {
		close(b.written)
		b.written = nil
	}
	return batch, dropped
}

// A detached core passes every entry to a backlog.
type detached struct {
	core    zapcore.Core
	backlog *Backlog
	fields  []zapcore.Field // of With
}

func (d detached) Enabled(zapcore.Level) bool { return true }

// Sync does nothing, because it would have to wait for the sink. Backlog.Flush takes a context for that.
func (d detached) Sync() error { return nil }

func (d detached) With(fields []zapcore.Field) zapcore.Core {
	d.fields = slices.Concat(d.fields, fields)
	return d
}

func (d detached) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(e, d)
}

func (d detached) Write(e zapcore.Entry, fields []zapcore.Field) error {
	d.backlog.add(entry{Entry: e, core: d.core, fields: slices.Concat(d.fields, fields)})
	return nil
}
