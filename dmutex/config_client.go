package dmutex

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/setting"
)

const (
	maxVia = 16 // a client dials them all when it starts

	// maxClientNameBytes lets a view of the most clients fit in one record of the embedded store.
	maxClientNameBytes = 128
)

// normalizedVia returns a list trimmed, and without its empty and repeated entries.
func normalizedVia(list []string) []string {
	var via address.List
	for _, addr := range address.NewList(list) {
		if addr.String() != "" && !via.Contains(addr) {
			via = append(via, addr)
		}
	}
	return via.Strings()
}

// clientProblems takes the place of votingProblems if Via is set.
func (c Config) clientProblems() (problems []error) {
	add := func(format string, args ...any) { problems = append(problems, setting.Errorf(format, args...)) }
	refuse := func(isSet bool, name any) {
		if isSet {
			add("%s and %s are both set: a client needs only %s, so clear one of them", setting.Via, name, setting.Via)
		}
	}
	refuse(len(c.Voters) > 0, setting.Voters)
	refuse(len(c.FormerVoters) > 0, setting.FormerVoters)
	refuse(c.Store != nil, "Config.Store")
	refuse(c.Witness, "Config.Witness")
	if len(c.Via) > maxVia {
		add("%s has %d entries: list at most %d, or one load balancer", setting.Via, len(c.Via), maxVia)
	}
	if slices.ContainsFunc(c.Via, func(addr string) bool { return len(addr) > maxTextBytes }) {
		add("%s has an entry that is too long: an address has at most %d bytes", setting.Via, maxTextBytes)
	}
	if len(c.Name) > maxClientNameBytes {
		add("%s has %d bytes: a client's has at most %d", setting.Name, len(c.Name), maxClientNameBytes)
	}
	return problems
}
