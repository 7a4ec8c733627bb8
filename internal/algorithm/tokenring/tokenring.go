// Package tokenring is the token ring: each name has one token, which moves only from a member to its successor, and
// a member enters only when it has the token. A writer keeps the token until it leaves. A reader takes a share, which
// is written on the token, and lets the token go on.
//
// A token that circled for ever would not do for a million names. So it exists only while it is needed, made and
// retired by the name's home member, and rests with its last user until a wake-up calls it on.
//
// All messages travel the same way round on FIFO links, so none overtakes another. It follows that a message which
// chases the token either catches it, or gets all the way round only after the token has visited its origin. The
// token learns what it must in both cases, and the message can never meet it later with stale news.
package tokenring

import (
	"hash/fnv"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/names"
)

// The messages. Each goes to the sender's successor.
const (
	Token  algorithm.Kind = iota + 1 // the right to enter
	Wake                             // chases the token: Origin waits for it
	Done                             // chases the token: Origin has given up its share
	Notice                           // goes round once: Origin has the token, and waits for the readers to leave
)

// Algorithm is one member's part.
type Algorithm struct {
	host             algorithm.Host
	self             algorithm.Member
	members          int
	requests         names.Table[request]                 // this member's own
	waiters, readers algorithm.Lists[algorithm.Set, byte] // what is written on the tokens that rest here
	out              names.Table[struct{}]                // the names at home here whose token exists
}

type request struct {
	mode     algorithm.Mode
	hasToken bool // a token rests only with a member that has a request
	granted  bool
	wanted   bool // what the host was last told
}

// A token never lists the member that has it.
type token struct {
	waiters algorithm.Set // the members that it must visit
	readers algorithm.Set // the members that have a share
}

// New returns the part of member self in a ring of the given size.
func New(host algorithm.Host, self algorithm.Member, members int) *Algorithm {
	return &Algorithm{host: host, self: self, members: members}
}

// Home returns the member that makes and retires the token of name.
func Home(name string, members int) algorithm.Member {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return algorithm.Member(hash.Sum32() % uint32(members))
}

// Request calls for the token. The ring has no use for the stamp.
func (a *Algorithm) Request(name string, mode algorithm.Mode, _ uint64) {
	a.requests.Set(name, request{mode: mode})
	a.handleWake(name, a.self)
}

// Release passes the token on, or gives up a share. A member that still waits need do neither: the token will pass it.
func (a *Algorithm) Release(name string) {
	own, _ := a.requests.Get(name)
	a.requests.Delete(name)
	switch {
	case own.hasToken:
		t := a.token(name)
		if !own.granted { // a writer gives up, and the token must tell the readers who had its notice
			for reader := range t.readers.All() {
				t.waiters.Add(reader)
			}
		}
		a.pass(name, t)
	case own.granted:
		a.forward(Done, name, a.self)
	}
}

// Receive handles a message.
func (a *Algorithm) Receive(from algorithm.Member, m algorithm.Message) {
	if from < 0 || a.successor(from) != a.self || m.Origin < 0 || int(m.Origin) >= a.members {
		return
	}
	switch {
	case m.Kind == Token:
		a.handleToken(m)
	case m.Origin == a.self: // forward never sends a message back to its origin
	case m.Kind == Wake:
		a.handleWake(m.Name, m.Origin)
	case m.Kind == Done:
		a.handleDone(m.Name, m.Origin)
	case m.Kind == Notice:
		a.handleNotice(m.Name, m.Origin)
	}
}

// Needs is true of every member, as a token passes each.
func (a *Algorithm) Needs(algorithm.Member) bool { return true }

// Idle reports whether the member remembers nothing.
func (a *Algorithm) Idle() bool {
	return a.requests.Len() == 0 && a.out.Len() == 0 && a.waiters.Empty() && a.readers.Empty()
}

func (a *Algorithm) handleWake(name string, origin algorithm.Member) {
	switch own, _ := a.requests.Get(name); {
	case own.hasToken:
		t := a.token(name)
		t.waiters.Add(origin)
		a.use(name, own, t)
	case a.retired(name):
		a.out.Set(name, struct{}{})
		t := a.token(name)
		t.waiters.Add(origin)
		a.arrive(name, t)
	default:
		a.forward(Wake, name, origin)
	}
}

