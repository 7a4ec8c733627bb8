// Package ricart is the algorithm of Ricart and Agrawala:
//
//  1. To ask for a name, send a stamped request to every other member.
//  2. On a request, reply at once, unless your own conflicts with it and comes first. Then defer the reply.
//  3. Enter when every other member has replied.
//  4. On leaving, send the deferred replies.
//
// A lock and unlock take 2(N-1) messages, and names are granted in the order of (stamp, member).
package ricart

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/names"
)

// The messages.
const (
	Request  algorithm.Kind = iota + 1 // may I?
	Reply                              // you may, as far as I am concerned
	Withdraw                           // forget the request that you have not answered
)

// Algorithm is one member's part.
type Algorithm struct {
	host     algorithm.Host
	self     algorithm.Member
	others   algorithm.Set
	requests names.Table[request]                    // this member's own
	awaited  algorithm.Lists[algorithm.Set, byte]    // who has yet to reply to each; nobody once it is granted
	deferred algorithm.Lists[[]timestamp, timestamp] // the requests that wait for each, at most one from a member
}

type request struct {
	stamp uint64
	mode  algorithm.Mode
}

// A timestamp names a request, and places it in an order on which all members agree.
type timestamp struct {
	stamp  uint64
	member algorithm.Member
}

func (t timestamp) before(u timestamp) bool {
	return t.stamp < u.stamp || t.stamp == u.stamp && t.member < u.member
}

// New returns the part of member self in a group of the given size.
func New(host algorithm.Host, self algorithm.Member, members int) *Algorithm {
	a := &Algorithm{host: host, self: self}
	for member := range algorithm.Member(members) {
		a.others.Add(member)
	}
	a.others.Remove(self)
	return a
}

// Request is step 1: ask everyone.
func (a *Algorithm) Request(name string, mode algorithm.Mode, stamp uint64) {
	a.requests.Set(name, request{stamp, mode})
	for member := range a.others.All() {
		a.host.Send(member, algorithm.Message{Kind: Request, Name: name, Mode: mode, Stamp: stamp})
	}
	a.await(name, append(a.awaited.Get(name), a.others...))
}

// handleRequest is step 2: reply or defer.
func (a *Algorithm) handleRequest(name string, mode algorithm.Mode, theirs timestamp) {
	own, asking := a.requests.Get(name)
	holding := asking && a.awaited.Get(name).Empty()
	first := holding || asking && timestamp{own.stamp, a.self}.before(theirs)
	if !first || !own.mode.Conflicts(mode) {
		a.reply(name, theirs)
		return
	}
	deferred := a.deferred.Get(name)
	if slices.ContainsFunc(deferred, func(t timestamp) bool { return t.member == theirs.member }) {
		return
	}
	a.deferred.Put(name, append(deferred, theirs))
	if len(deferred) == 0 {
		a.host.Wanted(name, true)
	}
}

// handleReply is step 3: count the replies. One to a request that was withdrawn has the wrong stamp.
func (a *Algorithm) handleReply(name string, from algorithm.Member, stamp uint64) {
	own, _ := a.requests.Get(name)
	if awaited := a.awaited.Get(name); awaited.Has(from) && own.stamp == stamp {
		awaited.Remove(from)
		a.await(name, awaited)
	}
}

func (a *Algorithm) await(name string, awaited algorithm.Set) {
	a.awaited.Put(name, awaited)
	if awaited.Empty() {
		a.host.Granted(name)
	}
}

// Release is step 4: send the deferred replies. If the request still waits, those who may have deferred it are told.
func (a *Algorithm) Release(name string) {
	own, _ := a.requests.Get(name)
	awaited, deferred := a.awaited.Get(name), a.deferred.Get(name)
	for member := range awaited.All() {
		a.host.Send(member, algorithm.Message{Kind: Withdraw, Name: name, Stamp: own.stamp})
	}
	for _, theirs := range deferred {
		a.reply(name, theirs)
	}
	a.requests.Delete(name)
	a.awaited.Put(name, awaited[:0])
	a.deferred.Put(name, deferred[:0])
}

func (a *Algorithm) handleWithdraw(name string, theirs timestamp) {
	deferred := a.deferred.Get(name)
	i := slices.Index(deferred, theirs)
	if i < 0 {
		return // the reply is on its way
	}
	deferred = slices.Delete(deferred, i, i+1)
	a.deferred.Put(name, deferred)
	if len(deferred) == 0 {
		a.host.Wanted(name, false)
	}
}

func (a *Algorithm) reply(name string, to timestamp) {
	a.host.Send(to.member, algorithm.Message{Kind: Reply, Name: name, Stamp: to.stamp})
}

// Receive handles a message.
func (a *Algorithm) Receive(from algorithm.Member, m algorithm.Message) {
	if !a.others.Has(from) {
		return
	}
	switch m.Kind {
	case Request:
		a.handleRequest(m.Name, m.Mode, timestamp{m.Stamp, from})
	case Reply:
		a.handleReply(m.Name, from, m.Stamp)
	case Withdraw:
		a.handleWithdraw(m.Name, timestamp{m.Stamp, from})
	}
}

// Needs is true of every member, as each must reply.
func (a *Algorithm) Needs(algorithm.Member) bool { return true }

// Idle reports whether the member remembers nothing.
func (a *Algorithm) Idle() bool {
	return a.requests.Len() == 0 && a.awaited.Empty() && a.deferred.Empty()
}
