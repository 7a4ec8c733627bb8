package engine

import (
	"iter"
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/list"
)

// A State is how far a Request has come.
type State uint8

// The states. A request waits, and then is either refused for one of three reasons or held.
const (
	Waiting State = iota
	Held
	Lost // and not yet released
	Released
	Busy
	NoLease
	Closed
	Revoked // and not yet released
)

// Options modify a request.
type Options struct {
	Shared  bool
	Also    []string
	Limited bool // MaxWait applies
	MaxWait time.Duration
	MinHold time.Duration
	MaxHold time.Duration // zero for none
	Note    string
	Slots   int // if not zero, the name is that of a semaphore of this size, and Shared and Also are not set
}

// plain reports whether no option is set but Shared.
func (o *Options) plain() bool {
	return len(o.Also) == 0 && !o.Limited && o.MinHold == 0 && o.MaxHold == 0 && o.Note == "" && o.Slots == 0
}

func (o *Options) mode() algorithm.Mode {
	if o.Shared {
		return algorithm.Shared
	}
	return algorithm.Exclusive
}

// A Request is one acquisition, from asking to release. The caller allocates it, and uses it once.
type Request struct {
	Owner any // the caller's own

	listed  list.Element[*Request]   // on Engine.requests
	first   list.Element[queueEntry] // at its first name
	options *optionState             // nil for a plain request, which keeps those small
	since   time.Duration            // when it entered its present state, Waiting or Held
	token   int64
	state   State
	mode    algorithm.Mode
}

// optionState is the part of a Request that only options need.
type optionState struct {
	// Names are taken one at a time, in sorted order, so that no two requests can wait for each other.
	names   []string                   // nil without Also, until the hold is revoked
	entries []list.Element[queueEntry] // at names[1:]
	taken   int

	minHold, maxHold time.Duration
	timer            timer // MaxWait while waiting, MaxHold while held, and MinHold after release
	note             string
	slot             *slotState // nil unless the request is for a semaphore
	try              try

	blockedBy *lock // nil unless the request is parked
	parked    list.Element[*Request]
}

// State returns the request's state.
func (r *Request) State() State { return r.state }

// Token returns the fencing token, or zero if the request was never granted.
func (r *Request) Token() int64 { return r.token }

// Names returns the names of a request that is held, lost or revoked.
func (r *Request) Names() []string {
	if r.options != nil && r.options.names != nil {
		return r.options.names
	}
	return []string{r.first.Value.lock.name}
}

// WaiveMinHold has the request's Release free its names at once.
func (r *Request) WaiveMinHold() {
	if r.options != nil {
		r.options.minHold = 0
	}
}

// entry returns the request's entry at the i-th of its names.
func (r *Request) entry(i int) *list.Element[queueEntry] {
	if i == 0 {
		return &r.first
	}
	return &r.options.entries[i-1]
}

func (r *Request) nameCount() int {
	if r.options == nil {
		return 1
	}
	return 1 + len(r.options.entries)
}

// taken returns how many of its names a waiting request has. It waits for the one after those.
func (r *Request) taken() int {
	if r.options == nil {
		return 0
	}
	return r.options.taken
}

func (r *Request) shared() bool { return r.mode == algorithm.Shared }

func (r *Request) note() string {
	if r.options == nil {
		return ""
	}
	return r.options.note
}

func (r *Request) parked() bool { return r.options != nil && r.options.blockedBy != nil }

// awaited returns the lock in whose queue a request waits.
func (r *Request) awaited() *lock { return r.entry(r.taken()).Value.lock }

// locks yields the locks that the request holds or awaits.
func (r *Request) locks() iter.Seq[*lock] {
	return func(yield func(*lock) bool) {
		for i := 0; i < r.nameCount() && r.entry(i).Listed() && yield(r.entry(i).Value.lock); {
			i++
		}
	}
}
