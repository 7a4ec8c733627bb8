package dmutex

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/names"
)

// maxNames is the most names in one request.
const maxNames = 1024

// An Option modifies one call of Do or Acquire.
type Option func(*options)

type options engine.Options

// Shared asks for a read lock, which excludes only writers. See RWMutex for how the two take turns.
func Shared() Option { return func(o *options) { o.Shared = true } }

// Also takes further names with the first, up to 1,024 in all: all or none, with one token that fences each.
// Duplicates collapse. The names are taken in sorted order, so that no two such requests can deadlock; code that nests
// locks by hand must keep to that order too.
func Also(names ...string) Option {
	return func(o *options) { o.Also = append(o.Also, names...) }
}

// MaxWait gives up with ErrBusy if the lock is still in use after d. Zero is a try.
//
// ErrBusy always means that somebody really had the lock, so finding out takes a round trip to the other members, or
// up to about a Lease if one has just died. A node without a lease gives ErrNoQuorum instead.
func MaxWait(d time.Duration) Option {
	return func(o *options) { o.Limited, o.MaxWait = true, d }
}

// MinHold keeps the lock taken for d from the grant, even if it is released sooner. Release and Do do not wait for
// that. With MaxWait(0) it runs a scheduled job once among replicas whose clocks differ by less than d.
// A shutdown or a lost lease ends it early. Afterwards the lock is never cached, so it stays free if this member dies.
func MinHold(d time.Duration) Option { return func(o *options) { o.MinHold = d } }

// MaxHold revokes the hold d after its grant, as Node.Revoke would, so that an owner that hangs blocks the others for
// no longer. Zero means no limit. The owner is told first, but is not stopped: see Token.
func MaxHold(d time.Duration) Option { return func(o *options) { o.MaxHold = d } }

// Note is up to 1 KiB of text that Status, Holders and Watch show with this claim: say, a request's ID.
func Note(text string) Option { return func(o *options) { o.Note = text } }

func applyOptions(name string, opts []Option) (engine.Options, error) {
	if len(opts) == 0 {
		return engine.Options{}, nil
	}
	var o options
	for _, opt := range opts {
		if opt == nil {
			return engine.Options{}, errors.New("dmutex: an Option is nil")
		}
		opt(&o)
	}
	return engine.Options(o), o.check(name)
}

func (o *options) check(name string) error {
	switch {
	case o.MaxWait < 0:
		return fmt.Errorf("dmutex: MaxWait(%v) is negative: use zero for a try", o.MaxWait)
	case o.MinHold < 0:
		return fmt.Errorf("dmutex: MinHold(%v) is negative: use zero or leave it out", o.MinHold)
	case o.MaxHold < 0:
		return fmt.Errorf("dmutex: MaxHold(%v) is negative: use zero or leave it out for no limit", o.MaxHold)
	case o.MaxHold > 0 && o.MaxHold < o.MinHold:
		return fmt.Errorf("dmutex: MaxHold(%v) is shorter than MinHold(%v): make it at least as long", o.MaxHold, o.MinHold)
	case len(o.Note) > grant.MaxTextBytes:
		return fmt.Errorf("dmutex: the Note %.20q… has %d bytes: use at most %d", o.Note, len(o.Note), grant.MaxTextBytes)
	}
	if len(o.Also) >= maxNames {
		if count := len(slices.Compact(slices.Sorted(slices.Values(append(o.Also, name))))); count > maxNames {
			return fmt.Errorf("dmutex: Also asks for %d names at once, and the limit is %d", count, maxNames)
		}
	}
	for _, also := range o.Also {
		if err := checkName(also); err != nil {
			return fmt.Errorf("in Also: %w", err)
		}
	}
	return nil
}

func checkName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the name is empty; use between 1 and %d bytes", ErrInvalidName, names.MaxBytes)
	case len(name) > names.MaxBytes:
		return fmt.Errorf("%w: the name %.20q… has %d bytes; use at most %d, or a hash of it",
			ErrInvalidName, name, len(name), names.MaxBytes)
	}
	return nil
}
