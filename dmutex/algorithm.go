package dmutex

import (
	"fmt"
	"strings"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
)

// An Algorithm decides who has each lock. All four keep the same promises, and differ in cost and in order of service.
type Algorithm int

const (
	// Centralized has an elected coordinator serve requests in order of arrival. It takes the fewest messages.
	Centralized = Algorithm(catalog.Centralized)
	// TokenRing passes a token for each name round the members, and serves them in ring order.
	TokenRing = Algorithm(catalog.TokenRing)
	// RicartAgrawala asks every member, and serves requests in timestamp order.
	RicartAgrawala = Algorithm(catalog.RicartAgrawala)
	// Maekawa asks about √N of the N members, each of whom votes for the earliest request.
	Maekawa = Algorithm(catalog.Maekawa)
)

const algorithmChoices = "use centralized, token-ring, ricart-agrawala or maekawa"

func (a Algorithm) valid() bool { return a >= Centralized && a <= Maekawa }

// String returns "centralized", "token-ring", "ricart-agrawala" or "maekawa".
func (a Algorithm) String() string {
	if !a.valid() {
		return fmt.Sprintf("Algorithm(%d)", int(a))
	}
	return catalog.Algorithm(a).String()
}

// MarshalText returns the algorithm's name.
func (a Algorithm) MarshalText() ([]byte, error) {
	if !a.valid() {
		return nil, fmt.Errorf("dmutex: unknown algorithm %d: %s", int(a), algorithmChoices)
	}
	return []byte(a.String()), nil
}

// UnmarshalText parses a name, in any letter case, with or without its hyphen.
func (a *Algorithm) UnmarshalText(text []byte) error {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	for candidate := Centralized; candidate.valid(); candidate++ {
		if strings.EqualFold(bare(strings.TrimSpace(string(text))), bare(candidate.String())) {
			*a = candidate
			return nil
		}
	}
	return fmt.Errorf("dmutex: unknown algorithm %q: %s", text, algorithmChoices)
}
