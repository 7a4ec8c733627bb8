// Package relay lets a client take part in a group through the few members that it has dialled, which are its relays.
//
// A Client is the client's end, and a Server a member's. Three kinds of traffic pass between them:
//
//	greetings  find the members behind the client's addresses, and say whether each can relay       search.go
//	calls      are made on the store by a relay, each after it arrived                              calls.go, proxy.go
//	envelopes  carry packets between the client and any member, by way of a relay                   path.go, routes.go
//
// Safety does not depend on which relay is used, or on whether it works:
//
//  1. A client counts its lease from when it sent a write, so a relay that is slow only shortens it.
//  2. A client sends each write once, and a result names the process and the call that it is for.
//  3. A result names the embedded group that gave it. If that is not the group of the earlier results, the client's
//     lease ends, as that of a member which asks the store itself does.
//  4. A packet in an envelope names its term and its recipient like any other. So a client that reaches a deposed
//     coordinator takes no grant from it.
//
// The package is passive: an event and the time go in, and calls to a host come out.
package relay

import (
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

const never = time.Duration(math.MaxInt64)

// A Sender sends this package's messages, or loses them. It does not keep them, and never calls back.
type Sender interface {
	// Send sends a message on the Relay channel.
	Send(to string, message []byte)

	// SendEnvelope sends one on the Envelopes channel, as urgently as the channel of the packet in it calls for.
	SendEnvelope(to string, inner wire.Channel, envelope []byte)
}

// A Delivery is a packet that came in an envelope, for this process. It is zero if there is none.
type Delivery struct {
	From   string // the process that made the packet
	Packet []byte // part of the envelope
}

// An outbox encodes and sends.
type outbox struct {
	sender Sender
	writer *wire.Writer
}

func (o outbox) send(to string, m interface{ encode(*wire.Writer) }) {
	o.writer.Reset()
	m.encode(o.writer)
	o.sender.Send(to, o.writer.Record())
}

func (o outbox) sendEnvelope(to string, e *envelope) {
	o.writer.Reset()
	e.encode(o.writer)
	o.sender.SendEnvelope(to, wire.PeekChannel(e.packet), o.writer.Record())
}
