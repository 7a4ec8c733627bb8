// Package maekawa is Maekawa's algorithm. Every member has a voting set of K members, about √N, and any two sets
// intersect. A member enters when its whole set has voted for it, and no voter backs two conflicting requests at once.
// A lock and unlock take 3(K-1) messages: request, vote and release.
//
// That alone deadlocks: members 0, 1 and 2 may each have one vote and wait for the next one's. So a voter that has
// backed a later request and then meets an earlier one asks for its vote back, and a requester that has not yet
// entered always yields it. The earliest request therefore gathers all its votes.
package maekawa

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/names"
)

// The messages.
const (
	Request algorithm.Kind = iota + 1 // to a voter: vote for me
	Vote                              // from a voter: you have my vote
	Release                           // to a voter: forget my request, whether or not it has your vote
	Inquire                           // from a voter: an earlier request needs the vote that you have
	Yield                             // to a voter: a vote given back; my request stands
	Notice                            // from a voter whose vote you have: Wanted has changed
)

// Algorithm is one member's part, as a requester and as a voter. It asks for its own vote by a message to itself.
type Algorithm struct {
	host      algorithm.Host
	self      algorithm.Member
	sets      votingSets
	unanimous voterBits                     // the whole of a voting set
	requests  names.Table[request]          // this member's own
	queues    algorithm.Lists[queue, claim] // the requests on which it votes
}

// voterBits is a part of this member's voting set, one bit for each voter.
type voterBits uint64

type request struct {
	stamp    uint64    // tells this request's votes from those for one withdrawn before it
	votes    voterBits // the request is granted when they are unanimous
	wantedBy voterBits // those of votes at whom a conflicting request waits
}

// New returns the part of member self in a group of the given size, which is at most 1,024.
func New(host algorithm.Host, self algorithm.Member, members int) *Algorithm {
	sets := newVotingSets(members)
	return &Algorithm{host: host, self: self, sets: sets, unanimous: 1<<sets.size() - 1}
}

// Request asks the voting set for its votes.
func (a *Algorithm) Request(name string, mode algorithm.Mode, stamp uint64) {
	a.requests.Set(name, request{stamp: stamp})
	a.tellVoters(algorithm.Message{Kind: Request, Name: name, Mode: mode, Stamp: stamp})
}

// Release frees the voting set to vote for others.
func (a *Algorithm) Release(name string) {
	if own, ok := a.requests.Get(name); ok {
		a.requests.Delete(name)
		a.tellVoters(algorithm.Message{Kind: Release, Name: name, Stamp: own.stamp})
	}
}

// Receive handles a message.
func (a *Algorithm) Receive(from algorithm.Member, m algorithm.Message) {
	switch m.Kind {
	case Request:
		a.handleRequest(from, m)
	case Release, Yield:
		a.handleReturn(from, m)
	case Vote, Inquire, Notice:
		a.handleAnswer(from, m)
	}
}

// Needs reports whether other is in the voting set.
func (a *Algorithm) Needs(other algorithm.Member) bool {
	_, isVoter := a.sets.indexOf(a.self, other)
	return isVoter
}

// Idle reports whether the member remembers nothing.
func (a *Algorithm) Idle() bool { return a.requests.Len() == 0 && a.queues.Empty() }

func (a *Algorithm) tellVoters(m algorithm.Message) {
	for index := range a.sets.size() {
		a.host.Send(a.sets.voter(a.self, index), m)
	}
}

// handleAnswer takes a voter's word on this member's request.
func (a *Algorithm) handleAnswer(from algorithm.Member, m algorithm.Message) {
	own, asking := a.requests.Get(m.Name)
	index, isVoter := a.sets.indexOf(a.self, from)
	if !asking || own.stamp != m.Stamp || !isVoter {
		return
	}
	voter := voterBits(1) << index
	wasGranted, wasWanted := a.standing(own)

	switch {
	case m.Kind == Vote:
		own.votes |= voter
	case m.Kind == Inquire && !wasGranted && own.votes&voter != 0: // a holder answers with its release instead
		own.votes &^= voter
		a.host.Send(from, algorithm.Message{Kind: Yield, Name: m.Name, Stamp: own.stamp})
	}
	own.wantedBy &^= voter
	if m.Wanted {
		own.wantedBy |= voter & own.votes
	}
	a.requests.Set(m.Name, own)

	granted, wanted := a.standing(own)
	if wanted != wasWanted {
		a.host.Wanted(m.Name, wanted)
	}
	if granted && !wasGranted {
		a.host.Granted(m.Name)
	}
}

// standing reports whether a request is granted, and whether that grant keeps another waiting.
func (a *Algorithm) standing(own request) (granted, wanted bool) {
	granted = own.votes == a.unanimous
	return granted, granted && own.wantedBy != 0
}
