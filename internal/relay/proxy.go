package relay

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// maxProxied bounds the clients' writes in progress, and again their listings. It is half of what the embedded store takes
// from one member, so that the relay's own renewals always have room.
const maxProxied = 2 * membership.MaxMembers

// writeWindow is how many of the clients' writes the store is given at a time. The rest wait here, so that the relay's own
// renewals and views do not wait behind them in the store. A write that is StoreOverlap late no longer counts, because
// it may hang for long after the store works again.
const writeWindow = 64

// proxiedCall is set in the ID of each call that a server makes, and in none of membership's.
const proxiedCall = 1 << 63

var (
	errTooManyGuests = fmt.Errorf("it already relays for %d clients", maxKnownClients)
	errTooManyCalls  = fmt.Errorf("it already has %d calls of clients in progress", maxProxied)
	errStale         = errors.New("it is too busy with other clients' writes")
	errNoRelay       = errors.New("it does not relay")
)

// A proxy makes clients' calls on the store.
//
// A listing costs the store in proportion to the group, so all the clients that ask while one is under way share the
// next. None is answered from a listing that began before it asked.
type proxy struct {
	lastID  uint64
	writes  map[uint64]proxiedWrite // given to the store
	window  []startedWrite          // those of them that count against writeWindow, oldest first
	writeAt time.Duration           // when the window has room at the latest, or never if nothing waits

	// These wait for room in the window, oldest first. Creations come last, so that a crowd of newcomers joins only as fast
	// as the store can take it beside the renewals of those who have joined.
	queued, creations []queuedWrite

	listings map[uint64][]caller // under way
	waiting  []caller            // for the next
	listers  int                 // in both

	latestListing uint64        // its ID
	listedAt      time.Duration // when it began
	listAt        time.Duration // when the next begins at the latest, or never if nobody waits

	refreshAt time.Duration // when the member should list the store, because a client has left; or never
}

// A caller is where a result goes.
type caller struct {
	guest *guest
	id    uint64
}

type proxiedWrite struct {
	caller
	deletes bool
}

type startedWrite struct {
	id     uint64
	lateAt time.Duration
}

type queuedWrite struct {
	caller
	call    storecall.Call
	startBy time.Duration // after that, its result would hardly reach the client in time
}

func newProxy() proxy {
	return proxy{writes: map[uint64]proxiedWrite{}, listings: map[uint64][]caller{}, writeAt: never, listAt: never, refreshAt: never}
}

func (p *proxy) nextID() uint64 {
	p.lastID++
	return p.lastID | proxiedCall
}

// A callWindow remembers the latest calls of one client, whose IDs rise, so that a repeated packet causes no second call.
type callWindow struct {
	highest uint64
	recent  uint64 // bit n stands for highest-n
}

// add reports whether a call is new. One that is too old to tell is not.
func (w *callWindow) add(id uint64) bool {
	if id > w.highest {
		w.highest, w.recent = id, w.recent<<(id-w.highest)
	}
	bit := uint64(1) << (w.highest - id)
	isNew := bit != 0 && w.recent&bit == 0
	w.recent |= bit
	return isNew
}

// Owns reports whether a result is for Server.Result. If it is storecall.ErrReplaced, it concerns the relay's own
// membership as well.
func Owns(result storecall.Result) bool { return result.ID&proxiedCall != 0 }

func (s *Server) handleCall(from string, c *call) error {
	p := &s.proxy
	fail := func(err error) {
		s.out.send(from, &result{process: c.process, id: c.ID, outcome: failed, problem: err.Error()})
	}
	if !s.host.Relays() {
		fail(errNoRelay)
		return nil
	}
	if !c.IsList() {
		if err := membership.CheckClientWrite(c.Call, c.process, from, s.view); err != nil {
			fail(err)
			return err
		}
	}
	switch g := s.admit(from, c.process); {
	case g == nil:
		fail(errTooManyGuests)
	case !g.seen.add(c.ID):
		s.counters.CallsRepeated++
	case c.IsList() && p.listers >= maxProxied, !c.IsList() && len(p.writes)+len(p.queued)+len(p.creations) >= maxProxied:
		fail(errTooManyCalls)
	case c.IsList():
		p.waiting, p.listers = append(p.waiting, caller{guest: g, id: c.ID}), p.listers+1
		s.maybeList()
	default:
		timeout := min(c.Timeout, s.config.Lease.StoreTimeout())
		write := queuedWrite{caller: caller{guest: g, id: c.ID}, call: c.Call, startBy: s.now + timeout/2}
		write.call.Value, write.call.Timeout = bytes.Clone(c.Value), timeout
		if c.Old == 0 && c.Value != nil {
			p.creations = append(p.creations, write)
		} else {
			p.queued = append(p.queued, write)
		}
		s.maybeWrite()
	}
	return nil
}