func (a *Algorithm) handleDone(name string, origin algorithm.Member) {
	own, _ := a.requests.Get(name)
	if !own.hasToken {
		a.forward(Done, name, origin)
		return
	}
	t := a.token(name)
	t.strike(origin)
	a.use(name, own, t)
}

func (a *Algorithm) handleNotice(name string, origin algorithm.Member) {
	if own, _ := a.requests.Get(name); own.granted && !own.hasToken {
		a.setWanted(name, &own, true)
		a.requests.Set(name, own)
	}
	a.forward(Notice, name, origin)
}

func (a *Algorithm) handleToken(m algorithm.Message) {
	own, _ := a.requests.Get(m.Name)
	if own.hasToken || a.retired(m.Name) || !m.Waiters.Valid(a.members) || !m.Readers.Valid(a.members) {
		return
	}
	blank := a.token(m.Name)
	a.arrive(m.Name, token{append(blank.waiters, m.Waiters...), append(blank.readers, m.Readers...)})
}

// arrive takes the token in if this member has a request, and otherwise lets it go by.
func (a *Algorithm) arrive(name string, t token) {
	t.strike(a.self)
	own, ok := a.requests.Get(name)
	if !ok {
		a.pass(name, t)
		return
	}
	if own.mode == algorithm.Exclusive && !t.readers.Empty() {
		a.forward(Notice, name, a.self)
	}
	a.use(name, own, t)
}

// use decides what this member does with the token, whenever it arrives or changes.
func (a *Algorithm) use(name string, own request, t token) {
	own.hasToken = true
	switch {
	case own.mode == algorithm.Shared: // no writer has the token; the next that gets it will send its own notice
		a.setWanted(name, &own, false)
		a.grant(name, &own)
		own.hasToken = t.waiters.Empty()
	case t.readers.Empty(): // until then a writer sits on the token, which keeps new readers out
		a.setWanted(name, &own, !t.waiters.Empty())
		a.grant(name, &own)
	}
	a.requests.Set(name, own)
	if own.hasToken {
		a.keep(name, t)
	} else {
		t.readers.Add(a.self)
		a.pass(name, t)
	}
}

// pass sends the token to the successor, unless it is home and nobody needs it.
func (a *Algorithm) pass(name string, t token) {
	if t.waiters.Empty() && t.readers.Empty() && Home(name, a.members) == a.self {
		a.out.Delete(name)
	} else {
		a.host.Send(a.successor(a.self), algorithm.Message{Kind: Token, Name: name, Waiters: t.waiters, Readers: t.readers})
	}
	a.keep(name, token{t.waiters[:0], t.readers[:0]})
}

// forward sends a message one step on, unless it has been all the way round.
func (a *Algorithm) forward(kind algorithm.Kind, name string, origin algorithm.Member) {
	if next := a.successor(a.self); next != origin {
		a.host.Send(next, algorithm.Message{Kind: kind, Name: name, Origin: origin})
	}
}

func (a *Algorithm) grant(name string, own *request) {
	if !own.granted {
		own.granted = true
		a.host.Granted(name)
	}
}

func (a *Algorithm) setWanted(name string, own *request, wanted bool) {
	if own.wanted != wanted {
		own.wanted = wanted
		a.host.Wanted(name, wanted)
	}
}

// retired reports whether this member is the home of name, and so knows that it has no token.
func (a *Algorithm) retired(name string) bool {
	_, out := a.out.Get(name)
	return !out && Home(name, a.members) == a.self
}

func (a *Algorithm) successor(member algorithm.Member) algorithm.Member {
	return (member + 1) % algorithm.Member(a.members)
}

// token returns the token that rests here, or a blank one.
func (a *Algorithm) token(name string) token { return token{a.waiters.Get(name), a.readers.Get(name)} }

func (a *Algorithm) keep(name string, t token) {
	a.waiters.Put(name, t.waiters)
	a.readers.Put(name, t.readers)
}

func (t *token) strike(member algorithm.Member) {
	t.waiters.Remove(member)
	t.readers.Remove(member)
}
