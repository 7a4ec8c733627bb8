package driver

import (
	"context"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
)

// An EventKind says what has happened to a request.
type EventKind int

// The kinds, which package dmutex exports and documents.
const (
	Granted EventKind = iota + 1
	Refused
	Released
)

// An Event is what Config.OnEvent hears. Package dmutex documents the fields.
type Event struct {
	Kind     EventKind
	Name     string
	Shared   bool
	Token    int64
	Start    time.Time
	Duration time.Duration
	Err      error
}

// An observation is what a hold remembers for the event of its release.
type observation struct {
	ctx     context.Context
	granted Event
}

// acquireObserved is Acquire with Config.OnEvent, which runs on the caller's goroutine and without the mutex.
func (d *Driver) acquireObserved(ctx context.Context, name string, options *engine.Options) (*Hold, error) {
	for {
		event := Event{Kind: Granted, Name: name, Shared: options.Shared, Start: time.Now()}
		hold, err := d.acquire(ctx, name, options)
		if event.Duration = time.Since(event.Start); err != nil {
			event.Kind, event.Err = Refused, err
			d.config.OnEvent(ctx, event)
			return nil, err
		}
		event.Token = hold.Token()
		hold.observation = &observation{ctx: ctx, granted: event}
		d.config.OnEvent(ctx, event)

		// A slow hook must not let the caller into a critical section with a hold that was lost meanwhile.
		if hold.Err() == nil || hold.outlivedMaxHold() {
			return hold, nil
		}
		hold.Discard()
	}
}

func (d *Driver) observeRelease(o *observation, err error) {
	event := o.granted
	event.Kind, event.Start, event.Err = Released, event.Start.Add(event.Duration), err
	event.Duration = time.Since(event.Start)
	d.config.OnEvent(o.ctx, event)
}
