package relay

import (
	"cmp"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A path is a client's way to the coordinator. The client alone chooses it, and names it in every envelope.
//
// When either end misses an acknowledgement, packets go through both relays, and the client pings the coordinator
// through each. It then prefers one through which the answer has come.
type path struct {
	coordinator address.Address // empty while the client is in no term
	preferred   *peer           // takes packets; nil only without a relay

	doubtedUntil    time.Duration // until then, packets go through both relays
	pingAt          time.Duration // or never
	pingedAt        time.Duration
	unansweredSince time.Duration // the first ping that has been answered through no relay, or never

	// changed says that the coordinator has yet to be told of another relay, or another preference. Only stepPath tells
	// it, so that all the changes of one event cost one envelope, or none if a ping is due anyway.
	changed bool

	askedThrough *peer // the relay of the latest question about Status, which the answer takes as well

	lastSerial uint64 // of an envelope
}

// SetCoordinator follows the client's entry into a term, or with an empty address the end of its time in one. The
// coordinator learns the path from the client's report.
func (c *Client) SetCoordinator(now time.Duration, addr string) {
	c.now = now
	t := &c.path
	t.coordinator, t.unansweredSince = address.New(addr), never
	// The connection to a suspect relay may be long gone, and through a load balancer there may be no way to make another.
	t.preferred = c.calls.preferred
	if p := c.relayAt(t.coordinator); p != nil && now < c.suspectAt(p) {
		t.preferred = p
	}
	for _, p := range c.relays {
		p.owesPingSince = never
	}
	c.step()
}

// Silence returns for how long the coordinator has been pinged in vain.
func (c *Client) Silence(now time.Duration) time.Duration { return max(now-c.path.unansweredSince, 0) }

// Send sends a packet to a member. The silence is for how long that member has owed an acknowledgement.
func (c *Client) Send(now time.Duration, to string, packet []byte, silence time.Duration) {
	c.now = now
	if silence >= c.pace().RelayPatience() {
		c.doubt()
		c.step()
	}
	t := &c.path
	switch channel := wire.PeekChannel(packet); {
	case t.preferred == nil:
	case channel == wire.Status:
		c.sendThrough(cmp.Or(t.askedThrough, t.preferred), to, packet)
	case channel == wire.Membership || now < t.doubtedUntil: // nothing acknowledges the few packets of a newcomer
		for _, p := range c.relays {
			c.sendThrough(p, to, packet)
		}
	default:
		c.sendThrough(t.preferred, to, packet)
	}
}

// Gatherer returns the member that should gather Status for the client, or "" if there is none.
func (c *Client) Gatherer() string {
	if c.calls.preferred == nil {
		return ""
	}
	return c.calls.preferred.addr.String()
}

func (c *Client) sendThrough(p *peer, to string, packet []byte) {
	c.path.lastSerial++
	e := envelope{
		leg: clientToRelay, process: c.config.Process, serial: c.path.lastSerial,
		member: to, packet: packet, preferred: c.path.preferred.addr.String(),
	}
	if spare := c.besides(c.path.preferred); spare != nil {
		e.spare = spare.addr.String()
	}
	c.out.sendEnvelope(p.addr.String(), &e)
}

// Open handles a message of the Envelopes channel.
func (c *Client) Open(now time.Duration, from string, encoded []byte) (Delivery, error) {
	c.now = now
	c.reader.Reset(encoded)
	e := decodeEnvelope(c.reader)
	if c.reader.Err() != nil || e.leg != relayToClient || !address.New(e.client).Equal(address.New(c.config.Addr)) {
		return Delivery{}, c.reader.Err()
	}
	switch p := c.relayAt(address.New(from)); {
	case e.packet == nil:
		if p != nil && address.New(e.member).Equal(c.path.coordinator) {
			c.handlePingAnswer(p)
			c.step()
		}
	case wire.PeekChannel(e.packet) == wire.Status:
		c.path.askedThrough = p
	case e.doubted || p == nil: // the coordinator may not know the present relays
		c.doubt()
		c.step()
	}
	return Delivery{From: e.member, Packet: e.packet}, nil
}

// doubt is called when an acknowledgement is late. For a while both relays are used, and pings show which of them works.
func (c *Client) doubt() {
	t, patience := &c.path, c.pace().RelayPatience()
	t.doubtedUntil, t.pingAt = c.now+patience, min(t.pingAt, t.pingedAt+c.stretched(patience))
}

// ResendPatience returns the least time for which the client's link should wait for an acknowledgement.
func (c *Client) ResendPatience() time.Duration { return c.stretched(c.pace().ClientResend()) }

// announceRelays has the coordinator told that a relay has come or gone, and asks for a ping to test the present ones.
func (c *Client) announceRelays() {
	if c.path.coordinator.String() != "" {
		c.path.pingAt, c.path.changed = c.now, true
	}
}

// switchPath prefers the other relay for packets.
func (c *Client) switchPath(to *peer) {
	c.path.preferred, c.path.changed = to, true
	c.counters.PathsChanged++
}

func (c *Client) stepPath() {
	t := &c.path
	if c.now >= c.nextPingAt() {
		t.pingAt, t.pingedAt, t.changed = never, c.now, false
		c.ping()
	}
	if p := t.preferred; p != nil && p.owesPingSince != never && t.coordinator.String() != "" {
		patience := c.stretched(c.pace().RelayPatience())
		if other := c.besides(p); other != nil && other.owesPingSince == never && c.overdue(p.owesPingSince, patience) {
			c.switchPath(other)
		}
		c.wakeAt(p.owesPingSince + patience)
		t.pingAt = min(t.pingAt, t.pingedAt+patience)
	}
	// This does not wait for the next ping, or a grant or a recall would go to a relay that is gone.
	if t.changed && t.preferred != nil && t.coordinator.String() != "" {
		c.sendThrough(t.preferred, t.coordinator.String(), nil)
	}
	t.changed = false
	c.wakeAt(c.nextPingAt())
}

// nextPingAt spaces the pings of a client in a crowd, whatever calls for them. A ping through both relays costs the
// group six packets, and lock packets need none: one that is late goes both ways, and so does its answer.
func (c *Client) nextPingAt() time.Duration {
	return max(c.path.pingAt, c.path.pingedAt+c.pace().CrowdPing(c.calls.crowd))
}

// ping asks for an answer through each relay: the coordinator's, or without one the relay's own.
func (c *Client) ping() {
	t := &c.path
	for _, p := range c.relays {
		if p.owesPingSince = min(p.owesPingSince, c.now); t.coordinator.String() == "" {
			c.greet(p)
			continue
		}
		t.unansweredSince = min(t.unansweredSince, c.now)
		c.sendThrough(p, t.coordinator.String(), nil)
	}
}

func (c *Client) handlePingAnswer(p *peer) {
	t := &c.path
	c.noteAnswer(p)
	p.owesPingSince, t.unansweredSince = never, never
	inDoubt := c.now < t.doubtedUntil
	switch {
	case p == t.preferred:
		if t.pingAt > c.now && !inDoubt {
			t.pingAt = never
		}
	case inDoubt && t.preferred.owesPingSince != never, !inDoubt && p.addr.Equal(t.coordinator):
		c.switchPath(p)
	}
}
