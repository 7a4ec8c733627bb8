package transport

import "time"

// The limits of the TCP transport. docs/transport.md lists them for users.
const (
	minSecret         = 16
	maxAddress        = 300 // the longest DNS name, and a port
	maxHello          = 1 << 10
	maxHandshakeBytes = 32 << 10 // read from a peer that is not yet authenticated
	maxHandshakes     = 512      // incoming, at once
	maxConnections    = 4096     // a group of 1,024 briefly needs two for each member
	maxDials          = 4096     // addresses that messages wait for
	maxQueued         = 4 << 20  // bytes that wait for one peer

	// Silence is given up on soon, so that a healed network is soon in use. A peer that has answered gets longer: when a
	// large group starts, hundreds of TLS handshakes share a core, and cutting them short would let none finish.
	dialTimeout      = 2 * time.Second
	preambleTimeout  = 2 * time.Second
	handshakeTimeout = 10 * time.Second // for what follows the preamble

	crossingWindow = 2 * time.Second // connections made this close together may have been dialled at once
	writeTimeout   = 5 * time.Second // for writeChunk bytes
	writeChunk     = 256 << 10
	lingerTimeout  = 500 * time.Millisecond // for a closing connection to deliver what it has

	// Back-off stays short because a lease of 500 ms leaves a renewal only 300 ms to get through.
	minBackoff = 10 * time.Millisecond
	maxBackoff = 250 * time.Millisecond
	maxWait    = 2 * time.Second // a message is dropped when a dial fails that began this long after it

	tickInterval = 500 * time.Millisecond
	silentTicks  = 4   // 2 s
	idleTicks    = 120 // a minute
)
