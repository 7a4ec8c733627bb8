// Package transport carries messages between the members of a group.
//
// [ListenTCP] connects processes. With a shared secret, the traffic is encrypted and strangers are refused:
//
//	t, err := transport.ListenTCP(":7000", transport.TCPConfig{
//		Advertise: "app-0.app:7000",
//		Secret:    secret,
//	})
//
// [DialTCP] is for a client, which opens no port.
//
// [Network] connects members inside one process, and can cut the links between them. To use another medium, implement
// [Transport], and optionally [Connector] and [Lender].
//
// Both transports compare addresses ignoring letter case and surrounding spaces.
package transport

import "github.com/godmutex/go-dmutex/internal/address"

// MaxMessage is the size in bytes of the largest message that a Transport must carry. Those of this package drop a
// larger one.
const MaxMessage = 1 << 20

// A Transport is one member's access to the others. It is safe for concurrent use.
//
// A message may be lost, repeated or reordered, but never altered.
type Transport interface {
	// Addr returns the address at which others reach this member, and which their handlers see as the sender.
	Addr() string

	// Send tries to deliver msg to the member at the given address, which may be this one. It never blocks, never runs
	// a handler itself, and does not keep msg.
	Send(to string, msg []byte)

	// Receive sets the handler of incoming messages and returns. Call it once. The handler may run concurrently with
	// itself and may call Send. It must not keep msg or call Close, and should be quick: later messages wait for it.
	Receive(handle func(from string, msg []byte))

	// Close frees the address, and returns when no handler runs. After it, Send does nothing. It is safe to repeat.
	Close() error
}

func keyOf(addr string) address.Key { return address.New(addr).Key() }
