package relay

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// ErrFull is the refusal of a client for which the view has no room.
var ErrFull = fmt.Errorf("the group is at its limit of %d clients, or %d members in all: stop some, or use a second group",
	membership.MaxClients, membership.MaxMembers)

// calls are a client's calls on the store. Each write is sent once, because a store may be asked only once to create a key.
// Membership starts another beside one that is late, and that one goes through the other relay.
type calls struct {
	preferred *peer         // takes the next call; nil only without a relay. Packets have their own choice, path.preferred.
	pending   []pendingCall // membership starts a few in each lease, and each ends within half of one

	writeTook time.Duration // for the latest write that the store answered
	crowd     int           // the number of clients at the relay that gave the latest result

	storeID   uint64
	hasStore  bool   // storeID is known
	lastEpoch uint64 // the highest that a listing has shown

	// As of the latest listing:
	members int
	full    bool
}

type pendingCall struct {
	id        uint64
	isList    bool
	relay     address.Address
	sentAt    time.Duration
	expiresAt time.Duration
	minEpoch  uint64 // the store had reached it before the call was made
}

// Members returns the size of the whole view, as of the latest listing.
func (c *Client) Members() int { return c.calls.members }

// Call starts a call on the store. It gets exactly one result.
func (c *Client) Call(now time.Duration, in storecall.Call) {
	c.now = now
	p := c.calls.preferred
	if p == nil {
		c.host.Done(storecall.Result{ID: in.ID, Err: c.Obstacle()})
		return
	}
	if other := c.besides(p); other != nil && c.failsCalls(p) && (!c.failsCalls(other) || other.calledAt < p.calledAt) {
		p, c.calls.preferred = other, other
		c.counters.CallsRerouted++
	}
	c.calls.pending = append(c.calls.pending, pendingCall{
		id: in.ID, isList: in.IsList(), relay: p.addr, sentAt: now, expiresAt: now + in.Timeout, minEpoch: c.calls.lastEpoch,
	})
	c.sendCall(p, in)
	c.step()
}

func (c *Client) sendCall(p *peer, in storecall.Call) {
	p.calledAt, p.owesResultSince = c.now, min(p.owesResultSince, c.now)
	c.out.send(p.addr.String(), &call{process: c.config.Process, Call: in})
}

// moveCallsTo prefers a relay for calls, and repeats through it the listings that another has not answered. Membership
// would wait for those for as long as its last listing took, and that may have been long ago, while the store was slow.
func (c *Client) moveCallsTo(p *peer) {
	c.calls.preferred = p
	for i := range c.calls.pending {
		if q := &c.calls.pending[i]; q.isList && !q.relay.Equal(p.addr) && c.now < q.expiresAt {
			q.relay = p.addr
			c.sendCall(p, storecall.Call{ID: q.id, Timeout: q.expiresAt - c.now})
		}
	}
}

func (c *Client) failsCalls(p *peer) bool {
	return c.overdue(p.owesResultSince, c.pace().RelayPatience())
}

func (c *Client) handleResult(from address.Address, m *result) {
	k, p := &c.calls, c.relayAt(from)
	if p != nil {
		if p.heardAt = c.now; m.outcome != failed {
			p.owesResultSince = never
			c.noteTerm(p, m.termEpoch)
			c.noteServers(m.servers)
			k.crowd = m.guests
		}
	}
	at := slices.IndexFunc(k.pending, func(q pendingCall) bool { return q.id == m.id })
	if at < 0 {
		return
	}
	// All pending calls were made after the client had heard from its present store. So another store that has served one
	// of them is the newer.
	if m.outcome != failed && k.hasStore && m.storeID != k.storeID {
		k.storeID = m.storeID
		c.counters.StoresReplaced++
		c.failCalls(func(pendingCall) error { return storecall.ErrReplaced })
		return
	}
	asked := k.pending[at]
	k.pending = slices.Delete(k.pending, at, at+1)
	if !asked.isList && m.outcome != failed {
		k.writeTook = c.now - asked.sentAt
	}
	c.host.Done(c.resultOf(from, asked, m))
	if m.outcome != failed && !k.hasStore {
		// An earlier store may yet answer the other calls, and would then be taken for a later one.
		k.storeID, k.hasStore = m.storeID, true
		c.failCalls(func(pendingCall) error { return errOvertaken })
	}
}

var errOvertaken = errors.New("another call was answered first")

func (c *Client) resultOf(from address.Address, asked pendingCall, m *result) storecall.Result {
	k, out := &c.calls, storecall.Result{ID: m.id, LeaseCap: m.leaseCap}
	switch epoch := m.excerpt.Epoch; {
	case m.outcome == failed:
		out.Err = fmt.Errorf("at %q: %q", from, m.problem)
	case m.outcome == conflict:
		out.Err = store.ErrConflict
	case !asked.isList:
		out.Version = m.version
	case epoch != 0 && epoch < asked.minEpoch:
		out.Err = fmt.Errorf("the group at %q is at epoch %d, below this client's %d, and its tokens would be lower: "+
			"check that the addresses lead to one group only, and the members' clocks", from, epoch, asked.minEpoch)
	default:
		out.Records = m.excerpt.Records
		k.lastEpoch, k.members, k.full = max(k.lastEpoch, epoch), m.excerpt.Members, m.excerpt.Full
	}
	return out
}

// failCalls ends the pending calls for which cause returns an error.
func (c *Client) failCalls(cause func(pendingCall) error) {
	c.calls.pending = slices.DeleteFunc(c.calls.pending, func(q pendingCall) bool {
		err := cause(q)
		if err != nil {
			c.host.Done(storecall.Result{ID: q.id, Err: err})
		}
		return err != nil
	})
}

func (c *Client) failCallsAt(lost address.Address) {
	c.failCalls(func(q pendingCall) error {
		if !q.relay.Equal(lost) {
			return nil
		}
		return fmt.Errorf("the connection to %q was lost", lost)
	})
}

func (c *Client) expireCalls() {
	c.failCalls(func(q pendingCall) error {
		if c.wakeAt(q.expiresAt); c.now < q.expiresAt {
			return nil
		}
		return fmt.Errorf("no answer through %q", q.relay)
	})
}
