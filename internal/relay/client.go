package relay

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// maxRelays is how many relays a client uses: one, and another for when that one fails.
const maxRelays = 2

// ClientConfig describes a client.
type ClientConfig struct {
	Group   string
	Addr    string
	Process string // see membership.Machine.Process
	Via     []string
	Lease   time.Duration
	Rand    *rand.Rand
}

// A ClientHost takes a Client's output. It never calls back into the client from these methods.
type ClientHost interface {
	Sender

	// Redial has the next Send to an address dial it anew, as it may then lead to another member.
	Redial(addr string)

	// AskRelease asks whoever has an address for its release, in a way that every release answers. The answer of one
	// that is too old for clients goes to Client.TooOld.
	AskRelease(addr string)

	// Done takes the result of a Call.
	Done(storecall.Result)
}

// A Client is the client's end. It is not safe for concurrent use.
type Client struct {
	config ClientConfig
	host   ClientHost
	out    outbox
	reader *wire.Reader

	now      time.Duration
	deadline time.Duration

	relays  []*peer       // at most maxRelays
	checkAt time.Duration // when both are next pinged, though nothing is late

	groupLease time.Duration // that of the first relay; zero until there has been one
	termEpoch  uint64        // the highest that a relay has told of

	search search
	calls  calls
	path   path

	counters Counters
}

// A peer is a relay as the client knows it. It may fail in one of its two jobs and still do the other.
type peer struct {
	addr    address.Address
	lease   time.Duration
	heardAt time.Duration

	// Since when it has owed a reply, or never.
	owesResultSince time.Duration // from the store; an error does not count
	owesPingSince   time.Duration // from the coordinator or, while there is none, its own welcome

	calledAt time.Duration
}

// NewClient returns a client that greets its addresses at its first Tick, which is due at once.
func NewClient(config ClientConfig, host ClientHost) *Client {
	c := &Client{config: config, host: host, out: outbox{host, wire.NewWriter()}, reader: wire.NewReader(nil), checkAt: never}
	for _, addr := range config.Via {
		c.search.entries = append(c.search.entries, &entry{addr: address.New(addr)})
	}
	c.path.unansweredSince, c.path.pingAt = never, never
	return c
}

// GroupLease returns the Lease of the first member that welcomed the client, or zero if none has.
func (c *Client) GroupLease() time.Duration { return c.groupLease }

// SetLease replaces ClientConfig.Lease.
func (c *Client) SetLease(lease time.Duration) { c.config.Lease = lease }

// TermEpoch returns the epoch at which the newest term began that any relay has told of.
func (c *Client) TermEpoch() uint64 { return c.termEpoch }

// Relays returns the addresses of the members that the client uses.
func (c *Client) Relays() (addrs []string) {
	for _, p := range c.relays {
		addrs = append(addrs, p.addr.String())
	}
	return addrs
}

// pace returns the lease that the timers follow. Others wait for this client by theirs, and so it takes the shortest.
func (c *Client) pace() timing.Lease {
	lease := c.config.Lease
	for _, p := range c.relays {
		lease = min(lease, p.lease)
	}
	return timing.Lease(lease)
}

// Deadline returns a time no later than when Tick is next needed.
func (c *Client) Deadline() time.Duration { return c.deadline }

// Tick does what has fallen due.
func (c *Client) Tick(now time.Duration) {
	c.now = now
	c.step()
}

// Receive handles a message of the Relay channel. One from another group can only be a refusal.
func (c *Client) Receive(now time.Duration, from string, message []byte, sameGroup bool) error {
	c.now = now
	r := c.reader
	r.Reset(message)
	switch kind(r.Uint()) {
	case kindWelcome:
		if m := decodeWelcome(r); r.Err() == nil && m.process == c.config.Process && (sameGroup || m.refusal.Reason != 0) {
			c.handleWelcome(address.New(from), &m)
		}
	case kindResult:
		if m := decodeResult(r); r.Err() == nil && m.process == c.config.Process && sameGroup {
			c.handleResult(address.New(from), &m)
		}
	}
	c.step()
	return r.Err()
}

// Reset says that the connection to an address has ended.
func (c *Client) Reset(now time.Duration, addr string) {
	c.now = now
	lost := address.New(addr)
	if p := c.relayAt(lost); p != nil {
		c.counters.RelaysReset++
		c.drop(p)
		c.restartSearch()
	}
	c.failCallsAt(lost)
	c.step()
}

// step starts whatever the present state calls for, and sets the deadline.
func (c *Client) step() {
	c.deadline = never
	c.expireCalls()
	if c.now >= c.checkAt {
		c.checkAt = c.now + c.pace().RelayCheck()
		c.path.pingAt = c.now
	}
	c.wakeAt(c.checkAt)
	c.stepPath()
	c.stepSearch()
}

