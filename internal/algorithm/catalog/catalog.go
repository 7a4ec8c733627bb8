// Package catalog lists the four algorithms. It is all that the layers above them know about any single one.
package catalog

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/algorithm/central"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
	"github.com/godmutex/go-dmutex/internal/algorithm/ricart"
	"github.com/godmutex/go-dmutex/internal/algorithm/tokenring"
)

// An Algorithm selects one of the four.
type Algorithm int

// The algorithms.
const (
	Centralized Algorithm = iota
	TokenRing
	RicartAgrawala
	Maekawa
)

var algorithmNames = [...]string{"centralized", "token-ring", "ricart-agrawala", "maekawa"}

// String returns the algorithm's name, which is also how a view records it.
func (a Algorithm) String() string { return algorithmNames[a] }

// HasCoordinator reports whether a coordinator must be elected before the algorithm can start.
func (a Algorithm) HasCoordinator() bool { return a == Centralized }

// NeedsEveryMember reports whether one silent member keeps every request from being granted.
func (a Algorithm) NeedsEveryMember() bool { return a == TokenRing || a == RicartAgrawala }

// OrdersByStamp reports whether the algorithm serves requests in the order of their Lamport times. The others serve
// them as they arrive, so their requests never meet and have unrelated Lamport times.
func (a Algorithm) OrdersByStamp() bool { return a == RicartAgrawala || a == Maekawa }

// New returns one member's part in a new run of the algorithm. Only Centralized uses the coordinator.
func (a Algorithm) New(host algorithm.Host, self, coordinator algorithm.Member, members int) algorithm.Algorithm {
	switch a {
	case TokenRing:
		return tokenring.New(host, self, members)
	case RicartAgrawala:
		return ricart.New(host, self, members)
	case Maekawa:
		return maekawa.New(host, self, members)
	default:
		return central.New(host, coordinator)
	}
}
