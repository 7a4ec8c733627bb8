//go:build unix

package chaos

const anyLoopbackPort = "127.0.0.1:0"

// A Network joins the members of one group, which it knows by their numbers.
type Network interface {
	// endpoint prepares for a member's next process. The advertised address never changes.
	endpoint(member int) endpoint
	// route says where on loopback a member's process listens, or with "" that it has gone.
	route(member int, addr string)
	// cut stops what one member sends to another, whichever of them dialled, until heal.
	cut(from, to int)
	heal()
}

type endpoint struct {
	Listen    string // empty for any port on loopback
	Advertise string
	Secret    []byte
	Launcher  []string // a command that runs its arguments in its own place
}

// direct is loopback itself. Each process has a new address, so there can be no voters, and nothing can be cut.
type direct struct{}

func (direct) endpoint(int) endpoint { return endpoint{} }
func (direct) route(int, string)     {}
func (direct) cut(int, int)          { panic("chaos: cutting a link needs a Config.Network") }
func (direct) heal()                 {}