func (c *Client) wakeAt(at time.Duration) {
	if at > c.now {
		c.deadline = min(c.deadline, at)
	}
}

// overdue reports whether something that has been owed since the given time, or never, is owed for at least limit.
func (c *Client) overdue(since, limit time.Duration) bool {
	return since != never && c.now-since >= limit
}

// stretched lengthens a wait in a crowd, and while the group is slow to answer. Repeats would only make it slower.
func (c *Client) stretched(patience time.Duration) time.Duration {
	pace := c.pace()
	return max(pace.Stretched(patience, c.calls.writeTook), pace.CrowdPatience(c.calls.crowd))
}

// suspectAt returns from when a relay should be replaced, unless it answers before. That time becomes earlier, and may
// then be past, when the other relay falls silent.
func (c *Client) suspectAt(p *peer) time.Duration {
	pace := c.pace()
	if other := c.besides(p); other != nil && c.now < c.silentAt(other, pace.RelayCallSilence()) {
		return c.silentAt(p, pace.RelayCallSilence())
	}
	// A client with another relay that works would turn to it after RelayPatience. This one must find another first, and
	// if its relay was the coordinator, the whole group waits for its report meanwhile.
	return c.silentAt(p, pace.RelayPatience())
}

// silentAt returns when a relay will have owed an answer to a ping for too long, or a result for callSilence.
func (c *Client) silentAt(p *peer, callSilence time.Duration) time.Duration {
	at := never
	if p.owesResultSince != never {
		at = p.owesResultSince + c.stretched(callSilence)
	}
	if p.owesPingSince != never {
		at = min(at, p.owesPingSince+max(c.pace().RelayPathSilence(), c.pace().CrowdPing(c.calls.crowd)))
	}
	return at
}

func (c *Client) relayAt(addr address.Address) *peer {
	if at := slices.IndexFunc(c.relays, func(p *peer) bool { return p.addr.Equal(addr) }); at >= 0 {
		return c.relays[at]
	}
	return nil
}

// besides returns the relay that is not p, or nil.
func (c *Client) besides(p *peer) *peer {
	for _, other := range c.relays {
		if other != p {
			return other
		}
	}
	return nil
}

// adopt makes a member a relay if there is room for it, or it is better than one of the two. It may return nil.
func (c *Client) adopt(addr address.Address, m *welcome) *peer {
	if len(c.relays) == maxRelays {
		silence := c.pace().RelayCallSilence() // the same for both, which it is not in suspectAt
		worst := slices.MinFunc(c.relays, func(a, b *peer) int { return cmp.Compare(c.silentAt(a, silence), c.silentAt(b, silence)) })
		switch {
		case c.now >= c.suspectAt(worst):
			c.counters.RelaysReplaced++
			c.drop(worst)
		case m.coordinates && m.termEpoch >= c.termEpoch: // lock messages then take one hop less
			c.drop(c.besides(c.calls.preferred))
		default:
			return nil
		}
	}
	p := &peer{addr: addr, lease: m.lease, owesResultSince: never, owesPingSince: never}
	c.relays = append(c.relays, p)
	c.calls.preferred, c.path.preferred = cmp.Or(c.calls.preferred, p), cmp.Or(c.path.preferred, p)
	if addr.Equal(c.path.coordinator) {
		c.path.preferred = p
	}
	c.groupLease = cmp.Or(c.groupLease, m.lease)
	c.checkAt = min(c.checkAt, c.now+c.pace().RelayCheck())
	c.announceRelays()
	return p
}

func (c *Client) drop(p *peer) {
	other := c.besides(p)
	c.relays = slices.DeleteFunc(c.relays, func(q *peer) bool { return q == p })
	c.calls.preferred, c.path.preferred, c.path.askedThrough = other, other, other
	c.announceRelays()
}

// noteTerm takes a relay's word of the term. The first to tell of a new one is alive, whereas the other may be the
// coordinator whose silence ended the last. So the listing that shows the term goes through the former, even if the new
// coordinator's own notice has come first and started it, and even if the former has left calls unanswered in the past.
func (c *Client) noteTerm(from *peer, epoch uint64) {
	if epoch <= c.termEpoch {
		return
	}
	if c.termEpoch = epoch; from != nil {
		from.owesResultSince = never
		c.moveCallsTo(from)
	}
}

// noteAnswer takes an answer to a ping or a greeting. A relay that failed a call is given no more calls, and so cannot
// show that it reaches the store again. So once its last call is RelayCheck old, any answer clears that suspicion.
func (c *Client) noteAnswer(p *peer) {
	if p.heardAt = c.now; c.now-p.calledAt >= c.pace().RelayCheck() {
		p.owesResultSince = never
	}
}
