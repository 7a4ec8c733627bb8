// Package central is the centralized algorithm: one member, the coordinator, keeps a queue for each name and grants
// it in order of arrival. A lock and unlock take three messages: request, grant and release.
package central

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/names"
)

// The messages.
const (
	Request algorithm.Kind = iota + 1 // to the coordinator: put me in the queue
	Grant                             // from the coordinator: go ahead
	Release                           // to the coordinator: take me out of the queue, granted or not
	Notice                            // from the coordinator to a holder: Wanted has changed
)

// Algorithm is one member's part. The coordinator asks for its own locks like any other, by messages to itself.
type Algorithm struct {
	host        algorithm.Host
	coordinator algorithm.Member
	requests    names.Table[request]          // this member's own
	queues      algorithm.Lists[queue, claim] // everybody's, if this member is the coordinator
}

type request struct {
	stamp   uint64 // tells this request's grant from that of one withdrawn before it
	granted bool
}

// New returns a member's part in a group with the given coordinator.
func New(host algorithm.Host, coordinator algorithm.Member) *Algorithm {
	return &Algorithm{host: host, coordinator: coordinator}
}

// Request asks the coordinator for name.
func (a *Algorithm) Request(name string, mode algorithm.Mode, stamp uint64) {
	a.requests.Set(name, request{stamp: stamp})
	a.host.Send(a.coordinator, algorithm.Message{Kind: Request, Name: name, Mode: mode, Stamp: stamp})
}

// Release tells the coordinator that the request is over.
func (a *Algorithm) Release(name string) {
	if own, ok := a.requests.Get(name); ok {
		a.requests.Delete(name)
		a.host.Send(a.coordinator, algorithm.Message{Kind: Release, Name: name, Stamp: own.stamp})
	}
}

// Receive handles a message.
func (a *Algorithm) Receive(from algorithm.Member, m algorithm.Message) {
	switch m.Kind {
	case Request:
		a.handleRequest(from, m)
	case Release:
		a.handleRelease(from, m)
	case Grant, Notice:
		a.handleAnswer(from, m)
	}
}

// Needs reports whether other is the coordinator.
func (a *Algorithm) Needs(other algorithm.Member) bool { return other == a.coordinator }

// Idle reports whether the member remembers nothing.
func (a *Algorithm) Idle() bool { return a.requests.Len() == 0 && a.queues.Empty() }

func (a *Algorithm) handleAnswer(from algorithm.Member, m algorithm.Message) {
	own, ok := a.requests.Get(m.Name)
	if !ok || own.stamp != m.Stamp || from != a.coordinator {
		return
	}
	switch {
	case m.Kind == Grant && !own.granted:
		own.granted = true
		a.requests.Set(m.Name, own)
		if m.Wanted {
			a.host.Wanted(m.Name, true)
		}
		a.host.Granted(m.Name)
	case m.Kind == Notice && own.granted:
		a.host.Wanted(m.Name, m.Wanted)
	}
}