// maybeWrite gives the store the writes for which the window has room, and fails those that have waited too long.
func (s *Server) maybeWrite() {
	p := &s.proxy
	p.window = slices.DeleteFunc(p.window, func(w startedWrite) bool { return s.now >= w.lateAt })
	p.queued = s.startWrites(p.queued)
	p.creations = s.startWrites(p.creations)
	if p.writeAt = never; len(p.queued)+len(p.creations) > 0 {
		p.writeAt = p.window[0].lateAt
	}
}

// startWrites returns what is left of the queue.
func (s *Server) startWrites(queue []queuedWrite) []queuedWrite {
	p := &s.proxy
	for len(queue) > 0 && (len(p.window) < writeWindow || s.now >= queue[0].startBy) {
		next := queue[0]
		queue[0], queue = queuedWrite{}, queue[1:]
		if s.now >= next.startBy {
			s.reply(next.caller, &result{outcome: failed, problem: errStale.Error()})
			continue
		}
		next.call.ID = p.nextID()
		p.writes[next.call.ID] = proxiedWrite{caller: next.caller, deletes: next.call.Value == nil}
		p.window = append(p.window, startedWrite{id: next.call.ID, lateAt: s.now + s.config.Lease.StoreOverlap()})
		s.host.Call(next.call)
	}
	return queue
}

func (s *Server) maybeList() {
	p := &s.proxy
	if p.listAt = never; len(p.waiting) == 0 {
		return
	}
	at := p.listedAt + s.config.Lease.CrowdBatch(len(s.guests))
	if p.listings[p.latestListing] != nil {
		at = p.listedAt + s.config.Lease.StoreOverlap()
	}
	if s.now < at {
		p.listAt = at
		return
	}
	p.latestListing = p.nextID()
	p.listings[p.latestListing], p.waiting, p.listedAt = p.waiting, nil, s.now
	s.host.Call(storecall.Call{ID: p.latestListing, Timeout: s.config.Lease.StoreTimeout()})
}

// Result takes the outcome of a ServerHost.Call, and the ID of the embedded group that gave it, or zero.
func (s *Server) Result(now time.Duration, outcome storecall.Result, storeID uint64) {
	s.now = now
	p, reply := &s.proxy, result{
		version: outcome.Version, leaseCap: outcome.LeaseCap, storeID: storeID, termEpoch: s.termEpoch(),
		servers: s.servers, guests: len(s.guests),
	}
	if errors.Is(outcome.Err, store.ErrConflict) {
		reply.outcome = conflict
	} else if outcome.Err != nil {
		reply.outcome, reply.problem = failed, outcome.Err.Error()
	}

	if write, ok := p.writes[outcome.ID]; ok {
		delete(p.writes, outcome.ID)
		if s.reply(write.caller, &reply); write.deletes && outcome.Err == nil {
			p.refreshAt = min(p.refreshAt, now+s.config.Lease.DepartureDelay())
		}
		p.window = slices.DeleteFunc(p.window, func(w startedWrite) bool { return w.id == outcome.ID })
		s.maybeWrite()
		return
	}
	callers, excerpter := p.listings[outcome.ID], membership.NewExcerpter(outcome.Records)
	delete(p.listings, outcome.ID)
	if p.listers -= len(callers); len(callers) > 1 {
		s.counters.ListingsShared++
	}
	for _, c := range callers {
		reply.excerpt = excerpter.For(c.guest.process)
		s.reply(c, &reply)
	}
	s.maybeList()
}

func (s *Server) reply(to caller, m *result) {
	m.process, m.id = to.guest.process, to.id
	s.out.send(to.guest.addr.String(), m)
}
