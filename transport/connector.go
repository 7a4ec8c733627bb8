package transport

import (
	"errors"
	"time"

	"go.uber.org/zap"
)

// A Connector is a [Transport] that works over connections and can tell what happens to them. [TCP] is one.
//
// A node works with any Transport. With a Connector, its errors give the cause of a peer's silence, it notices a killed
// peer sooner, and as a client it reaches several members through one load balancer. So a type that wraps a TCP should
// embed the *TCP or a Connector, and not a plain Transport.
type Connector interface {
	Transport

	// SetOwner tells the transport about the node that uses it. It may be called again, and the last call counts.
	SetOwner(Owner)

	// Unreachable returns why addr cannot be reached now, or nil if it can or nothing is known. The error matches
	// [ErrMisconfigured] if waiting will not help. For the transport's own address, it tells whether another process
	// answers there. It never blocks.
	Unreachable(addr string) error

	// Redial has addr dialled anew, at the latest by the next Send to it, since it may then lead to another member. The
	// member that answered before can still be reached under its own address, over the same connection. It never blocks.
	Redial(addr string)
}

// An Owner is the node that uses a [Connector], as the Connector sees it. Every field is optional.
type Owner struct {
	// Logger is used if the transport has none of its own.
	Logger *zap.Logger

	// Lease is the node's lease, to which the transport fits its time limits. Zero stands for 5 s.
	Lease time.Duration

	// OnReset hears that the process at addr has probably ended: its side closed or reset the connection in use, or a
	// dial was refused. Closing a connection that is idle or has been replaced does not count. The spelling of addr may
	// differ from the sender's in letter case. OnReset runs under the same rules as the handler of messages.
	OnReset func(addr string)
}

// ErrMisconfigured is matched by a failure to connect that lasts until somebody changes a setting, such as a wrong
// secret, a certificate that is not trusted, or a malformed address.
var ErrMisconfigured = errors.New("transport: misconfigured")
