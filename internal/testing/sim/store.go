package sim

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

var (
	errRefused  = errors.New("the store refused the connection")
	errBroken   = errors.New("the connection to the store broke")
	errTimedOut = errors.New("the store did not answer in time")
)

// An outsideStore keeps the contract of store.Store, and takes every liberty that the contract allows.
type outsideStore struct {
	world   *world
	records []store.Record // by key
	version int64

	callFaults
	outages map[*machine]outage
	blind   map[*machine]bool // their listings and their writes of the view hang, while their renewals succeed

	// intercept, if set, may change the fate of each call.
	intercept func(*process, storecall.Call, *fate)

	lists, swaps, recordsRead int
}

// callFaults are the chances of each fault for a call.
type callFaults struct {
	slow, broken float64
	maxDelay     time.Duration
}

// An outage is how a store that is down treats a machine's calls.
type outage int

const (
	refusing outage = iota + 1 // they fail at once
	hanging                    // they time out
)

// A fate is what becomes of one call. Its times count from when the call is made. A call that fails may still take
// effect.
type fate struct {
	effectAt, answerAt time.Duration // or never
	valuesAt           time.Duration // a listing has its keys at effectAt, and reads their values again if this is later
	err                error
}

func isViewWrite(c storecall.Call) bool { return c.Key == "view" }

func (s *outsideStore) fateOf(p *process, c storecall.Call) fate {
	w := s.world
	leg := func() time.Duration {
		if w.chance(s.slow) {
			return w.hop() + w.upTo(s.maxDelay)
		}
		return w.hop()
	}
	f := fate{effectAt: leg()}
	if c.IsList() && w.chance(s.slow) {
		f.valuesAt = f.effectAt + leg()
	}
	f.answerAt = max(f.effectAt, f.valuesAt) + leg()
	switch {
	case s.outages[p.machine] == refusing:
		f = fate{effectAt: never, answerAt: w.hop(), err: errRefused}
	case s.outages[p.machine] == hanging, s.blind[p.machine] && (c.IsList() || isViewWrite(c)):
		f = fate{effectAt: never, answerAt: never}
	case w.chance(s.broken):
		f.effectAt, f.err = pick(w.rand, never, f.effectAt, f.effectAt, w.upTo(2*w.Lease)), errBroken
	}
	if s.intercept != nil {
		s.intercept(p, c, &f)
	}
	if f.answerAt > c.Timeout {
		f.answerAt, f.err = c.Timeout, errTimedOut
	}
	return f
}

func (s *outsideStore) call(p *process, c storecall.Call) {
	w, f := s.world, s.fateOf(p, c)
	c.Value = bytes.Clone(c.Value)
	var result storecall.Result
	if f.effectAt != never {
		w.after(f.effectAt, func() { result = s.apply(p, c) })
	}
	if f.valuesAt > f.effectAt {
		w.after(f.valuesAt, func() { s.refresh(result.Records) })
	}
	p.after(f.answerAt, func() {
		if f.err != nil {
			result = storecall.Result{Err: f.err}
		}
		result.ID = c.ID
		if w.trace != nil {
			w.logf("    %s has the answer to call %d: error %v", p.addr, c.ID, result.Err)
		}
		p.member.Result(p.time(), result)
	})
}

func (s *outsideStore) apply(p *process, c storecall.Call) (result storecall.Result) {
	if c.IsList() {
		s.lists++
		s.recordsRead += len(s.records)
		return storecall.Result{Records: slices.Clone(s.records)}
	}
	s.swaps++
	result.Version, result.Err = s.swap(c)
	if w := s.world; w.trace != nil {
		w.logf("    call %d of %s swaps %s at version %d for %d bytes: version %d, error %v",
			c.ID, p.addr, c.Key, c.Old, len(c.Value), result.Version, result.Err)
	}
	return result
}

func (s *outsideStore) refresh(listed []store.Record) {
	for i, r := range listed {
		if at, found := s.find(r.Key); found {
			listed[i] = s.records[at]
		}
	}
}

func (s *outsideStore) find(key string) (at int, found bool) {
	return slices.BinarySearchFunc(s.records, key, func(r store.Record, key string) int {
		return strings.Compare(r.Key, key)
	})
}

func (s *outsideStore) swap(c storecall.Call) (version int64, err error) {
	at, found := s.find(c.Key)
	switch {
	case found && s.records[at].Version != c.Old, !found && c.Old != 0:
		return 0, store.ErrConflict
	case c.Value == nil && found:
		s.records = slices.Delete(s.records, at, at+1)
	case c.Value != nil:
		if !found {
			s.records = slices.Insert(s.records, at, store.Record{})
		}
		s.version++
		s.records[at] = store.Record{Key: c.Key, Version: s.version, Value: c.Value}
		return s.version, nil
	}
	return 0, nil
}

// fail takes the store away from some machines.
func (s *outsideStore) fail(how outage, machines ...*machine) {
	for _, m := range machines {
		s.world.logf("%s loses the store", m.addr)
		s.outages[m] = how
	}
}
