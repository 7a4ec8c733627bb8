package election

import (
	"fmt"
	"slices"
	"strings"
)

// An Algorithm is a way to hold an election. Both elect the same peer.
type Algorithm int

const (
	// Bully challenges all higher peers at once; whoever hears no answer announces itself. It is the quicker one.
	Bully Algorithm = iota

	// Ring passes the list of live peers from each peer to the next, and then the winner's name.
	Ring
)

var algorithmNames = []string{Bully: "bully", Ring: "ring"}

func (a Algorithm) check() error {
	if a != Bully && a != Ring {
		return fmt.Errorf("there is no election algorithm %d: use election.Bully or election.Ring", int(a))
	}
	return nil
}

// String returns "bully" or "ring".
func (a Algorithm) String() string {
	if a.check() != nil {
		return fmt.Sprintf("Algorithm(%d)", int(a))
	}
	return algorithmNames[a]
}

// MarshalText returns "bully" or "ring".
func (a Algorithm) MarshalText() ([]byte, error) {
	if err := a.check(); err != nil {
		return nil, err
	}
	return []byte(a.String()), nil
}

// UnmarshalText accepts "bully" and "ring", in any letter case and with surrounding spaces.
func (a *Algorithm) UnmarshalText(text []byte) error {
	i := slices.Index(algorithmNames, strings.ToLower(strings.TrimSpace(string(text))))
	if i < 0 {
		return fmt.Errorf(`there is no election algorithm %q: use "bully" or "ring"`, text)
	}
	*a = Algorithm(i)
	return nil
}
