package transport

import (
	"cmp"
	"time"
)

// The limits of the TCP transport. docs/transport.md lists them for users.
const (
	minSecret         = 16
	maxAddress        = 300 // the longest DNS name, and a port
	maxHello          = 1 << 10
	maxHandshakeBytes = 32 << 10 // read from a peer that is not yet authenticated
	maxHandshakes     = 2048     // incoming at once; a thousand clients may each dial twice
	maxConnections    = 4096     // a group of 1,024 briefly needs two for each member
	maxDials          = 4096     // addresses that messages wait for
	maxQueued         = 4 << 20  // bytes that wait for one peer
)

// The times that are the same under every lease.
const (
	minBackoff     = 10 * time.Millisecond
	nextIPDelay    = 250 * time.Millisecond // before the next IP address of a name is dialled beside the earlier ones
	maxMessageWait = 2 * time.Second        // a message is dropped when a dial fails that began this long after it
	crossingWindow = 2 * time.Second        // connections made this close together may have been dialled at once

	// ownAddressDialTimeout is short because many networks drop what a host sends to its own outside address, and a
	// member that starts there waits this long.
	ownAddressDialTimeout = 500 * time.Millisecond

	// restartGrace is how long a peer may be silent before it gives way to the process that its address now leads to.
	restartGrace = 500 * time.Millisecond

	// startGrace is how long after its own start a member takes an absent peer for one that is starting too.
	startGrace = 10 * time.Second

	idleTimeout       = time.Minute
	supersededTimeout = 2 * time.Second  // the idleTimeout of a connection that another has replaced
	keepAliveInterval = 15 * time.Second // well below idleTimeout, and below that of common load balancers

	lingerTimeout = 500 * time.Millisecond // for a closing connection to deliver what it has
)

// timeouts are the times that follow the owner's lease. A short lease needs trouble noticed early, and a long one is
// chosen to ride out slow networks and processes. The limits that end an attempt have a floor in seconds, because
// cutting a slow handshake short only starts another.
type timeouts struct {
	lease      time.Duration
	tick       time.Duration // between checks of the connections
	maxBackoff time.Duration // between failed dials

	// answer is for a peer's first sign of life. It is short so that a network that has healed is soon in use.
	answer time.Duration

	// giveUp is for a peer that has answered before. When a large group starts, hundreds of TLS handshakes share a core.
	giveUp time.Duration
}

func timeoutsFor(lease time.Duration) *timeouts {
	lease = cmp.Or(lease, 5*time.Second)
	answer := min(max(lease/5*2, 2*time.Second), 30*time.Second)
	return &timeouts{
		lease:      lease,
		tick:       min(max(lease/10, 100*time.Millisecond), 500*time.Millisecond),
		maxBackoff: min(max(lease/4, 25*time.Millisecond), 250*time.Millisecond),
		answer:     answer,
		giveUp:     5 * answer,
	}
}
