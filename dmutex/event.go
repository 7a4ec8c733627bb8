package dmutex

import (
	"context"
	"fmt"
	"time"

	"github.com/godmutex/go-dmutex/internal/driver"
)

// An EventKind says what has happened to a request for a lock.
type EventKind int

const (
	// Granted means that the request got its hold.
	Granted = EventKind(driver.Granted)
	// Refused means that the request ended without a hold, perhaps because its context had ended.
	Refused = EventKind(driver.Refused)
	// Released means that a hold was released, whether or not it had been lost. It follows Granted, once.
	Released = EventKind(driver.Released)
)

// String returns "granted", "refused" or "released".
func (k EventKind) String() string {
	switch k {
	case Granted:
		return "granted"
	case Refused:
		return "refused"
	case Released:
		return "released"
	}
	return fmt.Sprintf("EventKind(%d)", int(k))
}

// An Event is what Config.OnEvent hears about a request.
type Event struct {
	Kind   EventKind
	Name   string // as it was given to the call, without those of Also
	Shared bool
	Token  Token // zero if Refused

	// Start and Duration describe what has just ended: the wait if Granted or Refused, and the hold if Released.
	Start    time.Time
	Duration time.Duration

	// Err is the request's error if Refused, that of Release if a lost hold was Released, and otherwise nil.
	Err error
}

// forDriver returns the hook as the driver calls it, or nil if there is none.
func forDriver(onEvent func(context.Context, Event)) func(context.Context, driver.Event) {
	if onEvent == nil {
		return nil
	}
	return func(ctx context.Context, e driver.Event) {
		onEvent(ctx, Event{
			Kind: EventKind(e.Kind), Name: e.Name, Shared: e.Shared, Token: Token(e.Token),
			Start: e.Start, Duration: e.Duration, Err: e.Err,
		})
	}
}
